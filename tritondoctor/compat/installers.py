"""The words of pip's and uv's commands."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.evidence import Evidence


def uses_uv(evidence: Evidence) -> bool:
    torch = evidence.package("torch")
    return not evidence.python.has_pip or (torch is not None and torch.installer == "uv")


def installer_words(
    python: str | None, uv: bool, action: str, arguments: Sequence[str]
) -> list[str]:
    if uv:
        return ["uv", "pip", action, *(["--python", python] if python else []), *arguments]
    consent = ["-y"] if action == "uninstall" else []
    return [python or "python", "-m", "pip", action, *consent, *arguments]
