"""Faults in which thread, device or process holds a CUDA context."""

from __future__ import annotations

from collections.abc import Iterator

from ...model.evidence import Evidence, release
from ...model.machine import GpuProcess
from ...model.report import Fix, Remedy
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
    seen,
)
from ..clues import NOT_FIRST_GPU, RUN_IT, TRITON_FRAMES, gpu_count, triton_release
from ..repairs import package_fixes

FIRST_BACKWARD = "torch.empty(1, device=device, requires_grad=True).backward()"
FIRST_CUDA_CALL = "torch.cuda.synchronize(device)"
ONE_GPU_EACH = "CUDA_VISIBLE_DEVICES=$LOCAL_RANK python train.py"
PROCESS_ROW = "# C *#MiB"
BARE_CONTEXT_MIB = 1600
BAD_POINTER = ("cannot be accessed from Triton",)
OFFLOADED = ("loaded partially", "offload*", "lowvram", "device='cpu'", "not initialized on GPU")
SHARDED = (*NOT_FIRST_GPU, "accelerate/hooks.py", "device_map", "data_parallel.py")


def _pointers_refused(evidence: Evidence) -> Iterator[Detection]:
    """Triton 2.0 words a missing context as a bad pointer, which the main thread had accepted."""
    refused = [
        result
        for result in failures(evidence, "thread", "autograd")
        if result.stage in ("launch on a new thread", "backward") and BAD_POINTER[0] in result.text
    ]
    if refused:
        yield Detection("error", seen(refused), refused)


def _thread_fixes(evidence: Evidence) -> Iterator[Fix]:
    if (triton_release(evidence) or (0,)) < (3, 2):
        summary = "move to torch 2.6 or later, with its Triton"
        if release(evidence.version("torch")) >= (2, 6):
            summary = "install the Triton that goes with this torch"
        yield from package_fixes(evidence, summary, (3, 2))
    yield Fix(
        "run this once at start-up, on each rank's own device",
        code=FIRST_BACKWARD,
        remedy=Remedy(code={"startup": FIRST_BACKWARD}, cures=("autograd",)),
    )
    yield Fix(
        "and begin each thread of your own with a CUDA call",
        code=FIRST_CUDA_CALL,
        remedy=Remedy(code={"thread_start": FIRST_CUDA_CALL}, cures=("thread",)),
    )


def _device_switch(evidence: Evidence) -> Iterator[Detection]:
    for result in evidence.results("device-switch"):
        if "unguarded" in result.facts:
            yield Detection(
                "note",
                [result.facts["unguarded"]],
                summary="Triton launches on the current device, wherever the tensors are",
            )
        elif result.failed and result.stage.startswith("guarded") and evidence.passed("launch"):
            one_each = Fix(
                "give each process one GPU",
                command=ONE_GPU_EACH,
            )
            yield Detection(
                "error",
                ["each GPU works alone, but not after another in one process", *seen([result])],
                [result],
                summary="Triton fails after a switch of device, even with a guard",
                fixes=[one_each],
            )


def _stray_contexts(evidence: Evidence) -> Iterator[Detection]:
    strays = [r for r in failures(evidence, "contexts") if "StrayContext" in (r.error or "")]
    if strays:
        yield Detection("error", [s.replace("StrayContext: ", "") for s in seen(strays)], strays)


def _small_on_first_gpu(evidence: Evidence) -> list[GpuProcess]:
    """Several processes that each hold about one bare context there, beside a working one."""
    rows = [process for process in evidence.driver.processes if process.gpu == 0]
    small = [process for process in rows if 200 < process.memory_mib < BARE_CONTEXT_MIB]
    alike = max(
        ([p for p in small if p.memory_mib == q.memory_mib] for q in small), key=len, default=[]
    )
    return alike if 2 < len(alike) < len(rows) else []


def _working_elsewhere(evidence: Evidence) -> bool:
    rows = evidence.driver.processes
    idle = [p for p in rows if p.memory_mib < BARE_CONTEXT_MIB]
    # Its own GPU holds far more, and the other belongs to a different process.
    return any(
        any(p.pid == stray.pid and p.memory_mib > 1.5 * stray.memory_mib for p in rows)
        and any(p.gpu == stray.gpu and p.memory_mib > 1.5 * stray.memory_mib for p in rows)
        for stray in idle
    )


def _stray_fixes(evidence: Evidence) -> Iterator[Fix]:
    yield Fix(
        "let each process see only its own GPU",
        command=ONE_GPU_EACH,
        remedy=Remedy(isolate=True, cures=("contexts",)),
    )
    yield Fix(
        "choose the device before any other CUDA call or import, and give torch.load a "
        "map_location",
        code='torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))',
    )


def _cuda_at_import(evidence: Evidence) -> Iterator[Detection]:
    for result in evidence.results("contexts"):
        opened = result.facts.get("contexts_after_imports")
        started_by = result.facts.get("cuda_started_by")
        if opened:
            lines = [f"{by} opens a context on cuda:{index}" for index, by in opened.items()]
            summary = "An import opens a CUDA context, so forked workers cannot use the GPU"
            yield Detection("warning", lines, summary=summary)
        elif started_by:
            yield Detection(
                "note",
                [f"{started_by} initialises CUDA, but opens no context"],
                summary="After these imports, forked workers cannot use the GPU",
            )


CAUSES = (
    Cause(
        "autograd-thread-context",
        "Triton kernels fail inside backward()",
        why="backward() runs on its own thread, and Triton before 3.2 launches there without a "
        "CUDA context. It hits an already loaded kernel that is a thread's first CUDA call. It "
        "spares inference, and any backward that does other CUDA work first. If your programs "
        "are spared: --ignore autograd-thread-context",
        advice="move to torch 2.6 or later, or run one tiny backward on each rank's own device "
        "at start-up",
        shown="on hardware",
        signs=(
            Sign(CERTAIN, "Triton Error [CUDA]: invalid device context"),
            Sign(
                STRONG,
                "invalid device context",
                "CUDA_ERROR_INVALID_CONTEXT",
                "CUDA driver error: 201",
                beside=(
                    "backward",
                    "autograd",
                    *TRITON_FRAMES,
                    "_inductor",
                    "static_cuda_launcher",
                ),
            ),
            Sign(POSSIBLE, "invalid device context", "CUDA_ERROR_INVALID_CONTEXT"),
        ),
        detect=_pointers_refused,
        fixes=_thread_fixes,
        decided_by="tritondoctor probe thread autograd",
    ),
    Cause(
        "wrong-current-device",
        "A kernel was launched on one GPU with tensors from another",
        why="Triton launches on the thread's current device, and .to('cuda:1') does not change "
        "that. No release fixes it. With peer access the launch can even succeed, slowly or "
        "with wrong values.",
        advice="guard each launch with the device of its tensors",
        shown="simulated",
        signs=(
            Sign(STRONG, "Triton Error [CUDA]: context is destroyed", live=False),
            Sign(LIKELY, "context is destroyed", beside=TRITON_FRAMES, live=False),
            Sign(LIKELY, "Triton Error [CUDA]: invalid resource handle", live=False),
            Sign(LIKELY + 1, *BAD_POINTER, beside=SHARDED, live=False),
            Sign(POSSIBLE + 1, *BAD_POINTER, when=lambda e: gpu_count(e) > 1, live=False),
            Sign(REMOTE, *BAD_POINTER, when=lambda e: gpu_count(e) != 1, live=False),
            Sign(
                POSSIBLE,
                "Triton Error [CUDA]: an illegal memory access",
                beside=NOT_FIRST_GPU,
                live=False,
            ),
        ),
        detect=_device_switch,
        fixes=lambda _: [
            Fix("guard the launch", code="with torch.cuda.device(x.device): kernel[grid](x, ...)"),
            Fix("or make that GPU current once", code="torch.cuda.set_device(device)"),
        ],
        decided_by=RUN_IT,
    ),
    Cause(
        "cpu-tensor-argument",
        "A CPU tensor was passed to a Triton kernel",
        why="A kernel can read only GPU memory. The usual sources are a model that was never "
        "moved, and weights that were offloaded.",
        advice="move the tensor to the GPU, turn offloading off, or use a path without Triton",
        shown="on hardware",
        signs=(
            Sign(LIKELY + 1, *BAD_POINTER, beside=OFFLOADED, unless=NOT_FIRST_GPU, live=False),
            Sign(LIKELY, *BAD_POINTER, when=lambda e: gpu_count(e) == 1, live=False),
            Sign(POSSIBLE, *BAD_POINTER, live=False),
            Sign(STRONG, "Cannot find backend for cpu", live=False),
        ),
        decided_by=RUN_IT,
    ),
    Cause(
        "stray-context",
        "A process holds a context on a GPU that it does not use",
        why="Each context takes about 0.5 GiB. With one from every rank, GPU 0 runs out of memory "
        "first, or is busy if it is exclusive.",
        advice="call torch.cuda.set_device before any other CUDA call, or let each process see "
        "one GPU",
        shown="simulated",
        signs=(
            Sign(STRONG + 1, PROCESS_ROW, when=_working_elsewhere, live=False),
            Sign(LIKELY, PROCESS_ROW, when=_small_on_first_gpu, live=False),
            # Neither call needs memory, except for a new context on the current device.
            Sign(
                STRONG + 1,
                "CUDA error: out of memory",
                beside=("_cuda_emptyCache", "in barrier"),
                live=False,
            ),
            Sign(
                LIKELY,
                "torch::autograd::set_device",
                beside=("PJRT_DEVICE", "torch_xla"),
                live=False,
            ),
            Sign(
                POSSIBLE,
                "to perform barrier as devices used by this process are currently unknown",
                beside=("out of memory", "busy or unavailable"),
                live=False,
            ),
        ),
        detect=_stray_contexts,
        fixes=_stray_fixes,
        decided_by=RUN_IT,
    ),
    Cause(
        "fork-after-cuda-init",
        "A forked process cannot use CUDA",
        why="CUDA does not survive fork(). Even torch.cuda.is_available() in the parent is enough "
        "to break it in the child.",
        advice="start workers with spawn, or make no CUDA call before the fork",
        shown="simulated",
        signs=(
            Sign(CERTAIN, "Cannot re-initialize CUDA in forked subprocess", live=False),
            Sign(
                LIKELY + 1,
                "0 active drivers",
                "Could not find an active GPU backend",
                beside=("compile_worker", "SubprocException", "occurred in a subprocess"),
                live=False,
            ),
            Sign(
                LIKELY,
                "CUDA error: initialization error",
                "cuda runtime error (3)",
                "cudaErrorInitializationError",
                "CUDA_ERROR_NOT_INITIALIZED",
                "CUDA driver initialization failed",
                "Triton Error [CUDA]: initialization error",
                beside=("fork*", "DataLoader worker", "multiprocessing/process.py"),
                live=False,
            ),
            Sign(POSSIBLE, "CUDA error: initialization error", live=False),
        ),
        detect=_cuda_at_import,
        fixes=lambda _: [
            Fix("start workers with spawn", code='multiprocessing.set_start_method("spawn")'),
            Fix("for vLLM", command="export VLLM_WORKER_MULTIPROC_METHOD=spawn"),
            Fix("for torch.compile's workers", command="export TORCHINDUCTOR_COMPILE_THREADS=1"),
        ],
    ),
)
