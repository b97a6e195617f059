"""Run-time libraries of the system, or of conda, that do not fit a wheel."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...model.evidence import Evidence
from ...model.report import Fix
from ...model.steps import Install
from ..cause import CERTAIN, STRONG, Cause, Sign, failures
from ..fixes import by_hand
from ..fixes.variables import drop_folders_of, set_variables


def _libstdcxx_fixes(evidence: Evidence) -> Iterator[Fix]:
    texts = "\n".join(result.text for result in failures(evidence))
    loaded = re.findall(r"(/[^:\n]*libstdc\+\+\.so[.\d]*): version", texts)
    yield from drop_folders_of(evidence, loaded)
    system = evidence.host.system_libstdcxx
    if system and loaded and not system.endswith(loaded[0]):
        yield set_variables("load the system's copy first", {"LD_PRELOAD": system})
    elif system and loaded and not evidence.python.is_conda:
        yield by_hand(
            "this is the system's own copy: build that package here, or use a newer image"
        )
        return
    update = Install(("libstdcxx-ng",), source="conda")
    yield Fix("in a conda environment, update its copy", steps=(update,))


CAUSES = (
    Cause(
        "libstdcxx-too-old",
        "An old libstdc++ is loaded first",
        why="A process loads one libstdc++. conda's copy often comes first, and lacks symbols that "
        "code built with a newer compiler needs.",
        advice="update libstdcxx-ng from conda-forge, or take the old copy off the library path",
        tested="without a GPU",
        signs=(Sign(CERTAIN, "GLIBCXX_#.#*not found", "CXXABI_#.#*not found"),),
        fixes=_libstdcxx_fixes,
    ),
    Cause(
        "glibc-too-old",
        "A wheel needs a newer glibc than this system has",
        why="glibc belongs to the operating system and cannot be replaced on its own. flash-attn "
        "2.8 wheels, for one, need 2.32.",
        advice="use an older release of that package, build it here, or move to a newer image",
        tested="without a GPU",
        signs=(Sign(CERTAIN, "GLIBC_#.#*not found"),),
    ),
    Cause(
        "mkl-mismatch",
        "This conda torch does not work with this MKL",
        why="MKL 2024.1 dropped a symbol that older conda builds of torch need.",
        advice="install mkl 2024.0",
        tested="in logs only",
        signs=(
            Sign(CERTAIN, "undefined symbol: iJIT_*"),
            Sign(
                STRONG,
                "undefined symbol: mkl_*",
                "Symbol not found: _mkl_*",
                "libmkl_*: undefined symbol",
                "libmkl_*: cannot open shared object file",
            ),
        ),
        fixes=lambda _: [
            Fix("go back to MKL 2024.0", steps=(Install(("mkl=2024.0",), source="conda"),))
        ],
    ),
    Cause(
        "msvc-runtime-too-old",
        "Triton cannot start with this Visual C++ runtime",
        why="Old copies of msvcp140.dll and vcruntime140.dll beside python.exe are loaded first.",
        advice="install the latest Visual C++ redistributable, and overwrite those copies",
        tested="in logs only",
        signs=(Sign(STRONG, "DLL load failed while importing libtriton"),),
    ),
)
