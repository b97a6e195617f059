"""Turns what the watcher saw inside a program into detections."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model.report import Fix
from ..model.watch import Incident, Watch
from .cause import Detection

GRID_LIMITS = (2**31 - 1, 65_535, 65_535)
THREAD_LIMIT, WARP = 1024, 32
COMPILING = re.compile(r"triton[/\\](compiler|backends[/\\]\w+[/\\]compiler)")
FRAMES_QUOTED = 5


def _where(incident: Incident, ranks: Sequence[str]) -> str:
    parts = [
        incident.kernel and f"kernel {incident.kernel}",
        incident.place and f"at {incident.place}",
    ]
    return " ".join(filter(None, parts)) + _of_ranks(ranks)


def _of_ranks(ranks: Sequence[str]) -> str:
    if len(ranks) > 1 and all(rank.startswith("rank ") for rank in ranks):
        return f" (ranks {', '.join(rank[5:] for rank in ranks)})"
    return f" ({', '.join(ranks)})" if ranks else ""


def _other_device(incident: Incident) -> Detection | None:
    current = f"cuda:{incident.current}"
    away = [t for t in incident.tensors if t.device.startswith("cuda") and t.device != current]
    if not away or incident.current is None:
        return None
    names = ", ".join(f"{tensor.name} is on {tensor.device}" for tensor in away[:3])
    lines = [f"{names}, but the current device is {current}", *filter(None, [incident.error])]
    guard = Fix(
        "guard the launch",
        code=f"with torch.cuda.device({away[0].name}.device): {incident.kernel}[grid](...)",
    )
    gather = Fix("and first move all of its tensors to one GPU")
    spread = len({t.device for t in incident.tensors if t.device.startswith("cuda")}) > 1
    return Detection(
        "error" if incident.error else "warning", lines, fixes=[guard, *[gather] * spread]
    )


def _oversized(incident: Incident, required: int, limit: int) -> Detection:
    settings = ", ".join(f"{k}={v}" for k, v in {**incident.constants, **incident.options}.items())
    lines = [
        f"it needs {required:,} bytes, and this GPU allows {limit:,}",
        ", ".join(f"{tensor.name}: {tensor.dtype}" for tensor in incident.tensors),
        settings,
    ]
    if not incident.fits:
        none = (
            "no lower num_stages or block size fits"
            if incident.fits == ()
            else "it could not be compiled apart from the program, so no config was tried"
        )
        return Detection("error", [*filter(None, lines), none])
    fixes = [
        Fix(
            "use",
            code=", ".join(f"{name}={value}" for name, value in fit.changes.items()),
            outcome=f"compiled, it needs {fit.bytes:,} bytes and fits; it was not launched",
        )
        for fit in incident.fits
    ]
    return Detection("error", list(filter(None, lines)), fixes=fixes)


def _over_limits(incident: Incident) -> list[str]:
    grid = incident.grid or ()
    lines = [
        f"grid {grid}: axis {axis} is {size:,}, "
        + (f"over the limit of {limit:,}" if size > 0 else "below zero")
        for axis, (size, limit) in enumerate(zip(grid, GRID_LIMITS))
        if not 0 <= size <= limit
    ]
    warps = incident.options.get("num_warps", 4)
    if warps * WARP > THREAD_LIMIT:
        lines.append(f"num_warps={warps} makes {warps * WARP:,} threads, over the limit of 1,024")
    return lines


def _failure(incident: Incident) -> tuple[str, Detection]:
    error = incident.error or "?"
    first_line = error.partition("\n")[0]
    on_cpu = [t.name for t in incident.tensors if t.device == "cpu" and not t.pinned]
    if incident.shared_memory:
        return "shared-memory-exceeded", _oversized(incident, *incident.shared_memory)
    if on_cpu and re.search("cannot be accessed from Triton|Cannot find backend for cpu", error):
        move = Fix("move it to the GPU", code=f'{on_cpu[0]} = {on_cpu[0]}.to("cuda")')
        lines = [f"{name} is on the CPU" for name in on_cpu]
        return "cpu-tensor-argument", Detection("error", lines, fixes=[move])
    if incident.has_context is False and re.search(
        "invalid device context|Pointer argument", error
    ):
        line = f"thread {incident.thread} has no CUDA context"
        return "autograd-thread-context", Detection("error", [line, first_line])
    if (lines := _over_limits(incident)) and re.search("invalid (argument|conf)|threads", error):
        return "launch-config-invalid", Detection("error", lines)
    if re.search(r"Triton Error|Pointer argument", error) and (found := _other_device(incident)):
        return "wrong-current-device", found
    # Most often a mistake in the kernel itself, so it is a note unless the text says otherwise.
    summary = "A launch failed, and nothing points to the environment"
    return "unknown-failure", Detection("note", [error.splitlines()[-1]], summary=summary)


def _classify(incident: Incident) -> tuple[str, Detection] | None:
    if incident.kind == "failure":
        return _failure(incident)
    if incident.kind == "other device":
        found = _other_device(incident)
        return ("wrong-current-device", found) if found else None
    if incident.kind == "stray context":
        inner = incident.stack[0].rpartition(" in ")[2] if incident.stack else None
        call = (
            f", during {inner}()"
            if inner and not (incident.stack[0].startswith(incident.place or "\0"))
            else ""
        )
        line = f"it works on another GPU, and opened a context on cuda:{incident.device}{call}"
        return "stray-context", Detection("warning", [line])
    compiling = any(map(COMPILING.search, incident.stack))
    doing = (
        ("while it was compiled" if compiling else "during its launch")
        if incident.kernel
        else "outside any Triton launch"
    )
    lines = [f"{incident.error}, {doing}", *incident.stack[:FRAMES_QUOTED]]
    return "triton-compiler-crash" if compiling else "native-crash", Detection("error", lines)


def watched(watch: Watch) -> Iterator[tuple[str, Detection]]:
    """Ranks that differ only in their own device numbers are one detection."""
    groups: dict[object, list[tuple[Incident, str, Detection]]] = {}
    for incident in sorted(
        watch.incidents, key=lambda i: (i.error is None, len(i.rank or ""), i.rank or "")
    ):
        if found := _classify(incident):
            groups.setdefault((found[0], incident.kernel, incident.place), []).append(
                (incident, *found)
            )
    for group in groups.values():
        incident, cause_id, detection = group[0]
        ranks = list(dict.fromkeys(one.rank for one, _, _ in group if one.rank))
        lines = [*filter(None, [_where(incident, ranks).strip()]), *detection.evidence]
        yield cause_id, replace(detection, evidence=lines, rank=-200)
