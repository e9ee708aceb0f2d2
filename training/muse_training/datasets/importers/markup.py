"""HTML as plain text."""

import html
import re

from muse_jobs.io.tables.problems import UnreadableError

_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(style|script|head|title|xml|noscript|template|svg|iframe)(?:\s[^<>]*)?(?<!/)>"
    r"(?P<content>.*?)(?P<end></\1\s*>|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_LINE_END = re.compile(
    r"</?(?:[bh]r|p|div|li|[uod]l|h\d|t[rdh]|d[td]|section|article|header|footer|blockquote|pre)"
    r"\b(?:\s[^<>]*|/)?>",
    re.IGNORECASE,
)
# An address in angle brackets is no tag.
_TAG = re.compile(r"<!\[CDATA\[|\]\]>|<(?![\w.+-]+@|https?://)[/!?]?\[?[a-zA-Z][^<>]*>")


def plain_text(markup: str) -> str:
    if "<" in markup or "&" in markup:
        # Markup is often escaped again for the page around the script, and sometimes once more.
        if "&amp;lt;" in markup and "&lt;" not in markup and "<" not in markup:
            markup = _unescaped(markup)
        shown = _HIDDEN.sub(_if_prose, _unescaped(markup))
        markup = _unescaped(_TAG.sub("", _LINE_END.sub("\n", shown)))
    return "\n".join(" ".join(line.split()) for line in markup.splitlines() if line.strip())


def _if_prose(hidden: re.Match[str]) -> str:
    """An element that never ends was either cut short, or only mentioned in a sentence."""
    content = hidden["content"] or ""
    return "" if hidden["end"] or "{" in content else content


def _unescaped(markup: str) -> str:
    try:
        return html.unescape(markup)
    except ValueError as error:
        raise UnreadableError("has a character reference of thousands of digits") from error
