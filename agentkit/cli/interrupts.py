"""Makes Ctrl-C end a command quietly, wherever it lands."""

import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable

INTERRUPTED = 130
_REPEAT_SECONDS = 0.5


def run_interruptibly(command: Callable[[], int]) -> int:
    """The command's exit status, or 130 after Ctrl-C.

    Python drops an interrupt that lands in a finaliser, and native libraries turn one into errors
    of their own. So it is remembered, and repeated unless the command is already cleaning up.
    """
    pressed, ended = threading.Event(), threading.Event()
    report_unraisable = sys.unraisablehook

    def repeat() -> None:
        while not ended.wait(_REPEAT_SECONDS):
            handling = sys._current_exceptions().get(threading.main_thread().ident or 0)
            if handling in (None, (None, None, None)):
                interrupt_main()

    def interrupt(*details: object) -> None:
        if not pressed.is_set():
            pressed.set()
            threading.Thread(target=repeat, daemon=True).start()
        raise KeyboardInterrupt

    sys.unraisablehook = lambda lost: None if pressed.is_set() else report_unraisable(lost)
    signal.signal(signal.SIGINT, interrupt)
    try:
        status = command()
    except BaseException:
        if not pressed.is_set():
            raise
        status = INTERRUPTED
    finally:
        ended.set()
    return status
