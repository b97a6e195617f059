"""Kernels that ask for more than this GPU has, or that give wrong values."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.evidence import Evidence
from ...model.report import Fix
from ..cause import CERTAIN, LIKELY, POSSIBLE, STRONG, Cause, Detection, Sign, failures, seen
from ..clues import RUN_IT, TRITON_FRAMES, name_devices

# What a 128x128 flash-attention backward with an fp32 bias needs, by compiling it for sm_86.
ATTENTION_TILE_BYTES = 116_736
INVALID_ARGUMENT = "Triton Error [CUDA]: invalid argument"
UNCHECKED_TRITON = ("2.0.0.dev2022*", "KeyError: ('2-.-0-.-0-*")
AUTOTUNER_SKIPPED = (
    "Ignoring this choice",
    "Autotuning failed with",
    "[#/#] out of resource",
    "AUTOTUNE ",
)


def _unchecked_triton(evidence: Evidence) -> bool:
    return ".dev2022" in (evidence.version("triton") or "")


def _shared_memory(evidence: Evidence) -> Iterator[Detection]:
    rejected = [
        result
        for result in failures(evidence, "bf16-autotune")
        if result.stage in ("oversized config", "bf16 autotune") and INVALID_ARGUMENT in result.text
    ]
    if rejected:
        summary = "This Triton launches oversized kernels instead of refusing them"
        yield Detection("error", seen(rejected), rejected, summary=summary)
    limits = {device.shared_memory_limit or ATTENTION_TILE_BYTES for device in evidence.devices}
    for limit in sorted(limit for limit in limits if limit < ATTENTION_TILE_BYTES):
        devices = name_devices([d for d in evidence.devices if d.shared_memory_limit == limit])
        yield Detection(
            "note",
            [f"{devices}: {limit:,} bytes a block; they can need {ATTENTION_TILE_BYTES:,}"],
            summary="Attention tiles tuned on an A100 or H100 may not fit in shared memory",
        )


def _lacks(evidence: Evidence, feature: str, arch: int) -> Iterator[Detection]:
    devices = [device for device in evidence.devices if device.arch and device.arch < arch]
    if devices:
        yield Detection(
            "note", [f"{name_devices(devices)}: below sm_{arch}"], summary=f"No native {feature}"
        )


def _wrong_values(evidence: Evidence) -> Iterator[Detection]:
    wrong = [r for r in failures(evidence) if (r.error or "").startswith("WrongResult")]
    if wrong:
        yield Detection("error", [s.replace("WrongResult: ", "") for s in seen(wrong)], wrong)
    for result in evidence.probes:
        error = result.facts.get("unconfirmed_error") or ""
        if error.startswith("WrongResult"):
            line = f"{error} ({result.name}, {result.place}); a second run was right"
            yield Detection("warning", [line])


CAUSES = (
    Cause(
        "shared-memory-exceeded",
        "A kernel needs more shared memory than this GPU has",
        why="Block sizes, dtypes and num_stages fix the need at compile time, and configs tuned "
        "on an A100 or H100 overflow smaller GPUs. Free VRAM and --shm-size have no effect on it.",
        advice="lower num_stages or the block sizes, pass the bias in the inputs' dtype, or use "
        "torch's scaled_dot_product_attention (with the bias as attn_mask)",
        shown="on hardware",
        signs=(
            Sign(CERTAIN, "out of resource: shared memory*", unless=AUTOTUNER_SKIPPED),
            Sign(
                STRONG,
                "out of resource: triton_*",
                "out of resource: tensor memory",
                unless=AUTOTUNER_SKIPPED,
            ),
            Sign(STRONG, "uses too much shared data"),
            Sign(LIKELY + 1, INVALID_ARGUMENT, when=_unchecked_triton, live=False),
            Sign(
                LIKELY + 1,
                INVALID_ARGUMENT,
                "CUDA: invalid argument",
                beside=UNCHECKED_TRITON,
                live=False,
            ),
            Sign(
                STRONG,
                "'<' not supported between instances of 'tuple' and 'float'",
                "'<' not supported between instances of 'float' and 'tuple'",
                beside=("autotuner.py",),
            ),
            Sign(
                LIKELY,
                "exceeds*shared memory*limit",
                "kernel does not have enough shared memory",
                beside=("Required*", "triton", "xformers"),
                live=False,
            ),
        ),
        detect=_shared_memory,
        decided_by=RUN_IT,
    ),
    Cause(
        "launch-config-invalid",
        "A launch asks for more blocks or threads than CUDA allows",
        why="Grid axes 1 and 2 stop at 65,535 and a block at 1,024 threads, so the failure starts "
        "at a particular batch or sequence size.",
        advice="put the large dimension on axis 0, split the batch, or lower num_warps",
        shown="on hardware",
        signs=(
            Sign(CERTAIN, "out of resource: threads", unless=AUTOTUNER_SKIPPED, live=False),
            Sign(LIKELY, INVALID_ARGUMENT, "invalid configuration argument", live=False),
            Sign(STRONG, "Generated y grid beyond 2^16", live=False),
            Sign(
                POSSIBLE,
                "CUDA driver error: invalid argument",
                beside=(*TRITON_FRAMES, "triton_heuristics.py"),
                live=False,
            ),
        ),
        decided_by=RUN_IT,
    ),
    Cause(
        "bf16-unsupported",
        "This GPU has no bf16",
        why="Native bf16 needs sm_80 (Ampere). torch.cuda.is_bf16_supported() can still say True "
        "on older GPUs, since it counts emulation.",
        advice="use float16, or float32 if the model overflows",
        shown="simulated",
        signs=(
            Sign(
                CERTAIN,
                "bf16' requires .target sm_80",
                "Bfloat16 is only supported on GPUs with compute capability",
                "Current CUDA Device does not support bfloat16",
                "Your setup doesn't support bf16",
                "Unsupported conversion from bf16 to f16",
            ),
            Sign(
                STRONG,
                "bf16 is only supported on A100",
                beside=("dtype=torch.bfloat16", "torch.bfloat16)"),
            ),
            Sign(
                STRONG,
                "BF16 is not supported",
                "does not support bfloat16",
                unless=("skipping", "natively"),
            ),
            Sign(
                STRONG,
                "bf16*requires .target sm_*",
                "bfloat16*requires compute capability",
                "bf16 mixed precision requires",
                "Expected is_sm80 || is_sm90 to be true*bfloat16",
                "no instance of overloaded function*__nv_bfloat16",
            ),
        ),
        detect=lambda evidence: _lacks(evidence, "bf16", 80),
    ),
    Cause(
        "fp8-unsupported",
        "This GPU has no fp8",
        why="float8_e4m3fn needs sm_89 (Ada) or later. A newer driver or toolkit changes nothing.",
        advice="use weights that are not fp8, or a mode that converts them",
        shown="simulated",
        signs=(
            Sign(
                CERTAIN,
                "fp8e4nv data type is not supported on CUDA arch",
                "fp8e4nv not supported in this architecture",
                "f8e4m3nv is only supported on compute capability",
                "_scaled_mm is only supported on CUDA devices with compute capability",
                "required for FP8 execution",
                "e4m3x2*' requires .target sm_*",
            ),
            Sign(
                STRONG,
                "fp8*is not supported for the current GPU",
                "FP8 quantized models is only supported on GPUs",
                "Float8*only supported on CUDA>=8.9",
                "requires CUDA compute capability*8.9",
                "fp8*requires compute capability",
                "fp8e4nv*not supported",
            ),
        ),
        detect=lambda evidence: _lacks(evidence, "fp8", 89) if evidence.results("fp8") else (),
    ),
    Cause(
        "wrong-result",
        "A kernel ran and gave wrong values",
        why="The probes use inputs with exact answers, so this is no rounding error. On one GPU "
        "of several, suspect that GPU; on all of them, a miscompilation.",
        advice="do not train on this GPU until it passes",
        shown="simulated",
        detect=_wrong_values,
        fixes=lambda _: [
            Fix(
                "do not train here until it passes; see whether it is steady, and on which GPUs",
                command="tritondoctor probe launch bf16-autotune --repeat 10",
            )
        ],
    ),
)
