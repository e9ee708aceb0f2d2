"""Every number of an audit. The JSON file is this; the page and the terminal show no more."""

from pydantic import BaseModel

from muse_training.fairness.audit.gaps import Comparison
from muse_training.fairness.audit.gate import Check
from muse_training.fairness.audit.outcomes import OUTCOMES
from muse_training.fairness.audit.recall import Recall


class Results(BaseModel, frozen=True):
    audited: str
    dataset: str
    attribute: str
    groups: tuple[str, str]
    """Every gap is the first less the second."""
    seekers: tuple[int, int] | None
    top: int
    controls: list[str]
    warnings: list[str]
    recall: list[Recall]
    recall_findings: list[str]
    comparisons: list[Comparison]
    findings: dict[str, str]
    """By outcome."""
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.verdict == "passed" for check in self.checks)

    def label(self, outcome: str) -> str:
        return OUTCOMES[outcome].label.format(first=self.groups[0])

    def of(self, outcome: str) -> list[Comparison]:
        return [each for each in self.comparisons if each.outcome == outcome]
