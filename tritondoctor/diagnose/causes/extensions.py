"""Compiled packages that were built for another torch, CUDA or NumPy."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...compat.conflicts import EXTENSIONS
from ...model.evidence import Evidence
from ...model.report import Fix
from ..cause import CERTAIN, LIKELY, STRONG, Cause, Detection, Sign, failures, seen
from ..repairs import installer, package_fixes, reinstall


def _broken_extensions(evidence: Evidence) -> Iterator[Detection]:
    """Failures that are the extension's own. Those with a deeper cause are left to its signs."""
    deeper = re.compile(
        r"GLIBC(XX)?_|CXXABI_|_ARRAY_API|dtype size changed"
        r"|No module named|active drivers|cannot import name"
    )
    for result in failures(evidence, "extensions"):
        if (
            result.subject in EXTENSIONS
            and result.status == "failed"
            and not deeper.search(result.text)
        ):
            loader = [line for line in (result.output or "").splitlines() if ".so" in line][:1]
            if loader or re.search(r"\.so\b|CUDA|does not exist", result.error or ""):
                package = evidence.package(result.subject)
                files = (
                    [f"its native code is {path}" for path in package.libraries[:1]]
                    if package
                    else []
                )
                extra = [line for line in loader if line not in (result.error or "")]
                yield Detection("error", [*seen([result]), *extra, *files], [result])


def _extension_fixes(evidence: Evidence) -> Iterator[Fix]:
    broken = {result.subject for result in failures(evidence, "extensions")}
    solved = package_fixes(evidence, "install a set that was built together", about="xformers")
    if not broken or broken - {"flash-attn", "bitsandbytes"}:
        yield from solved
    for name in sorted(filter(None, broken)):
        package = evidence.package(name)
        if name == "flash-attn":
            command = installer(
                evidence,
                "install",
                "--force-reinstall",
                "--no-deps",
                "--no-build-isolation",
                "--no-cache-dir",
                name,
            )
            yield Fix(f"get or build the flash-attn for torch {evidence.version('torch')}", command)
        elif name == "bitsandbytes":
            yield Fix(
                "take a bitsandbytes that has this CUDA",
                installer(evidence, "install", "--upgrade", "--no-deps", name),
            )
        elif package and not solved and name != "numpy":
            yield Fix(
                f"reinstall {name}, from the index that torch came from",
                reinstall(evidence, f"{name}=={package.version}"),
            )


CAUSES = (
    Cause(
        "numpy-abi-mismatch",
        "Code built for NumPy 1 is running beside NumPy 2",
        why="torch before 2.3 (2.4.1 on Windows) was built for NumPy 1 and does not say so. The "
        "import only warns; the first conversion fails.",
        advice="install numpy<2, or a newer torch",
        shown="without a GPU",
        signs=(
            Sign(
                STRONG,
                "RuntimeError: Numpy is not available",
                unless=("No module named 'numpy'",),
                reach=100,
            ),
            Sign(
                STRONG,
                "compiled using NumPy 1.x cannot be run in",
                "_ARRAY_API not found",
                live=False,
            ),
            Sign(STRONG, "numpy.dtype size changed", "numpy.core.multiarray failed to import"),
            Sign(
                LIKELY,
                "object __array__ method not producing an array",
                "Could not infer dtype of numpy.*",
                "expected np.ndarray (got numpy.ndarray)",
                "numpy.core.umath failed to import",
                "module compiled against ABI version",
                unless=("numpy.object*",),
                live=False,
            ),
        ),
        fixes=lambda e: [Fix("go back to NumPy 1", installer(e, "install", "numpy<2"))],
    ),
    Cause(
        "extension-abi-mismatch",
        "A compiled extension was built for another torch or CUDA",
        why="Extensions link one torch's C++ symbols and one CUDA runtime. pip checks at most the "
        "version number, so it installs pairs that cannot load.",
        advice="install torch and its extensions together, from one index",
        shown="on hardware",
        signs=(
            Sign(
                CERTAIN,
                *(
                    f"undefined symbol: _Z*{space}*"
                    for space in ("3c10", "2at", "5torch", "6caffe2")
                ),
                "undefined symbol: aoti_torch*",
                "undefined symbol: torch_library*",
                "operator torchvision::nms does not exist",
                "compiled with different CUDA versions",
                "compiled with different CUDA major versions",
                "Couldn't load custom C++ ops",
                unless=("Failed to load image Python extension",),
            ),
            Sign(
                STRONG,
                "xFormers wasn't build with CUDA support",
                "xFormers can't load C++/CUDA extensions",
                "No such operator xformers::*",
                "No module named 'xformers._*'",
                "partially initialized module 'torchvision' has no attribute 'extension'",
                "Could not run 'torchvision::nms' with arguments from the 'CUDA' backend",
                "bitsandbytes was compiled without GPU support",
                "DLL load failed while importing flash_attn*",
                "DLL load failed while importing _fused",
                "Could not load this library: *libtorchaudio*",
            ),
            Sign(
                LIKELY + 1,
                "libcudart.so.*: cannot open shared object file",
                "libtorch_cuda*: cannot open shared object file",
                "libc10_cuda.so: cannot open shared object file",
                beside=(
                    "flash_attn*",
                    "xformers",
                    "vllm",
                    "torchaudio",
                    "torchvision",
                    "bitsandbytes",
                ),
            ),
            Sign(
                LIKELY + 1,
                "undefined symbol",
                beside=(
                    "flash_attn*",
                    "xformers",
                    "vllm/_C*",
                    "torchaudio",
                    "torchvision",
                    "_cuda.cpython*",
                    "transformer_engine*",
                ),
                within=1,
                unless=("Failed to load image Python extension",),
            ),
            Sign(
                LIKELY,
                "No module named 'flash_attn_2_cuda'",
                "Configured CUDA binary not found",
                "CUDA Setup failed despite GPU being available",
                "'_OpNamespace' '_C' object has no attribute",
                "'_OpNamespace' 'torchvision' object has no attribute",
                "'_OpNamespace' 'xformers' object has no attribute",
                live=False,
            ),
        ),
        detect=_broken_extensions,
        fixes=_extension_fixes,
    ),
)
