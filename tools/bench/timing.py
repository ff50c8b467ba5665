"""Times several contenders in turn, so that a noisy machine hits them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

ROUNDS = 9
TURN_SECONDS = 0.06
# Lets the last contender's threads stop spinning.
PAUSE_SECONDS = 0.02


def take_turn(call: Call) -> list[float]:
    time.sleep(PAUSE_SECONDS)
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
