import os
import subprocess
import sys
import threading
import time

import pytest

from agentkit.machine import map_on_cores


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_results_keep_the_order_of_the_items():
    def slowly(number):
        time.sleep(0.002 * (number % 3))
        return number * number

    assert map_on_cores(slowly, range(20)) == [number * number for number in range(20)]
    assert map_on_cores(slowly, []) == []


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_in_any_thread_reaches_the_caller(in_caller):
    both, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def work(_):
        both.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        map_on_cores(work, range(2))


def test_an_interrupted_caller_leaves_no_work_running():
    caller, begun = threading.get_ident(), []

    def work(item):
        begun.append(item)
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        map_on_cores(work, range(1000))
    count = len(begun)
    time.sleep(0.1)
    assert len(begun) <= count + 1 < 1000


def test_a_thread_that_outlives_the_main_one_can_share_out_work():
    program = """
import threading
from agentkit.machine import map_on_cores

def late():
    threading.main_thread().join()
    print(map_on_cores(abs, [-1, -2]))

threading.Thread(target=late).start()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[1, 2]\n", done.stderr


def test_work_that_shares_out_work_of_its_own_finishes():
    sums = map_on_cores(lambda n: sum(map_on_cores(abs, range(n))), range(30))
    assert sums == [sum(range(n)) for n in range(30)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_has_threads_of_its_own():
    both = threading.Barrier(2, timeout=30)
    map_on_cores(lambda _: both.wait(), range(2))
    if not (child := os.fork()):
        try:
            map_on_cores(lambda _: both.wait(), range(2))
        finally:
            os._exit(both.broken)
    assert os.waitpid(child, 0)[1] == 0
