"""JSON-LD as sites write it, with no contexts fetched."""

import pickle
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.documents import Document, Fault, documents
from muse_training.datasets.importers.markup import plain_text
from muse_training.datasets.importers.values import Node, items_of, text_of

_VOCABULARY = re.compile(r"^(?:https?://(?:www\.)?schema\.org/|schema:)", re.IGNORECASE)
_DEPTH = 10
"""Enough to reach a country's name through lists. It ends a cycle of references."""
_MOST_REFERENCES = 2_000
"""That are followed from one node. Cycles that branch would multiply the work at each level."""


def nodes_of_type(path: Path, kind: str, properties: Iterable[str]) -> Iterator[Node | Fault]:
    """Each such node at any depth, with its references followed.

    Only `properties` are kept, whatever their capitals: an employer may refer back to each of its
    thousand postings.
    """
    spellings = {_key(name): name for name in properties}
    with closing(_NamedInParts(path, kind)) as elsewhere:
        for document in documents(path):
            if isinstance(document, Fault):
                yield document
                continue
            nodes = list(_nodes(document.value))
            named = dict(_named(nodes))
            if not document.is_part and not any(map(_kinds, nodes)):
                yield Fault("has no `@type`", ", ".join(nodes[0]) if nodes else "")

            def find(name: str, named: Node = named, own: Document = document) -> Node | None:
                return named.get(name) or (elsewhere.get(name) if own.is_part else None)

            for node in nodes:
                if _is_a(kind, node) and not _is_reference(node):
                    yield _compact(node, spellings, _limited(find), _DEPTH)


def term(name: str) -> str:
    return _VOCABULARY.sub("", name)


def one(value: Any) -> Any:
    """The single value of a property, which may be given as a list."""
    first, *others = items_of(value) or [None]
    if any(each != first for each in others):
        raise UnreadableError("has several values")
    return first


def name_of(value: Any, *keys: str) -> str | None:
    """A value as plain text. For an object, it is the first of `keys` present, or its name."""
    value = one(value)
    if isinstance(value, dict):
        given = (value.get(key) for key in (*keys, "name"))
        value = one(next(filter(items_of, given), None))
    # Check the text again: markup can encode combining marks, or hide a run of them.
    return text_of(plain_text(text)) if (text := text_of(value)) else None


class _NamedInParts:
    """What one part of a large document may refer to in another. Read to disk, once needed."""

    def __init__(self, path: Path, skipped_kind: str) -> None:
        self._path, self._skipped_kind = path, skipped_kind
        self._database, self._is_read = sqlite3.connect(""), False

    def get(self, name: str) -> Node | None:
        if not self._is_read:
            self._read()
        row = self._database.execute(
            "SELECT node FROM nodes WHERE id = ?", [ascii(name)]
        ).fetchone()
        return pickle.loads(row[0]) if row and row[0] else None

    def close(self) -> None:
        self._database.close()

    def _read(self) -> None:
        self._is_read = True
        self._database.execute("CREATE TABLE nodes (id PRIMARY KEY, node)")
        parts = (each for each in documents(self._path) if isinstance(each, Document))
        nodes = (node for each in parts if each.is_part for node in _nodes(each.value))
        for name, node in _named(each for each in nodes if not _is_a(self._skipped_kind, each)):
            with suppress(RecursionError):  # An id that two different nodes have names neither.
                self._database.execute(
                    "INSERT INTO nodes VALUES (?, ?) "
                    "ON CONFLICT (id) DO UPDATE SET node = NULL WHERE node != excluded.node",
                    (ascii(name), pickle.dumps(node)),
                )


def _limited(find: Callable[[str], Node | None]) -> Callable[[str], Node | None]:
    calls = count()
    return lambda name: find(name) if next(calls) < _MOST_REFERENCES else None


def _compact(
    value: Any, spellings: dict[str, str], find: Callable[[str], Node | None], depth: int
) -> Any:
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return None
    if isinstance(value, list):
        return [_compact(each, spellings, find, depth - 1) for each in value]
    if "@value" in value:
        return _compact(value["@value"], spellings, find, depth - 1)
    kept: Node = {}
    for key, inner in ((_is_reference(value) and find(value["@id"])) or value).items():
        name = spellings.get(_key(key))
        if name and (name not in kept or not items_of(kept[name]) or (key == name and inner)):
            kept[name] = _compact(inner, spellings, find, depth - 1)
    return kept


@lru_cache(maxsize=1_024)
def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", term(name)).casefold()


def _is_a(kind: str, node: Node) -> bool:
    return _key(kind) in _kinds(node)


def _kinds(node: Node) -> set[str]:
    kinds = (
        each
        for key, own in node.items()
        if _key(key) in ("@type", "type")
        for each in items_of(own)
    )
    return {_key(each) for each in kinds if isinstance(each, str)}


def _nodes(document: Any) -> Iterator[Node]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += [inner for key, inner in reversed(value.items()) if key != "@context"]
        elif isinstance(value, list):
            waiting += reversed(value)


def _named(nodes: Iterable[Node]) -> Iterator[tuple[str, Node]]:
    for node in nodes:
        if isinstance(node.get("@id"), str) and not _is_reference(node):
            yield node["@id"], node


def _is_reference(node: Node) -> bool:
    return isinstance(node.get("@id"), str) and node.keys() <= {"@id", "@type"}
