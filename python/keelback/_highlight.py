"""IR text as HTML, for notebooks."""

import html
import re

# The colours can be read on a light page and on a dark one.
_TOKENS = {
    "comment": (r"//.*", "#808a94"),
    "string": (r'"(?:[^"\\\n]|\\.)*"', "#3a9a4f"),
    "value": (r"%[\w.$#-]+", "#3d84d6"),
    "symbol": (r"[@^][\w.$-]+", "#c9702a"),
    "type": (r"![\w.]+|\b(?:i\d+|b?f\d+|index)\b", "#1f9c9c"),
    "op": (r"\b(?:[a-z]\w*(?:\.\w+)+|module|return|call)\b", "#a060d8"),
    "number": (r"\b\d[\w.]*(?:[+-]\d+)?", "#d0577b"),
}
_PATTERN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, (pattern, _) in _TOKENS.items()) + r"|\w+|.")


def _coloured(match: re.Match[str]) -> str:
    text = html.escape(match[0])
    return f'<span style="color:{_TOKENS[match.lastgroup][1]}">{text}</span>' if match.lastgroup else text


def to_html(text: str) -> str:
    return f'<pre style="line-height:1.3">{_PATTERN.sub(_coloured, text)}</pre>'
