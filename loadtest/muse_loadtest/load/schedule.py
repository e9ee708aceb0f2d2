"""Which rates to send, and for how long: one, a ramp, a list of steps, or a search."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muse_jobs.errors import InvalidInputError
from muse_loadtest.load.options import MAX_RATE, MAX_SECONDS, MIN_RATE, MIN_SECONDS, Pace

_CLOSE_ENOUGH = 1.05
_MOST_HALVINGS = 4


class Step(NamedTuple):
    rate: float
    seconds: float

    def by_second(self) -> Iterator["Step"]:
        """The last is shorter if `seconds` is not whole."""
        for start in range(math.ceil(self.seconds)):
            yield Step(self.rate, min(1.0, self.seconds - start))


def steps_of(pace: Pace) -> list[Step]:
    if pace.steps is not None:
        return [_parse(text) for text in pace.steps.split(",")]
    if pace.ramp_to is None:
        return [Step(pace.rate, pace.duration)]
    rise = (pace.ramp_to - pace.rate) / (pace.ramp_steps - 1)
    return [Step(round(pace.rate + rise * n, 6), pace.duration) for n in range(pace.ramp_steps)]


def search(start: float, holds: Callable[[float], bool]) -> None:
    """Doubles or halves until one rate holds and one does not, then closes in between them."""
    rate, held, missed = start, 0.0, math.inf
    while missed > held * _CLOSE_ENOUGH and start / 2**_MOST_HALVINGS <= rate <= MAX_RATE:
        held, missed = (rate, missed) if holds(rate) else (held, rate)
        rate = min(2 * rate, (held + missed) / 2)


def _parse(text: str) -> Step:
    try:
        rate, seconds = map(float, text.lower().split("x"))
    except ValueError:
        raise InvalidInputError(f"--steps: {text!r} is not RATExSECONDS, such as 200x10") from None
    if not (MIN_RATE <= rate <= MAX_RATE and MIN_SECONDS <= seconds <= MAX_SECONDS):
        raise InvalidInputError(
            f"--steps: {text!r} must have a rate from {MIN_RATE} to {MAX_RATE:,} "
            f"and last from {MIN_SECONDS} to {MAX_SECONDS:,} seconds"
        )
    return Step(rate, seconds)
