"""Packages that use Triton's internals, beside a Triton that they were not written for."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.evidence import Evidence
from ...model.report import Fix
from ..cause import CERTAIN, LIKELY, POSSIBLE, STRONG, Cause, Sign
from ..repairs import installer, package_fixes

INDUCTOR = (
    "_inductor",
    "_dynamo",
    "InductorError",
    "BackendCompilerFailed",
    "torch/utils/_triton.py",
)
MOVED = (
    "' from 'triton.*'",
    "' from 'triton'",
    "No module named 'triton.*'",
    "module 'triton.*' has no attribute",
    "module 'triton' has no attribute",
)
INDUCTOR_NAMES = (
    "triton_key",
    "AttrsDescriptor",
    "get_cuda_stream",
    "specialize_impl",
    "instance_descriptor",
)


def _api_fixes(evidence: Evidence) -> Iterator[Fix]:
    if evidence.package("bitsandbytes"):
        yield Fix("if it is bitsandbytes", installer(evidence, "install", "bitsandbytes>=0.45.1"))
    yield Fix(
        "upgrade the package in the last frame that is not Triton's; "
        "changing Triton would break torch's pin"
    )


CAUSES = (
    Cause(
        "torch-triton-mismatch",
        "This Triton is not the one that this torch was written for",
        why="torch.compile imports Triton's internals, which move with each release. Kernels of "
        "your own can still work. The Triton can be too new as well as too old.",
        advice="install the Triton that this torch pins",
        shown="on hardware",
        signs=(
            Sign(
                CERTAIN,
                *(f"cannot import name '{name}'" for name in INDUCTOR_NAMES),
                *(f"has no attribute '{name}'" for name in INDUCTOR_NAMES),
            ),
            Sign(
                STRONG,
                "must be called with a dataclass type or instance",
                beside=(*INDUCTOR, "AttrsDescriptor"),
            ),
            Sign(
                STRONG,
                "No module named 'triton.backends'",
                "No module named 'triton.backends.compiler'",
                "has no attribute 'launch_enter_hook'",
                "has no attribute 'cluster_dims'",
                "target must be of GPUTarget type",
                "Signature keys must be string",
                "compile() got an unexpected keyword argument 'signature'",
                "compile() got an unexpected keyword argument 'target'",
                "'CompiledKernel' object has no attribute",
            ),
            Sign(
                STRONG, "torch*requires triton==*but you", "torch*depends on triton==*", live=False
            ),
            Sign(LIKELY, *MOVED, beside=INDUCTOR),
        ),
        fixes=lambda evidence: package_fixes(evidence, "install a matching pair"),
    ),
    Cause(
        "xformers-triton-mismatch",
        "This xformers does not work with this Triton",
        why="xformers before 0.0.30 rewrites its kernels' source on import, which Triton forbids "
        "from 3.3. Older releases also use names that Triton has since removed.",
        advice="install torch, Triton and xformers as a matching set",
        shown="in logs only",
        signs=(
            Sign(
                CERTAIN,
                "Cannot set attribute 'src' directly",
                "takes 1 positional argument but 2 were given*_unsafe_update_src",
                beside=("xformers",),
            ),
            Sign(STRONG, "JITCallable._set_src()", beside=("xformers",)),
            Sign(
                STRONG,
                *MOVED,
                beside=("xformers/triton/", "xformers/ops/", "xformers/components/"),
                unless=("A matching Triton is not available",),
                reach=25,
            ),
            Sign(
                LIKELY + 1,
                "AttributeError",
                "TypeError",
                "OSError: could not get source code",
                beside=("xformers/triton/vararg_kernel.py",),
                within=20,
                live=False,
            ),
            Sign(LIKELY, "No module named 'xformers.triton*'", live=False),
        ),
        fixes=lambda evidence: package_fixes(evidence, "install a matching set"),
    ),
    Cause(
        "mslk-missing",
        "xformers has no attention, since mslk is missing",
        why="From 0.0.36 xformers takes memory_efficient_attention from mslk. The mslk on PyPI "
        "is an empty placeholder; the real one is on PyTorch's index, one for each torch.",
        advice="install the mslk for this torch from PyTorch's index",
        shown="without a GPU",
        signs=(
            Sign(STRONG, "AttributeError: xformers.ops.*because mslk could not be imported"),
            Sign(LIKELY, "because mslk could not be imported", live=False),
            Sign(
                POSSIBLE + 1,
                "module 'xformers.ops' has no attribute 'memory_efficient_attention'",
                "cannot import name 'memory_efficient_attention' from 'xformers.ops'",
                live=False,
            ),
            Sign(STRONG, "No module named 'mslk*'", beside=("xformers",), live=False),
        ),
        fixes=lambda evidence: package_fixes(evidence, "install a matching set", about="xformers"),
    ),
    Cause(
        "triton-api-removed",
        "A package uses part of Triton that this release lacks",
        why="Triton renames and removes things between releases: trans_b in 2.0, triton.common "
        "and tl.math's functions in 3.0, triton.ops in 3.2. The reverse also happens.",
        advice="upgrade the package in the last frame that is not Triton's",
        shown="in logs only",
        signs=(
            Sign(
                STRONG + 1,
                "No module named 'triton.ops'",
                "No module named 'triton.common'",
                "No module named 'triton.third_party'",
                "unexpected keyword argument 'trans_b'",
                "unexpected keyword argument 'trans_a'",
                "Cannot access global variable*from within @jit",
                "Cannot set attribute 'src' directly",
                "unexpected keyword argument 'num_consumer_groups'",
            ),
            Sign(
                STRONG,
                "module 'triton.language*' has no attribute",
                "' from 'triton.language*'",
                live=False,
            ),
            Sign(
                LIKELY,
                "' from 'triton.*'",
                "No module named 'triton.*'",
                "module 'triton.*' has no attribute",
                "module 'triton' has no attribute",
                unless=INDUCTOR,
                reach=6,
                live=False,
            ),
            Sign(
                LIKELY,
                "got an unexpected keyword argument",
                beside=(
                    "autotune()",
                    "Config.__init__()",
                    "do_bench()",
                    "Autotuner.__init__()",
                    "jit()",
                ),
                within=0,
                live=False,
            ),
            Sign(
                LIKELY,
                "Keyword argument*was specified but unrecognised",
                "'Autotuner' object has no attribute",
                "'JITFunction' object has no attribute",
                live=False,
            ),
        ),
        fixes=_api_fixes,
    ),
)
