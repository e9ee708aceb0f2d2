"""What goes in each bag: a row's words, skills or categorical features, with their weights.

Skills and categories are held as category keys. Mappings by occupation use its key too.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.columns import CATEGORICAL, WORDS
from muse_jobs.schema.table import Table

Document = dict[str, float]

GENDERS = re.compile(
    r"\b[hfmwvkžn](?:\s?[/|\\-]\s?(?:[hfmwvkžndxi]|nb|div|divers)){1,3}\b"
    r"|\b(?:hf|fh|mwd|wmd|gn)\b|\ball genders?\b|\bhomme ?/ ?femme\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"\w+[+#]*")  # C++ and C# are not C.
_ACCENT = re.compile(r"[\u0300-\u036f]")
_CODE = re.compile(r"[A-Za-z]?\d[\w.-]*")


def occupation_path(occupation: str, groups: Mapping[str, str]) -> tuple[str, str, str]:
    """Sector, domain and job, from the taxonomy's group if it has one.

    The prefixes of a ROME (M1805) or ISCO (2512) code are its ancestors. A name or URI has none.
    """
    key = category_key(occupation)
    node = groups.get(key) or (key.upper() if is_code(key) else occupation)
    return (node[:1], node[:3], occupation) if is_code(node) else (node, node, occupation)


def is_code(occupation: str) -> bool:
    return _CODE.fullmatch(occupation) is not None


def words(table: Table, columns: Sequence[str]) -> Iterator[Document]:
    for texts in zip(*map(table.texts, columns), strict=True):
        document: Document = {}
        for name, text in zip(columns, texts, strict=True):
            if text:
                document |= dict.fromkeys(_WORD.findall(fold(text)), WORDS[name])
        yield document


def skills(table: Table, defaults: Mapping[str, Sequence[str]]) -> Iterator[Document]:
    """A row's own skills and the default skills of its occupation."""
    for own, occupation in zip(table.lists("skills"), table.texts("occupation"), strict=True):
        usual = defaults.get(category_key(occupation or ""), ())
        yield dict.fromkeys([*map(category_key, own), *usual], 1.0)


def categorical(
    table: Table,
    columns: Sequence[str],
    permanent_contracts: Collection[str],
    groups: Mapping[str, str],
) -> list[Document]:
    """Categorical features, such as `contract=temporary`."""
    documents: list[Document] = [{} for _ in range(table.size)]
    permanent = category_keys(permanent_contracts)
    for name in (name for name in columns if name in table.columns):
        prefix, weight = CATEGORICAL[name]
        seen: dict[tuple[str, ...], Document] = {}
        for document, cell in zip(documents, map(tuple, table.lists(name)), strict=True):
            if not cell:
                continue
            if (own := seen.get(cell)) is None:
                values: Sequence[str] = cell
                if prefix == "occupation":
                    values = [node for code in cell for node in occupation_path(code, groups)]
                own = seen[cell] = {f"{prefix}={category_key(each)}": weight for each in values}
                if prefix == "contract" and not permanent.isdisjoint(map(category_key, values)):
                    own["permanent"] = 1.0
            document |= own
    return documents


def skills_by_key(*sources: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each occupation's skills in all of `sources`, with both as keys."""
    united: dict[str, set[str]] = {}
    for source in sources:
        for occupation, own in source.items():
            united.setdefault(category_key(occupation), set()).update(map(category_key, own))
    return {key: sorted(united[key]) for key in sorted(united)}


def groups_by_key(groups: Mapping[str, str]) -> dict[str, str]:
    return {category_key(occupation): group for occupation, group in groups.items()}


def fold(text: str) -> str:
    """Without capitals or accents."""
    if text.isascii():
        return text.lower()
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
