"""A transient display on a terminal, replaced by the report at the end."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TextIO

from .rows import Row, plain, styled, terminal_width


@contextlib.contextmanager
def placeholder(text: str) -> Iterator[None]:
    """Holds the line that a live display will draw over, since rich is slow to load."""
    line = plain([[(text, "")]], sys.stdout.encoding).rstrip()
    line = line[-(terminal_width() - 1) :] if line.isascii() else ""  # It must not wrap.
    print(line, end="\r", flush=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            print(" " * len(line), end="\r", flush=True)


class LiveRows:
    def __init__(self, stream: TextIO | None = None) -> None:
        from rich.console import Console
        from rich.live import Live

        self._console = Console(file=stream or sys.stdout)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def update(self, rows: list[Row]) -> None:
        self._live.update(styled(rows, self._console.encoding), refresh=True)

    def close(self) -> None:
        self._live.stop()
