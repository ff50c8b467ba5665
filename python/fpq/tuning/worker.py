"""Times plans in another process, since a faulty kernel ends its CUDA context."""

import contextlib
import multiprocessing
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

from .._errors import Error
from .candidates import Candidates, Matmul
from .trial import MAX_ERROR, Trial

# A kernel that has not ended by then is taken to hang.
TIMEOUT_SECONDS = 300


class Settings(NamedTuple):
    target: str
    cold_bytes: int
    seconds: float


def serve(connection: Connection, candidates: Candidates, matmul: Matmul, settings: Settings) -> None:
    """Answers each plan and its rows with their times, or at last with an error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        trial = Trial(candidates, matmul, settings.target, settings.cold_bytes)
        while True:
            plan, counts = connection.recv()
            kernel = trial.compile(plan)
            for rows in counts:
                if not (error := trial.measure_error(kernel, rows)) <= MAX_ERROR:
                    raise Error(f"at M = {rows} a result is off by {error:.2g} of their RMS")
            connection.send([trial.time(kernel, rows, settings.seconds) for rows in counts])
    except (Error, MemoryError) as error:
        connection.send(str(error) or "out of memory")
    except (EOFError, BrokenPipeError):
        pass


class Worker(contextlib.AbstractContextManager["Worker"]):
    """The process for one matmul. After a failure it starts again."""

    def __init__(self, candidates: Candidates, matmul: Matmul, settings: Settings) -> None:
        self.arguments = candidates, matmul, settings
        self.running: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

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
            process = context.Process(target=serve, args=(theirs, *self.arguments), daemon=True)
            process.start()
            theirs.close()
            self.running = process, ours
        return self.running[1]

    def time(self, plan: str, counts: Sequence[int]) -> list[float]:
        """Returns the time of `plan` at each M. Raises if it fails or is wrong."""
        connection = self.connect()
        timeout = TIMEOUT_SECONDS + 2 * len(counts) * self.arguments[2].seconds
        try:
            connection.send((plan, counts))
            answer = connection.recv() if connection.poll(timeout) else f"it has not ended after {timeout:.0f} s"
        except (EOFError, ConnectionError):
            answer = "it crashed"
        if isinstance(answer, list):
            return answer
        self.__exit__()
        raise Error(answer)
