"""The list of probes, and what one run of a probe yields."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Optional

DEFAULT_TIMEOUT = 120.0
Key = tuple[str, Optional[int], Optional[int], Optional[str]]
Status = Literal["passed", "failed", "crashed", "timeout", "skipped", "unsupported"]
Scope = Literal["once", "per package", "per architecture", "per GPU", "all GPUs"]


@dataclass(frozen=True)
class Probe:
    name: str
    module: str  # in probes/checks/
    scope: Scope
    description: str
    default: bool = True
    only_with: tuple[str, ...] = ()  # left out unless one of these packages is installed
    nvidia_only: bool = False

    @property
    def uses_gpu(self) -> bool:
        return self.scope in ("per GPU", "all GPUs")


PROBES = {
    probe.name: probe
    for probe in (
        Probe("import", "imports", "once", "imports torch, Triton and, if present, xformers"),
        Probe(
            "c-compiler",
            "c_compiler",
            "once",
            "builds and loads a C extension with the compiler that Triton would choose",
        ),
        Probe(
            "cache",
            "cache",
            "once",
            "writes to and reads the real Triton, Inductor and temp folders",
        ),
        Probe(
            "extensions",
            "extension",
            "per package",
            "loads the native code of torch's companions, and converts a tensor to NumPy",
            only_with=(
                "numpy",
                "torchvision",
                "torchaudio",
                "xformers",
                "flash-attn",
                "bitsandbytes",
            ),
        ),
        Probe(
            "compile",
            "compile",
            "per architecture",
            "compiles a reduction, an if/else and an fp16 dot to a cubin; needs no GPU",
            nvidia_only=True,
        ),
        Probe("launch", "launch", "per GPU", "runs a torch and a Triton kernel and checks both"),
        Probe(
            "thread", "thread", "per GPU", "launches a loaded kernel first thing on a new thread"
        ),
        Probe("autograd", "autograd", "per GPU", "launches a loaded kernel inside backward()"),
        Probe(
            "bf16-autotune",
            "autotune",
            "per GPU",
            "autotunes a bf16 dot with one oversized config, forward and backward",
        ),
        Probe(
            "device-switch",
            "device_switch",
            "all GPUs",
            "launches on each GPU in turn with a device guard, then harmlessly without one",
        ),
        Probe(
            "contexts",
            "contexts",
            "per GPU",
            "finds which GPUs hold a context after the imports and a backward on one of them",
            nvidia_only=True,
        ),
        Probe(
            "xformers",
            "xformers_ops",
            "per GPU",
            "runs xformers' attention and fused layer norm, forward and backward",
            only_with=("xformers",),
        ),
        Probe("inductor", "inductor", "per GPU", "runs torch.compile both ways", default=False),
        Probe("fp8", "fp8", "per GPU", "runs an fp8 dot", default=False, nvidia_only=True),
        Probe("nccl", "nccl", "all GPUs", "all-reduces over the GPUs", default=False),
    )
}


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float


@dataclass(frozen=True)
class ProbeResult:
    name: str
    device: Optional[int]
    status: Status
    seconds: float = 0.0
    arch: Optional[int] = None  # only for a probe that runs once per architecture
    subject: Optional[str] = None  # only for one that runs once per package
    reason: Optional[str] = None  # why it was skipped or is unsupported
    stages: tuple[Stage, ...] = ()
    error: Optional[str] = None
    traceback: Optional[str] = None
    output: Optional[str] = None  # the tail of stdout and stderr
    exit_code: Optional[int] = None  # negative for a signal
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> Key:
        return (self.name, self.device, self.arch, self.subject)

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "crashed", "timeout")

    @property
    def stage(self) -> str:
        """The stage that it had reached."""
        return self.stages[-1].name if self.stages else "start"

    @property
    def place(self) -> str:
        if self.device is not None:
            return f"cuda:{self.device}"
        return f"sm_{self.arch}" if self.arch else self.subject or ""

    @property
    def title(self) -> str:
        return f"{self.name} {self.place}".strip()

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.output, self.traceback, self.error)))


def describe_exit(code: Optional[int]) -> str:
    if code is None:
        return "ended without a result"
    if code >= 0:
        return f"exited with status {code}"
    try:
        return f"killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"killed by signal {-code}"
