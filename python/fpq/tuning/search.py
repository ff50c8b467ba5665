"""Finds the fastest correct plan for each M of a matmul."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._errors import Error
from .candidates import Matmul, Schedule
from .worker import Worker

SPLITS = (1, 2, 4, 8, 16)
# A smaller gain may be noise, and is not worth a change in the rounding.
MIN_SPEEDUP = 1.03


class Choice(NamedTuple):
    schedule: Schedule
    #: With 0, the sizes and the card decide.
    splits: int
    seconds: float


class Outcome(NamedTuple):
    """Either is None if it has failed."""

    default: Choice | None
    best: Choice | None


def is_worth_trying(matmul: Matmul, schedule: Schedule, rows: int) -> bool:
    """A tile of few rows reads a large M's weights too often to win."""
    return rows <= schedule.max_rows and (
        schedule == matmul.get_default(rows) or schedule.tile[0] >= min(rows, 256) // 4
    )


def search(
    matmul: Matmul, counts: Sequence[int], worker: Worker, report: Callable[[str], None]
) -> dict[int, Outcome]:
    """Tries the schedules, and then the splits of K for those that win."""
    timed: dict[int, list[Choice]] = {rows: [] for rows in counts}

    def attempt(schedule: Schedule, splits: int, own: list[int]) -> None:
        if not own:
            return
        plan = matmul.spell_plan_for_any_rows([(schedule, schedule.max_rows)], splits)
        try:
            for rows, seconds in zip(own, worker.time(plan, own), strict=True):
                timed[rows].append(Choice(schedule, splits, seconds))
        except Error as error:
            parts = f" in {splits} splits" if splits else ""
            report(f"{matmul.key}: {schedule}{parts} is not kept: {error}")

    def judge(rows: int) -> Outcome:
        default = min(
            (each for each in timed[rows] if each[:2] == (matmul.get_default(rows), 0)),
            key=lambda each: each.seconds,
            default=None,
        )
        best = min(timed[rows], key=lambda each: each.seconds, default=None)
        if default and best and default.seconds < MIN_SPEEDUP * best.seconds:
            best = default
        return Outcome(default, best)

    for schedule in matmul.schedules:
        attempt(
            schedule,
            0,
            [rows for rows in counts if is_worth_trying(matmul, schedule, rows)],
        )
    winners = {rows: best.schedule for rows in counts if (best := judge(rows).best)}
    for schedule in dict.fromkeys(winners.values()) if matmul.can_split else ():
        for splits in SPLITS:
            if splits * schedule.tile[2] <= matmul.k:
                # Splits help only while there are few tiles.
                attempt(
                    schedule,
                    splits,
                    [
                        rows
                        for rows, winner in winners.items()
                        if winner == schedule and rows * splits <= 1024
                    ],
                )
    # The first plan ran beside NumPy's threads, which still spun after the reference.
    for rows in counts:
        if (outcome := judge(rows)).default and outcome.best != outcome.default:
            attempt(outcome.default.schedule, 0, [rows])
    return {rows: judge(rows) for rows in counts}


def spell_plans(matmul: Matmul, outcomes: dict[int, Outcome]) -> dict[str, str]:
    """Returns a plan file's entries: one for each M, and one for any other."""
    winners = {rows: best for rows, (_, best) in sorted(outcomes.items()) if best}
    plans = {
        f"{matmul.key}, M={rows}": matmul.spell_plan(
            {best.schedule: best.schedule.max_rows}, best.splits
        )
        for rows, best in winners.items()
    }
    if winners:
        plans[matmul.key] = matmul.spell_plan_for_any_rows(
            [(best.schedule, rows) for rows, best in winners.items()]
        )
    return plans
