"""Times several contenders in turn, so that a noisy machine hits them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

ROUNDS = 9
TURN_SECONDS = 0.06
PAUSE_SECONDS = 0.02
MAX_PAUSES = 10


def let_threads_rest() -> None:
    """Waits while the last contender's threads spin, as ONNX Runtime's do for long."""
    for _ in range(MAX_PAUSES):
        start = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - start < PAUSE_SECONDS / 4:
            return


def take_turn(call: Call) -> list[float]:
    let_threads_rest()
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    # The first call wakes the threads.
    return times[1:] or times


def measure(calls: Mapping[str, Call], rounds: int = ROUNDS) -> dict[str, float]:
    """Returns each contender's median time, in seconds."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            times[name] += take_turn(call)
    return {name: statistics.median(values) for name, values in times.items()}
