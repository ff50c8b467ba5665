"""Times plans in another process, since a faulty kernel ends its CUDA context."""

import contextlib
import multiprocessing
import signal
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple, TypeVar

from .._errors import Error
from .candidates import Candidates, Matmul
from .trial import MAX_ERROR, Trial

# A kernel that has not ended by then is taken to hang.
TIMEOUT_SECONDS = 300

Result = TypeVar("Result")


class Settings(NamedTuple):
    target: str
    cold_bytes: int
    seconds: float


def time_plan(
    trial: Trial, plan: str, counts: Sequence[int], seconds: float
) -> list[float]:
    kernel = trial.compile(plan)
    for rows in counts:
        if not (error := trial.measure_error(kernel, rows)) <= MAX_ERROR:
            raise Error(f"at M = {rows} a result is off by {error:.2g} of their RMS")
    return [trial.time(kernel, rows, seconds) for rows in counts]


def serve(
    connection: Connection, candidates: Candidates, matmul: Matmul, settings: Settings
) -> None:
    """Answers each task with its result, or at last with an error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        trial = Trial(candidates, matmul, settings.target, settings.cold_bytes)
        while True:
            task, arguments = connection.recv()
            connection.send((task(trial, *arguments), None))
    except (Error, MemoryError) as error:
        connection.send((None, str(error) or "out of memory"))
    except (EOFError, BrokenPipeError):
        pass


class Worker(contextlib.AbstractContextManager["Worker"]):
    """The process for one matmul. After a failure it starts again."""

    def __init__(
        self, candidates: Candidates, matmul: Matmul, settings: Settings
    ) -> None:
        self.arguments = candidates, matmul, settings
        self.running: tuple[multiprocessing.process.BaseProcess, Connection] | None = (
            None
        )

    def __exit__(self, *_: object) -> None:
        if self.running:
            process, connection = self.running
            process.kill()
            process.join()
            connection.close()
            self.running = None

    def connect(self) -> Connection:
        if not self.running:
            # A fork would inherit the CUDA context.
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(
                target=serve, args=(theirs, *self.arguments), daemon=True
            )
            process.start()
            theirs.close()
            self.running = process, ours
        return self.running[1]

    def call(
        self,
        task: Callable[..., Result],
        *arguments: object,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Result:
        """Returns `task` of the worker's trial and `arguments`. Raises if it fails."""
        connection = self.connect()
        failure = f"it has not ended after {timeout:.0f} s"
        try:
            connection.send((task, arguments))
            if connection.poll(timeout):
                result: Result
                result, failure = connection.recv()
                if failure is None:
                    return result
        except (EOFError, ConnectionError):
            failure = "it crashed"
        self.__exit__()
        raise Error(failure)

    def time(self, plan: str, counts: Sequence[int]) -> list[float]:
        """Returns the time of `plan` at each M. Raises if it fails or is wrong."""
        seconds = self.arguments[2].seconds
        return self.call(
            time_plan,
            plan,
            counts,
            seconds,
            timeout=TIMEOUT_SECONDS + 2 * len(counts) * seconds,
        )
