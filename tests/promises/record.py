"""Comparing the surface with its record. `python -m tests.promises.record` extends the record."""

import json
import sys
from pathlib import Path

from tests.promises.surface import current_surface

RECORD = Path(__file__).with_name("surface.json")


def _may_grow(before, now):
    return set(before or ()) <= set(now or ())


_STILL_HOLDS = {
    "accepts": _may_grow,
    "bases": _may_grow,
    "formats": _may_grow,
    "variables": _may_grow,
    "choices": lambda before, now: now is None or (before and _may_grow(before, now)),
    "min": lambda before, now: now is None or (before is not None and now <= before),
    "max": lambda before, now: now is None or (before is not None and now >= before),
    "position": lambda before, now: before is None,
    "required": lambda before, now: not now,
    "repeatable": lambda before, now: not before,
}
"""The changes to a fact that break no caller. Any other fact must stay as it is."""


def breaks(recorded, current):
    return [*_changes(recorded, current), *_new_demands(recorded, current)]


def _changes(recorded, current):
    for name, facts in recorded.items():
        if name not in current:
            yield f"{name}: removed or renamed"
            continue
        for fact in sorted(facts.keys() | current[name].keys()):
            before, now = facts.get(fact), current[name].get(fact)
            if before != now and not (fact in _STILL_HOLDS and _STILL_HOLDS[fact](before, now)):
                yield f"{name}: {fact} was {before}, and is {now}"


def _new_demands(recorded, current):
    for name, facts in current.items():
        if facts.get("required") and name not in recorded and name.rpartition(" ")[0] in recorded:
            yield f"{name}: new and required"


def extend(path, current):
    """Returns how many entries are new."""
    recorded = json.loads(path.read_bytes()) if path.exists() else {}
    if broken := breaks(recorded, current):
        sys.exit("\n".join([f"{path} is unchanged, as these break it:", *broken]))
    lines = (f"{json.dumps(name)}: {json.dumps(current[name])}" for name in sorted(current))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return len(current) - len(recorded)


if __name__ == "__main__":
    print(f"{RECORD}: {extend(RECORD, current_surface()):,} entries added")
