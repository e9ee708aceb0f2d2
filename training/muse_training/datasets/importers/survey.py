"""What only a whole feed shows: its currency, its countries and the order of its dates."""

from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

from muse_jobs.places.countries import state_of
from muse_training.datasets.importers.draft import Draft
from muse_training.datasets.importers.values import Day
from muse_training.datasets.importers.wages import Period

_Site = tuple[Path, str | None]


class Survey:
    """Holds counts, and no ads."""

    def __init__(self) -> None:
        self.pays = Counter[tuple[str | None, Period, float]]()
        """By currency, period and rounded amount."""
        self._located, self._required = Counter[str](), Counter[str]()
        self._day_first = defaultdict[_Site, set[bool]](set)

    def add(self, draft: Draft) -> None:
        if pay := draft.pay:
            self.pays[pay.currency, pay.period, float(f"{pay.low:.3g}")] += 1
        if draft.residence:
            self._required.update(draft.residence.states)
        else:
            self._located.update(state_of(each.country) for each in draft.addresses if each.country)
        if shown := _orders_shown(draft):
            self._day_first[draft.notes.path, draft.site] |= shown

    def states(self) -> set[str]:
        """Where the feed's jobs are: each state with at least a tenth as many as the first."""
        counts = self._located or self._required
        most = max(counts.values(), default=0)
        return {state for state, count in counts.items() if count * 10 >= most}

    def date_of(self, draft: Draft, field: str) -> date | None:
        """`01/02/2026` is settled by the ad's other date, or else by its site's in the file."""
        day: Day | None = getattr(draft, field)
        if day is None:
            return None
        if None in day or day.day_first == day.month_first:
            return day.day_first or day.month_first
        orders = _orders_shown(draft) or self._day_first.get((draft.notes.path, draft.site), set())
        if len(orders) == 1:
            return day.day_first if True in orders else day.month_first
        draft.notes.add(field, "could have the day or the month first", day.written)
        return None


def _orders_shown(draft: Draft) -> set[bool]:
    return {bool(day.day_first) for day in (draft.opens, draft.closes) if day and None in day}
