"""Runs a function in a forked child, from a test's script."""

import os
import signal
import traceback


def run_in_child(work):
    """Fails if `work` raises or hangs."""
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    signal.alarm(120)
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
