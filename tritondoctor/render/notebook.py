"""Rows as HTML that reads well on a light or a dark page."""

from __future__ import annotations

import html
from collections.abc import Iterable

from .rows import Row, printable

_CSS = {
    "bold": "font-weight:bold",
    "dim": "opacity:.65",
    "red": "color:#e5484d",
    "green": "color:#1a9f47",
    "yellow": "color:#bf8700",
    "cyan": "color:#1b8fa6",
}


def _span(text: str, style: str) -> str:
    css = ";".join(_CSS[word] for word in style.split())
    escaped = html.escape(printable(text))
    return f'<span style="{css}">{escaped}</span>' if css else escaped


def to_html(rows: Iterable[Row]) -> str:
    lines = ("".join(_span(*span) for span in row) for row in rows)
    return '<pre style="white-space:pre-wrap;line-height:1.3">' + "\n".join(lines) + "</pre>"
