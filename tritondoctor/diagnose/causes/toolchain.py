"""What Triton needs to build its launcher: a C compiler, Python's headers and libcuda."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Callable

from ...compat import table
from ...model.evidence import Evidence
from ...model.probes import ProbeResult
from ...model.report import LINK_FOLDER, Fix, Remedy
from ...model.shell import assignment, join
from ..cause import (
    CERTAIN,
    LIKELY,
    POSSIBLE,
    REMOTE,
    STRONG,
    Cause,
    Detection,
    Sign,
    failures,
    last_line,
)
from ..clues import triton_release
from ..repairs import as_root, entries, set_variables, system_install

BUILD_FAILED = ("returned non-zero exit status",)
BUILD_COMMAND = ("cuda_utils*", "__triton_launcher*", "/main.c'", "-lcuda")
BUILD_FRAMES = (", in _build", "triton/runtime/build.py", "triton/common/build.py")
_BUILDING = re.compile(r"in _build\b|in libcuda_dirs|in _find_compiler|in _load_module_from_path")


def _cause_of(own: ProbeResult, evidence: Evidence) -> str | None:
    """What a failure of the c-compiler probe shows, if it is about the tool chain at all."""
    output = own.output or ""
    if own.status == "timeout" or own.stage in ("start", "import triton"):
        return None
    if own.stage == "link libcuda":
        about_libcuda = re.search("libcuda.so|-lcuda|ldconfig", f"{own.error} {output}")
        return "libcuda-not-found" if about_libcuda else None
    if re.search(r"(Python|pyconfig)\.h\W", output) and re.search("No such|not found", output):
        return "python-headers-missing"
    if own.stage == "include Python.h" and "Python.h" in output.split("\n")[0]:
        return "python-headers-missing"
    not_there = (own.error or "").startswith("FileNotFoundError")
    has_arguments = " " in evidence.variables.get("CC", "")
    if own.stage == "find the compiler" or (not_there and not has_arguments):
        return "c-compiler-missing"
    return None if re.search("GLIBC(XX)?_|CXXABI_", own.text) else "c-compiler-broken"


def _detector(cause_id: str) -> Callable[[Evidence], Iterator[Detection]]:
    def detect(evidence: Evidence) -> Iterator[Detection]:
        own = next(iter(failures(evidence, "c-compiler")), None)
        if own and _cause_of(own, evidence) == cause_id:
            stopped = [
                own,
                *(r for r in failures(evidence) if r is not own and _BUILDING.search(r.text)),
            ]
            said = [line for line in (own.output or "").splitlines() if line.strip()]
            errors = [line for line in said if re.search("error|cannot|not found", line)]
            lines = [(errors or said or [last_line(own)])[0]]
            if cause_id == "python-headers-missing":
                lines.append(f"Triton looks in {own.facts.get('include')}")
            if "CC" in evidence.variables and cause_id.startswith("c-compiler"):
                lines.append(f"CC={evidence.variables['CC']!r}")
            # A Triton that built its launcher knows better than our imitation of it.
            yield Detection("warning" if evidence.passed("launch") else "error", lines, stopped)

    return detect


def _other_compilers(evidence: Evidence) -> Iterator[Fix]:
    tried = {result.facts.get("compiler") for result in evidence.results("c-compiler")}
    for compiler in [path for path in evidence.host.other_compilers if path not in tried][:2]:
        yield set_variables(evidence, f"use {posixpath.basename(compiler)}", {"CC": compiler})


def _compiler_fixes(evidence: Evidence) -> Iterator[Fix]:
    path = entries(evidence, "PATH")
    for folder in [posixpath.dirname(gcc) for gcc in evidence.host.other_compilers[:1]]:
        if folder not in path and "CC" not in evidence.variables:  # gcc needs `as` and `ld` too.
            longer = ":".join([*path, folder])
            yield set_variables(evidence, f"put {folder} back on PATH", {"PATH": longer})
    yield from _other_compilers(evidence)
    if evidence.python.system == "win32":
        yield Fix("unset CC, so that triton-windows uses its own; torch.compile also needs MSVC")
    elif not any(_other_compilers(evidence)):
        yield Fix("install gcc, and unset CC if it is set", system_install(evidence, "compiler"))
        yield Fix("without root", "conda install -c conda-forge gcc")


def _header_fixes(evidence: Evidence) -> Iterator[Fix]:
    if evidence.python.system == "win32":
        yield Fix("copy the include and libs folders of the same Python version beside python.exe")
        return
    if "CC" in evidence.variables:
        yield from _other_compilers(evidence)
    version = table.series(evidence.python.version)
    if evidence.python.base_prefix in ("/usr", None):
        yield Fix(
            f"install the headers of Python {version}".strip() + " (python3.X-dev)" * (not version),
            system_install(evidence, "headers"),
        )
    python = ["--python", version] if version else []
    yield Fix(
        "without root, make a new environment on a Python that brings its headers",
        join(["uv", "venv", "--managed-python", *python, "new-environment"]),
    )


def _libcuda_fixes(evidence: Evidence) -> Iterator[Fix]:
    library, folder = evidence.cuda.library, evidence.host.spare_folder
    if "TRITON_LIBCUDA_PATH" in evidence.variables:
        yield set_variables(evidence, "let Triton search", {"TRITON_LIBCUDA_PATH": None})
    if library and library.startswith("/") and folder and triton_release(evidence)[:2] != (2, 1):
        variable = "TRITON_LIBCUDA_PATH" if triton_release(evidence) >= (2, 2) else "LIBRARY_PATH"
        links = dict.fromkeys(("libcuda.so", "libcuda.so.1"), library)
        folder = posixpath.join(folder, "libcuda")
        steps = [join(["mkdir", "-p", folder])]
        steps += [join(["ln", "-sf", library, posixpath.join(folder, name)]) for name in links]
        yield Fix(
            "give the linker a libcuda.so; this needs no root",
            " && ".join([*steps, assignment(variable, folder)]),
            remedy=Remedy({variable: LINK_FOLDER}, links=links),
        )
    beside = posixpath.join(posixpath.dirname(library or ""), "libcuda.so")
    link = [join(["ln", "-s", library, beside])] if library else []
    yield Fix(
        "make a libcuda.so link beside libcuda.so.1, and refresh the linker's cache",
        as_root(evidence, *link, "ldconfig"),
    )


CAUSES = (
    Cause(
        "c-compiler-missing",
        "Triton finds no C compiler",
        why="Triton builds a small C launcher on first use, with CC, else gcc, else clang. A warm "
        "cache hides this until the next new kernel.",
        advice="install gcc in the image that runs the job, or correct CC",
        shown="on hardware",
        signs=(
            Sign(
                CERTAIN,
                "Failed to find C compiler",
                "No working C++ compiler found",
                "Failed to find C++ compiler",
                "Compiler: cl is not found",
                "InvalidCxxCompiler",
            ),
            Sign(
                STRONG,
                "No such file or directory: '*gcc'",
                "No such file or directory: '*cc'",
                "No such file or directory: '*clang'",
                beside=BUILD_FRAMES,
            ),
            Sign(
                LIKELY,
                "No such file or directory: '*gcc'",
                "No such file or directory: 'g++'",
                "gcc: not found",
                "gcc: command not found",
                "'cl' is not recognized",
                "Failed to find MSVC",
                beside=("triton", "_inductor"),
                live=False,
            ),
        ),
        detect=_detector("c-compiler-missing"),
        fixes=_compiler_fixes,
    ),
    Cause(
        "python-headers-missing",
        "The compiler cannot find Python.h",
        why="Triton's launcher is a Python extension. Distributions ship the headers in a separate "
        "package, and embedded Python on Windows has none.",
        advice="install the -dev package of this exact Python version",
        shown="on hardware",
        signs=(
            Sign(
                CERTAIN,
                "Python.h: *",
                "'Python.h'",
                "pyconfig.h: *",
                "Python.h:No such file",
                unless=("Python.h:#",),
            ),
            Sign(CERTAIN, "Python.h: No such file", "'Python.h' file not found", "C1083*Python.h"),
            Sign(
                STRONG,
                "LNK1104*python3*.lib",
                "Failed to find Python libs",
                "library 'python3*' not found",
            ),
            Sign(POSSIBLE + 1, *BUILD_FAILED, beside=BUILD_COMMAND, live=False),
        ),
        detect=_detector("python-headers-missing"),
        fixes=_header_fixes,
    ),
    Cause(
        "libcuda-not-found",
        "Triton cannot link against libcuda",
        why="torch needs only libcuda.so.1 at run time. Triton links against it, which before 3.6 "
        "takes a libcuda.so as well, in a folder that ldconfig lists.",
        advice="set TRITON_LIBCUDA_PATH to a folder with a libcuda.so link; never put the "
        "toolkit's stubs on LD_LIBRARY_PATH",
        shown="simulated",
        signs=(
            Sign(
                CERTAIN,
                "cannot find -lcuda",
                "cannot find -l:libcuda.so.1",
                "libcuda.so cannot found",
                "unable to find library -lcuda",
                "when searching for -lcuda",
            ),
            Sign(
                STRONG,
                "No such file or directory: '*ldconfig'",
                "'/sbin/ldconfig', '-p']' returned non-zero",
                "libcuda.so: cannot open shared object file",
            ),
            Sign(STRONG, "ld: *-lcuda", unless=("returned non-zero exit status",)),
            Sign(POSSIBLE, *BUILD_FAILED, beside=BUILD_COMMAND, live=False),
        ),
        detect=_detector("libcuda-not-found"),
        fixes=_libcuda_fixes,
    ),
    Cause(
        "c-compiler-broken",
        "The C compiler cannot build Triton's launcher",
        why="CC has to be the path of one working C99 compiler, with no arguments, and with its "
        "assembler, linker and C headers.",
        advice="correct or unset CC, or install a newer gcc",
        shown="on hardware",
        signs=(
            Sign(
                CERTAIN,
                "only allowed in C99 mode",
                "use option -std=c99",
                "cannot execute 'cc1*'",
                "error trying to exec 'cc1*'",
                "cannot execute 'as'",
                "cannot find 'ld'",
                "cannot find crti.o",
            ),
            Sign(
                STRONG,
                *(
                    f"{header}.h: No such file"
                    for header in ("stdlib", "stdio", "stdatomic", "limits", "assert", "crypt")
                ),
                "C1083",
                "unrecognized command line option",
                "unrecognized command-line option",
                beside=(*BUILD_COMMAND, *BUILD_FRAMES, "_inductor"),
            ),
            Sign(
                LIKELY + 1,
                "PermissionError*: ''",
                "No such file or directory: '*cc -*'",
                "WinError 5",
                "WinError 2",
                "WinError 193",
                "Exec format error",
                beside=BUILD_FRAMES,
            ),
            Sign(LIKELY, *BUILD_FAILED, beside=("mingw*", "msys64")),
            Sign(REMOTE + 1, *BUILD_FAILED, beside=BUILD_COMMAND, live=False),
            Sign(
                STRONG, "-std=c99*-std=gnu99", "unsupported GNU version", "internal compiler error"
            ),
            Sign(
                LIKELY + 1,
                "fatal error C1083",
                "LNK1104",
                "LNK1181",
                "omp.h: No such file",
                "omp.h' file not found",
                beside=("_inductor", "inductor/", "triton", "torchinductor*"),
            ),
            Sign(POSSIBLE + 1, "CppCompileError", live=False),
        ),
        detect=_detector("c-compiler-broken"),
        fixes=_compiler_fixes,
    ),
    Cause(
        "nvcc-mismatch",
        "An extension is being built with another CUDA than torch's",
        why="torch refuses an nvcc of another major version. This matters only for building; "
        "Triton never uses nvcc.",
        advice="point CUDA_HOME at a toolkit of torch's CUDA version, or use a prebuilt wheel",
        shown="in logs only",
        signs=(
            Sign(
                CERTAIN,
                "mismatches the version that was used to compile",
                "does not match the version torch was compiled with",
                live=False,
            ),
        ),
    ),
)
