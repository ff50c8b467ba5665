"""Runs Python, and the command `fpq`, in processes of their own."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

from harness import TIMEOUT


def start(*arguments, env=None):
    env = (env or os.environ) | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = sys.executable, *map(str, arguments)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=env, text=True, process_group=0, **pipes)


def finish(process, status=0):
    """Returns what it prints, or if it is to fail what it complains of."""
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    except BaseException:
        # The group has any children that it forked, too.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == status, errors[-3000:]
    assert "Traceback" not in errors
    return errors if status else output


def run_script(text, *arguments, env=None):
    return finish(start("-c", textwrap.dedent(text), *arguments, env=env))


def run_fpq(*arguments, status=0):
    return finish(start("-m", "fpq", *arguments), status)
