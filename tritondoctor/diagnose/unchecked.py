"""The rules for what `compile` did not check, and for a program that is broken in itself."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import shorten

from ..model.compilations import Compilation, Gap, Matrix, Stop
from ..model.report import Fix
from ..text import listed
from .cause import Detection, Detections
from .fixes import by_hand

UNCHECKED = "kernels-unchecked"
LINES_OF_OUTPUT, ERROR_WIDTH = 6, 200
WHY_STOPPED = {
    "values": "on a made-up value",
    "pretend GPU": "where the pretend GPU may not be enough",
    "kernel": "at a kernel that cannot run",
    "deadline": "at the deadline",
    None: "on an error of its own",
}


def _at(one: Compilation | Stop | Gap) -> str:
    test = None if isinstance(one, Compilation) else one.test
    return ", in ".join(filter(None, (one.place, test)))


def _with_place(text: str, one: Compilation | Stop | Gap) -> str:
    return f"{text} ({_at(one)})" if _at(one) else text


def _stop_line(stop: Stop) -> str:
    error = shorten(stop.error, ERROR_WIDTH)
    return _with_place(f"the program stopped {WHY_STOPPED[stop.stopped_by]}: {error}", stop)


def _gap_line(gap: Gap) -> str:
    if gap.kind == "torch.compile":
        return _with_place(f"torch.compile was off, so {gap.text} made no kernels", gap)
    text = "the program read integers that only a real launch could have written"
    return _with_place(text, gap)


def _ways_on(stops: Sequence[Stop], gaps: Sequence[Gap], matrix: Matrix) -> list[Fix]:
    fixes = []
    if any(stop.stopped_by == "deadline" for stop in stops):
        fixes.append(by_hand("raise --timeout, if the program was only slow"))
    needs_a_gpu = gaps or any(stop.stopped_by in ("values", "pretend GPU") for stop in stops)
    if needs_a_gpu and matrix.source == "command":
        summary = "record the kernels on any real GPU, and then compile that folder"
        fixes.append(
            by_hand(summary, "tritondoctor", "run", "--record", "kernels", *matrix.arguments)
        )
    return fixes


def unchecked(
    compilations: Sequence[Compilation], stops: Sequence[Stop], gaps: Sequence[Gap], matrix: Matrix
) -> Detections:
    skipped = [one for one in compilations if one.status == "skipped"]
    stops = [stop for stop in stops if stop.kind != "impossible"]
    gaps = [gap for gap in gaps if gap.kind != "skipped test"]
    lines = [_with_place(f"{one.kernel} was skipped: {one.reason}", one) for one in skipped]
    lines += [*map(_stop_line, stops), *map(_gap_line, gaps)]
    if lines:
        outputs = (stop.output for stop in stops if stop.kind == "stopped")
        details = [line for text in dict.fromkeys(outputs) for line in text.splitlines()]
        fixes = _ways_on(stops, gaps, matrix)
        yield UNCHECKED, Detection("warning", lines, fixes=fixes, details=details)


def broken_programs(stops: Sequence[Stop]) -> Detections:
    by_error: dict[str, list[Stop]] = {}
    for stop in stops:
        if stop.kind == "broken":
            by_error.setdefault(stop.error, []).append(stop)
    for error, (first, *others) in by_error.items():
        output = [line for line in first.output.splitlines() if line.strip(" ^~")]
        is_import = error.startswith(("ImportError", "ModuleNotFoundError"))
        tests = listed(one.test for one in (first, *others) if one.test)
        yield (
            "import-failed" if is_import else "unknown-failure",
            Detection(
                "error",
                output[-LINES_OF_OUTPUT:] or [error],
                summary=f"{tests or 'The program'} is broken: {shorten(error, ERROR_WIDTH)}",
                why="No made-up value led to this error, so a real GPU would meet it too.",
                fixes=[by_hand("mend that error first; -v shows more of the output")],
                subject=error,
                details=["its output in full:", *output] if output[LINES_OF_OUTPUT:] else (),
            ),
        )
