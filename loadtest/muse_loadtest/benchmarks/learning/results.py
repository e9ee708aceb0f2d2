"""What each week of the loop measured, and its plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from muse_jobs.io.report_page import ACCENT, GREY, GRID, PALE

RETRAINED, FIRST_LEARNED, FIRST_DAY = "retrained", "first_learned", "first_day"
RELEASED = "released"
_LINES = {
    RETRAINED: ("Retrained each week", ACCENT),
    FIRST_LEARNED: ("First learned model, frozen", PALE),
    FIRST_DAY: ("First-day model, frozen", GREY),
}


@dataclass(frozen=True)
class Retraining:
    outcome: str
    seconds: float


@dataclass(frozen=True)
class Week:
    """Recall@10 is measured as the next week begins, before any of its events."""

    week: int
    events: Mapping[str, int]
    """By kind, from the retrained model's answers."""
    retraining: Retraining | None
    """At the week's end. There is none in week 0, which is the first morning."""
    recall_registered: Mapping[str, float]
    """By model, for seekers in the catalogue. Each model is given their histories."""
    recall_strangers: Mapping[str, float]
    """By model, for seekers of whom nothing is stored."""

    @property
    def summary(self) -> str:
        done = self.retraining
        retraining = f"{done.outcome} after {done.seconds:.0f} s; " if done else ""
        recalls = ", ".join(
            f"{name} {recall:.3f} ({self.recall_strangers[name]:.3f})"
            for name, recall in self.recall_registered.items()
        )
        return f"Simulated week {self.week}: {retraining}recall@10 (of strangers): {recalls}"


def plot(weeks: Sequence[Week], path: Path) -> None:
    figure = Figure((9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    recalls = {
        "Registered seekers": [week.recall_registered for week in weeks],
        "Seekers never seen": [week.recall_strangers for week in weeks],
    }
    kept = [each.week for each in weeks if each.retraining and each.retraining.outcome != RELEASED]
    for axes, (title, by_week) in zip(panels, recalls.items(), strict=True):
        for model, (label, colour) in reversed(_LINES.items()):
            if own := {week: each[model] for week, each in enumerate(by_week) if model in each}:
                axes.plot([*own], [*own.values()], "o-", color=colour, markersize=5, label=label)
        if kept:
            heights = [by_week[week][RETRAINED] for week in kept]
            axes.plot(kept, heights, "o", color=ACCENT, mfc="white", label="No new release")
        axes.set(title=title, xlabel="Simulated weeks", xticks=range(len(weeks)))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color=GRID)
    panels[0].set(ylabel="Recall@10 (simulated)", ylim=(0, 1.08 * panels[0].get_ylim()[1]))
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False, reverse=True)
    figure.savefig(path, dpi=90)
