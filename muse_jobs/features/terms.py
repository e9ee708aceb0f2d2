"""What goes in each bag: a weighted set of words, skills or tokens for every seeker or ad.

Skills and tokens are category keys, and the mappings by occupation are by its key.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.schema.table import Table

Document = dict[str, float]

_WORD = re.compile(r"\w+[+#]*")  # C++ and C# are not C.
_ACCENT = re.compile(r"[\u0300-\u036f]")
_CODE = re.compile(r"[A-Za-z]?\d[\w.-]*")
_TEXT_WEIGHT = 0.5
_SECOND_CHOICE_WEIGHT = 0.5
# Seekers and ads draw on one vocabulary, so the same fact is the same token on both sides.
_TOKEN_PREFIXES = {
    "contract": "contract",
    "contracts": "contract",
    "qualification": "qualification",
    "languages": "language",
    "licences": "licence",
    "tags": "tag",
    "employer": "employer",
}


def occupation_path(occupation: str, groups: Mapping[str, str]) -> tuple[str, str, str]:
    """Sector, domain and job, from the taxonomy's group if it has one.

    A code spells its place in the tree, in ROME (M1805) and in ISCO (2512). A name or URI does not.
    """
    key = category_key(occupation)
    node = groups.get(key) or (key.upper() if is_code(key) else occupation)
    return (node[:1], node[:3], occupation) if is_code(node) else (node, node, occupation)


def is_code(occupation: str) -> bool:
    return _CODE.fullmatch(occupation) is not None


def words(table: Table) -> Iterator[Document]:
    for title, text in zip(table.texts("title"), table.texts("text"), strict=True):
        yield dict.fromkeys(_split(text), _TEXT_WEIGHT) | dict.fromkeys(_split(title), 1.0)


def skills(table: Table, defaults: Mapping[str, Sequence[str]]) -> Iterator[Document]:
    """A row's own skills and the default skills of its occupation."""
    for own, occupation in zip(table.lists("skills"), table.texts("occupation"), strict=True):
        usual = defaults.get(category_key(occupation or ""), ())
        yield dict.fromkeys([*map(category_key, own), *usual], 1.0)


def categorical(
    table: Table, permanent_contracts: Collection[str], groups: Mapping[str, str]
) -> list[Document]:
    """Categorical facts, such as `contract=temporary`."""
    documents: list[Document] = [{} for _ in range(table.size)]
    permanent = category_keys(permanent_contracts)
    for name, weight in (("other_occupations", _SECOND_CHOICE_WEIGHT), ("occupation", 1.0)):
        for document, codes in zip(documents, table.lists(name), strict=True):
            nodes = (node for code in codes for node in occupation_path(code, groups))
            document |= {f"occupation={category_key(node)}": weight for node in nodes}
    for name in _TOKEN_PREFIXES.keys() & table.columns.keys():
        prefix = _TOKEN_PREFIXES[name]
        for document, values in zip(documents, table.lists(name), strict=True):
            document |= {f"{prefix}={category_key(value)}": 1.0 for value in values}
            if prefix == "contract" and not permanent.isdisjoint(map(category_key, values)):
                document["permanent"] = 1.0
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
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()


def _split(text: str | None) -> list[str]:
    return _WORD.findall(fold(text)) if text else []
