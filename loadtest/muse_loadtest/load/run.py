"""A load test from its first call to its clean-up."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from muse_jobs.errors import MuseError
from muse_loadtest.load.gateway import Gateway
from muse_loadtest.load.generator import Generator, started_generator
from muse_loadtest.load.inputs import read_calls
from muse_loadtest.load.options import Mix, Pace, Sending, Target
from muse_loadtest.load.progress import live_bar, shown
from muse_loadtest.load.results import (
    Effort,
    Results,
    StepResult,
    Stretch,
    highest_rate,
    warnings_of,
)
from muse_loadtest.load.schedule import Step, search, steps_of
from muse_loadtest.load.sender import Job
from muse_loadtest.load.tally import Record


def run_test(
    gateway: Gateway,
    seekers: Path,
    pace: Pace,
    mix: Mix,
    sending: Sending,
    target: Target,
    on_step: Callable[[StepResult], object] = lambda step: None,
) -> Results:
    """`on_step` is given each step once its calls have ended, while the next is already running."""
    planned = steps_of(pace)
    job = Job(gateway, read_calls(seekers, mix, sending.seed), sending, target)
    model_id, started = gateway.check(job.calls), datetime.now(UTC)
    done, warnings = list[StepResult](), list[str]()

    def send(steps: Sequence[Step]) -> bool:
        start = sum(each.seconds for each in done)
        for result in _measure(generator, job, Step(steps[0].rate, pace.warm_up), steps, start):
            done.append(result)
            on_step(result)
        return done[-1].holds

    try:
        with started_generator(job) as generator:
            if pace.find_max:
                search(pace.rate, lambda rate: send([Step(rate, pace.duration)]))
            else:
                send(planned)
    except BaseException:
        gateway.delete_ads(job.calls.upserts)
        raise
    try:
        gateway.delete_ads(job.calls.upserts)
    except MuseError as error:  # The figures are still worth having.
        warnings.append(str(error))
    return Results(
        server=gateway.address,
        model_id=model_id,
        started=started,
        pace=pace,
        mix=mix,
        sending=sending,
        target=target,
        highest_rate=highest_rate(done),
        warnings=[*warnings, *warnings_of(done)],
        steps=done,
    )


def _measure(
    generator: Generator, job: Job, warm_up: Step, steps: Sequence[Step], start: float
) -> Iterator[StepResult]:
    """The steps run back to back, so a backlog from one is charged to the next."""
    records = generator.run([second for step in (warm_up, *steps) for second in step.by_second()])
    with live_bar("Warming up", warm_up.seconds):
        for _ in warm_up.by_second():
            next(records)
    for step in steps:
        whole, timeline = Record(), list[Stretch]()
        with live_bar(f"{shown(step.rate)}/s", step.seconds) as show:
            for second, record in zip(step.by_second(), records, strict=False):
                timeline.append(Stretch.of(start + len(timeline), second, record, job.target))
                whole.add(record)
                show(timeline[-1])
        yield StepResult(
            **dict(Stretch.of(start, step, whole, job.target)),
            generator=Effort.of(whole, step.seconds * job.sending.processes, job.target),
            messages=whole.messages,
            timeline=timeline,
        )
        start += step.seconds
