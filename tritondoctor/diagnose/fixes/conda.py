"""Fixes for packages that came from conda."""

from __future__ import annotations

import posixpath

from ...model.evidence import Evidence, release
from ...model.report import Fix
from ...model.steps import Install, SetVariable, Step
from .variables import entries


def condas_assembler(evidence: Evidence) -> Fix:
    """conda's Triton bundles no ptxas. It looks on PATH, so only an active environment has one."""
    steps: list[Step] = [Install(("cuda-nvcc-tools",), source="conda", reinstall=True)]
    programs = posixpath.join(evidence.python.prefix or "", "bin")
    if evidence.python.prefix and programs not in entries(evidence, "PATH"):
        steps.append(SetVariable("TRITON_PTXAS_PATH", posixpath.join(programs, "ptxas")))
    return Fix("install conda's package that has ptxas", steps=tuple(steps))


def _this_torch(evidence: Evidence) -> str:
    return "pytorch=" + ".".join(map(str, release(evidence.version("torch"))[:3]))


def condas_cuda_torch(evidence: Evidence, summary: str) -> Fix:
    return Fix(summary, steps=(Install((f"{_this_torch(evidence)}=cuda*",), source="conda"),))


def condas_build(name: str, evidence: Evidence) -> list[Fix]:
    """conda can match a library only to a torch of its own."""
    if not all(one and one.installer == "conda" for one in map(evidence.package, (name, "torch"))):
        return []
    step = Install((name, _this_torch(evidence)), source="conda")
    return [Fix(f"have conda choose the build of {name} for this torch", steps=(step,))]
