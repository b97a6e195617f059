"""Why a dry run stopped or lost sight of its program, and whether that is the program's fault."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from ..model.compilations import Gap, Stop
from ..model.probes import ProbeResult
from ..packages.interfaces import missing_name
from ..packages.tracebacks import owners_of_frames, place_of
from ..probes.protocol import GUESSED_FILE, DryGap
from ..process.outcome import describe_exit, is_crash
from .sources import in_order_of_writing

OUTPUT_KEPT = 4000
_EXCEPTION = re.compile(r"^(?:E +)?([\w.]*(?:Error|Exception)\b.*)", re.MULTILINE)
_FRAME = re.compile(r'^\s*File "([^"<]+)", line (\d+), in (\S+)', re.MULTILINE)
# No value and no GPU could cause these.
_ALWAYS_BROKEN = re.compile(
    r"(ModuleNotFound|Name|Syntax|Indentation|FixtureLookup)Error|ImportError: cannot"
    r"|TypeError: [\w.]+\(\) got an unexpected keyword"
)
_NOT_FROM_VALUES = re.compile(r"(Import|Attribute|Type|FileNotFound)Error(?!.*NoneType)|.*CUDA")
_NAMES_TRITON = re.compile(r"triton(?!doctor)", re.IGNORECASE)
_FAILED_CHECK = re.compile(r"AssertionError|Failed")
_IN_THE_COMPILER = re.compile(r"torch[/\\]_(dynamo|inductor)[/\\](?!eval_frame)")
_NEEDS_A_REAL_GPU = re.compile(
    r"cuda|cublas|cudnn|cupti|nccl|nvml|nvidia|nvrtc|rocm|\bhip|[gc]pu|driver|device|backend"
    r"|dynamo|inductor|dispatch|subclass|allocate memory|MemoryError|not ?implemented"
    r"|DID NOT RAISE|Unsupported dtype Half",
    re.IGNORECASE,
)


def _raised_in(output: str) -> str:
    """The package whose error it is. The doctor's frames that only pass a call on do not count."""
    owners = owners_of_frames(output)
    if [name for _, _, name in _FRAME.findall(output)[-1:]] == ["forward_to"]:
        owners = [owner for owner in owners if owner != "tritondoctor"]
    return "".join(owners[-1:])


def _judged(stop: Stop, has_guessed: bool) -> Stop:
    """A stop counts against the program only if neither made-up values nor the GPU can be why."""
    missing, raised_in = missing_name(stop.output), _raised_in(stop.output)
    lacks_a_name = missing is not None and missing.package == "triton"
    if stop.error.startswith("BadLaunchError"):
        return replace(stop, kind="rejected")
    if raised_in == "tritondoctor":
        return replace(stop, stopped_by="pretend GPU")
    if raised_in == "torch" and (lacks_a_name or _NAMES_TRITON.search(stop.error)):
        return replace(stop, kind="impossible")
    if lacks_a_name:
        return replace(stop, kind="rejected")
    if not _ALWAYS_BROKEN.match(stop.error):
        if has_guessed and not _NOT_FROM_VALUES.match(stop.error):
            return replace(stop, stopped_by="values")
        if _NEEDS_A_REAL_GPU.search(stop.error) or _IN_THE_COMPILER.search(stop.output):
            return replace(stop, stopped_by="pretend GPU")
    return replace(stop, kind="rejected" if raised_in == "triton" else "broken")


def _last_error(output: str, otherwise: str) -> str:
    return "".join(_EXCEPTION.findall(output)[-1:]) or otherwise


def read_gaps(folder: Path, gpu: str, triton: str) -> tuple[list[Stop], list[Gap]]:
    stops, gaps = [], []
    for path in in_order_of_writing(folder.glob("*.gap")):
        seen = msgspec.json.decode(path.read_bytes(), type=DryGap)
        place, output = place_of(seen.stack), seen.traceback[-OUTPUT_KEPT:]
        stop = Stop(gpu, triton, "stopped", seen.text, output, place=place, test=seen.test)
        if seen.kind == "stopped" and seen.has_compiled and _FAILED_CHECK.match(seen.text):
            stops.append(replace(stop, stopped_by="pretend GPU"))  # It may count compiled graphs.
        elif seen.kind == "stopped":
            stops.append(_judged(stop, seen.has_guessed))
        elif seen.kind == "stopped at a kernel":
            stops.append(replace(stop, stopped_by="kernel"))
        elif seen.kind == "not collected":
            error = _last_error(output, "pytest could not collect it")
            stops.append(_judged(replace(stop, error=error, test=seen.text), has_guessed=False))
        elif seen.kind == "skipped":
            gaps.append(Gap(gpu, triton, "skipped test", seen.text, place, seen.test))
        else:
            gaps.append(Gap(gpu, triton, seen.kind, seen.text, place, seen.test))
    return stops, gaps


def stop_at_exit(
    folder: Path, gpu: str, triton: str, result: ProbeResult, code: int | None
) -> Stop:
    """For a program that failed with no exception that we saw."""
    output = (result.traceback or result.output or "")[-OUTPUT_KEPT:]
    ending = describe_exit(code) if code else result.error or result.reason or ""
    stack = [(file, int(line), name) for file, line, name in reversed(_FRAME.findall(output))]
    stop = Stop(gpu, triton, "stopped", _last_error(output, ending), output, place=place_of(stack))
    code = code or result.exit_code or 0
    if stop.error == ending and output.strip():
        stop = replace(stop, error=f"{ending}, after: {output.strip().splitlines()[-1]}")
    # Native code can crash on the pretend GPU's pointers, and a program that needs more memory
    # than the host has is killed.
    if code < 0 or is_crash(code):
        return replace(stop, stopped_by="pretend GPU")
    return _judged(stop, (folder / GUESSED_FILE).exists())
