"""The options of `muse loadtest`, by subject."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from muse_jobs.errors import InvalidInputError

MIN_RATE, MAX_RATE = 0.1, 1_000_000
MIN_SECONDS, MAX_SECONDS = 0.1, 86_400
NATIONAL_KM = 40_000


class _Numbers:
    def __post_init__(self) -> None:
        """NaN passes an option's bounds."""
        for name, value in vars(self).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InvalidInputError(f"--{name.replace('_', '-')} must be a finite number")


@dataclass(frozen=True)
class Pace(_Numbers):
    rate: Annotated[float, Option(min=MIN_RATE, max=MAX_RATE, help="Calls a second.")] = 100.0
    duration: Annotated[
        float, Option(min=MIN_SECONDS, max=MAX_SECONDS, help="Seconds at each rate.")
    ] = 30.0
    warm_up: Annotated[float, Option(min=0, max=3_600, help="Seconds that do not count.")] = 3.0
    ramp_to: Annotated[
        float | None, Option(min=MIN_RATE, max=MAX_RATE, help="Go from --rate to this in steps.")
    ] = None
    ramp_steps: Annotated[int, Option(min=2, max=100, help="The rates in a ramp.")] = 5
    steps: Annotated[
        str | None,
        Option(metavar="RATExSECONDS,...", help="In place of --rate and --duration: 200x10,800x5."),
    ] = None
    find_max: Annotated[
        bool, Option("--find-max", help="Search from --rate for the highest that holds the target.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.find_max + (self.ramp_to is not None) + (self.steps is not None) > 1:
            raise InvalidInputError("give only one of --ramp-to, --steps and --find-max")


@dataclass(frozen=True)
class Mix(_Numbers):
    page_size: Annotated[int, Option(min=1, max=1_000, help="Ads in an answer.")] = 10
    sample: Annotated[int, Option(min=1, help="The most seekers to take from the file.")] = 50_000
    stored: Annotated[
        float, Option(min=0, max=1, help="The share of reads that send only a seeker_id.")
    ] = 0.0
    filters: Annotated[
        Path | None, Option(help="One Filter a line, as JSON. Each read draws a line.")
    ] = None
    wide: Annotated[
        float, Option(min=0, max=1, help="The share of reads that search within --wide-km.")
    ] = 0.0
    wide_km: Annotated[float, Option(min=0, max=NATIONAL_KM, help="A wide radius.")] = 200.0
    national: Annotated[
        float, Option(min=0, max=1, help="The share of reads that search at any distance.")
    ] = 0.0
    writes: Annotated[float, Option(min=0, max=1, help="The share of calls that write an ad.")] = (
        0.0
    )
    ads: Annotated[
        Path | None, Option(help="What to write, under new ids that are deleted at the end.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.writes) != bool(self.ads):
            raise InvalidInputError("give --writes and --ads together")
        if self.wide + self.national > 1:
            raise InvalidInputError("--wide and --national must add up to at most 1")


@dataclass(frozen=True)
class Sending(_Numbers):
    processes: Annotated[int, Option(min=1, max=256, help="The generator's processes.")] = 1
    connections: Annotated[int, Option(min=1, max=256, help="Each process's gRPC connections.")] = 1
    timeout: Annotated[
        float, Option(min=0.001, max=600, help="Each call's deadline, in seconds.")
    ] = 5.0
    seed: Annotated[int, Option(min=0, max=2**32, help="Seeds the arrivals and the draws.")] = 0


@dataclass(frozen=True)
class Target(_Numbers):
    p99_ms: float = 100.0
    max_failures: float = 0.001
    """The share of calls that may fail, be refused or be answered in part."""
