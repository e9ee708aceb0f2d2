"""An epoch's progress, from the workers to the terminal. Import this only inside `ray_session`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass

import ray.train
from ray.train.collective import broadcast_from_rank_zero

from muse_jobs.cli.progress import progress_bar

_SECONDS_APART = 2
"""Ray takes one report at each health check, so more of them would hold the workers up."""
_FIRST_STEPS, _MOST_STEPS = 10, 100


@dataclass(frozen=True)
class Steps:
    epoch: str
    done: int
    total: int


class StepReporter:
    """Every worker must report equally often, so the first one's pace sets the steps between."""

    def __init__(self) -> None:
        self._steps = self._left = _FIRST_STEPS
        self._since = time.monotonic()

    @contextmanager
    def bar(self, epoch: str, total: int) -> Iterator[Callable[[int], None]]:
        done = 0

        def advance(steps: int) -> None:
            nonlocal done
            done, self._left = done + steps, self._left - steps
            if self._left <= 0:
                self._report(Steps(epoch, done, total))

        yield advance

    def _report(self, steps: Steps) -> None:
        fitting = self._steps * _SECONDS_APART / (time.monotonic() - self._since)
        ray.train.report({"steps": asdict(steps)})
        self._steps = self._left = broadcast_from_rank_zero(min(int(fitting) + 1, _MOST_STEPS))
        self._since = time.monotonic()


class RelayedBar(ExitStack):
    """The bar of the epoch under way. Between epochs it only shows life."""

    def __init__(self) -> None:
        super().__init__()
        self._epoch, self._done = "", 0
        self._advance: Callable[[int], None] = lambda steps: None

    def show(self, steps: Steps) -> None:
        if steps.epoch != self._epoch:
            self._open(steps.epoch, steps.total)
        self._advance(steps.done - self._done)
        self._done = steps.done

    def between_epochs(self) -> None:
        self._open("Training", None)

    def _open(self, epoch: str, total: int | None) -> None:
        self.close()
        self._epoch, self._done = epoch, 0
        self._advance = self.enter_context(progress_bar(epoch, total))
