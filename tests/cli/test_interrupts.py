import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, time
from agentkit.cli.interrupts import run_interruptibly

def press(*_):
    signal.raise_signal(signal.SIGINT)

def in_a_finaliser():
    type("Doomed", (), {"__del__": press})()
    for _ in range(600):
        time.sleep(0.1)
    print("went on")

def turned_into_an_error():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def with_slow_cleanup():
    try:
        press()
    finally:
        time.sleep(1.2)
        print("cleaned", end="")

sys.exit(run_interruptibly(globals()[sys.argv[1]]))
"""


@pytest.mark.parametrize(
    ("where", "printed"),
    [("in_a_finaliser", ""), ("turned_into_an_error", ""), ("with_slow_cleanup", "cleaned")],
)
def test_ctrl_c_ends_a_command_without_a_traceback(where, printed):
    run = subprocess.run([sys.executable, "-c", PROGRAM, where], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (130, printed, "")
