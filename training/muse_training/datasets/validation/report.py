"""A check's results in words. What must be mended comes last, where a terminal shows it."""

from collections.abc import Iterator, Mapping

from muse_training.datasets.validation.results import Finding, Results, Support, TableSummary

_MOST_IGNORED = 50


def lines_of(results: Results) -> Iterator[str]:
    for table in results.tables.values():
        yield from _table(table)
    yield from _supports("Facets", results.facets)
    yield from _supports("Pair features", results.pair_features)
    counts = []
    for level, findings in (("warning", results.warnings), ("error", results.errors)):
        for finding in findings:
            yield from _finding(level, finding)
        counts.append(_counted(len(findings), level))
    yield ", ".join(reversed(counts))


def _table(table: TableSummary) -> Iterator[str]:
    yield f"{table.file}: {_counted(table.rows, 'row')}"
    for name, filled in table.filled.items():
        yield f"  {name:<18} {_percent(filled):>7} filled"
    likely_first = sorted(table.ignored.items(), key=lambda each: each[1] is None)
    for header, likely in likely_first[:_MOST_IGNORED]:
        yield f"  ignored: {header[:60]!r}" + (f"; did you mean {likely}?" if likely else "")
    if len(table.ignored) > _MOST_IGNORED:
        yield f"  ignored: {len(table.ignored) - _MOST_IGNORED:,} more"
    yield ""


def _supports(heading: str, supports: Mapping[str, Support]) -> Iterator[str]:
    yield f"{heading:<20} {'seekers':>7} {'ads':>7}"
    for name, each in supports.items():
        shares = f"{_percent(each.seekers):>7} {_percent(each.ads):>7}"
        yield f"  {name:<18} {shares}" + ("" if each.supported else f"  no: needs {each.needs}")
    yield ""


def _finding(level: str, finding: Finding) -> Iterator[str]:
    yield f"{level}: {finding.file}: {finding.message}"
    for cell in finding.examples:
        yield f"  row {cell.row}" + ("" if cell.value is None else f": {cell.value!r}")
    if finding.examples and finding.count > len(finding.examples):
        yield f"  and {finding.count - len(finding.examples):,} more"


def _percent(share: float) -> str:
    """A share is never rounded to 0% or to 100%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
