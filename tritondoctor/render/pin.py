"""A pin as a requirements file, or as the part of a pyproject.toml that uv reads."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Mapping

from ..compat.pin import Pin
from .rows import printable


def _comments(pin: Pin, commands: Mapping[str, str]) -> list[str]:
    sections = [
        ("Solved for", [pin.solved_for]),
        ("Assumed", pin.assumptions),
        ("Needs", [f"driver {pin.needs_driver} or later"] if pin.needs_driver else []),
        ("Changes", ["; ".join(pin.changes) or "none"]),
        ("Why", pin.reasons),
        ("WARNING", pin.warnings),
        ("Verified", [pin.verification]),
    ]
    lines = [f"tritondoctor pin, from the table of {pin.table_date}"]
    for label, texts in sections:
        for text in texts:
            lines += textwrap.wrap(
                f"{label}: {text}",
                78,
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
    for tool, command in commands.items():
        lines += [f"Install with {tool}:", f"  {command}"]
    return [f"# {printable(line)}" for line in lines]


def to_requirements(pin: Pin, commands: Mapping[str, str]) -> str:
    index = [f"--extra-index-url {pin.index_url}"] if pin.index_url else []
    return "\n".join([*_comments(pin, commands), *index, *pin.requirements]) + "\n"


def to_pyproject(pin: Pin) -> str:
    lines = [*_comments(pin, {"uv, once merged into your pyproject.toml": "uv sync"})]
    lines += ["[project]", "dependencies = ["]
    lines += [f"    {json.dumps(requirement)}," for requirement in pin.requirements] + ["]"]
    if pin.index_url:
        index = "pytorch-" + pin.index_url.rsplit("/", 1)[1]
        from_index = [r for r in pin.requirements if "+" in r or r.startswith("mslk")]
        lines += ["", "[tool.uv.sources]"]
        lines += [f'{re.split("[=<>]", r)[0]} = {{ index = "{index}" }}' for r in from_index]
        lines += ["", "[[tool.uv.index]]", f'name = "{index}"', f'url = "{pin.index_url}"']
        lines.append("explicit = true")
    return "\n".join(lines) + "\n"
