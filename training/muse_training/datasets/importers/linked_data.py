"""JSON-LD as sites write it, with no contexts fetched."""

import html
import re
from collections.abc import Iterator
from typing import Any

from muse_jobs.io.tables.problems import UnreadableError
from muse_training.datasets.importers.documents import Node, items_of, text_of

_VOCABULARY = re.compile(r"^(?:https?://schema\.org/|schema:)")
_DEPTH = 10
"""Enough to reach a country's name through lists. It ends a cycle of references."""
_LINE_END = re.compile(r"<(?:br|/?(?:p|div|li|[uo]l|h\d|t[rdh]))\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")


def nodes_of_type(document: Any, kind: str, properties: frozenset[str]) -> Iterator[Node]:
    """Each such node at any depth, with its references followed.

    Only `properties` are kept: an employer may refer back to each of its thousand postings.
    """
    nodes = list(_nodes(document))
    named = {each["@id"]: each for each in nodes if _id_of(each) and not _is_reference(each)}

    def compact(value: Any, depth: int) -> Any:
        if not isinstance(value, dict | list):
            return value
        if depth == 0:
            return None
        if isinstance(value, list):
            return [compact(each, depth - 1) for each in value]
        if "@value" in value:
            return compact(value["@value"], depth - 1)
        node = named.get(_id_of(value) or "", value) if _is_reference(value) else value
        kept = ((term(key), inner) for key, inner in node.items() if term(key) in properties)
        return {key: compact(inner, depth - 1) for key, inner in kept}

    for node in nodes:
        kinds = [term(str(each)) for each in items_of(node.get("@type"))]
        if kind in kinds and not _is_reference(node):
            yield compact(node, _DEPTH)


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
    # Markup is often escaped twice: once as HTML, and once more for the page around the script.
    markup = _LINE_END.sub("\n", _unescaped(text_of(value) or ""))
    lines = _unescaped(_TAG.sub("", markup)).splitlines()
    # Check the text again: markup can encode combining marks, or hide a run of them.
    return text_of("\n".join(" ".join(line.split()) for line in lines if line.strip()))


def _unescaped(markup: str) -> str:
    try:
        return html.unescape(markup)
    except ValueError as error:
        raise UnreadableError("has a character reference of thousands of digits") from error


def _nodes(document: Any) -> Iterator[Node]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += [inner for key, inner in reversed(value.items()) if key != "@context"]
        elif isinstance(value, list):
            waiting += reversed(value)


def _id_of(node: Node) -> str | None:
    return node["@id"] if isinstance(node.get("@id"), str) else None


def _is_reference(node: Node) -> bool:
    return "@id" in node and node.keys() <= {"@id", "@type"}
