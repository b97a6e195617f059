"""Decides which probes run where, and why any of them cannot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..compat.conflicts import conflicts
from ..model.arch import ASSUMED_ARCH
from ..model.evidence import Evidence, release
from ..model.machine import Device
from ..model.probes import Key, Probe, ProbeResult, Status

CUDA_ONLY = ("xformers", "flash-attn")


@dataclass(frozen=True)
class Task:
    probe: Probe
    device: Device | None = None
    arch: int | None = None
    subject: str | None = None
    devices: tuple[Device, ...] = ()  # every GPU that it opens a context on

    def result(self, status: Status, reason: str | None = None) -> ProbeResult:
        index = self.device.index if self.device else None
        return ProbeResult(
            self.probe.name, index, status, arch=self.arch, subject=self.subject, reason=reason
        )

    @property
    def key(self) -> Key:
        return self.result("skipped").key


def plan(evidence: Evidence, probes: Sequence[Probe]) -> list[Task]:
    devices = evidence.devices
    found = {device.arch for device in devices if device.arch}
    archs = sorted(found | set(evidence.requested_archs)) or [ASSUMED_ARCH]
    tasks = []
    for probe in probes:
        if probe.scope == "per architecture" and evidence.accelerator == "cuda":
            tasks += [Task(probe, arch=arch) for arch in archs]
        elif probe.scope == "per package" and any(map(evidence.has, probe.only_with)):
            tasks += [Task(probe, subject=name) for name in probe.only_with if evidence.has(name)]
        elif probe.scope == "per GPU" and devices:
            tasks += [Task(probe, device, devices=(device,)) for device in devices]
        elif probe.scope == "all GPUs":
            free = tuple(device for device in devices if not evidence.why_off_limits(device))
            tasks.append(Task(probe, devices=free))
        else:
            tasks.append(Task(probe))
    return tasks


def obstacle(task: Task, evidence: Evidence) -> ProbeResult | None:
    """The result of a task that cannot run, known before anything has."""
    probe = task.probe
    if probe.nvidia_only and evidence.accelerator != "cuda":
        return task.result("unsupported", "NVIDIA only")
    if probe.name == "c-compiler" and evidence.python.system == "win32":
        return task.result("unsupported", "left to launch on Windows")
    if probe.only_with and not any(map(evidence.has, probe.only_with)):
        return task.result("unsupported", "not installed")
    if probe.uses_gpu and not evidence.devices:
        return task.result("skipped", "no GPU")
    for name in _needs(probe, evidence):
        if not evidence.has(name):
            return task.result("skipped", f"no {name}")
    if probe.uses_gpu and evidence.torch_is_cpu_only:
        return task.result("skipped", "this torch is a CPU build")
    if task.subject in CUDA_ONLY and evidence.torch_is_cpu_only:
        return task.result("unsupported", "this torch is a CPU build")
    if task.device and (reason := evidence.why_off_limits(task.device)):
        return task.result("skipped", reason)
    if probe.name == "device-switch" and len(evidence.devices) == 1:
        return task.result("unsupported", "one GPU")
    if probe.scope == "all GPUs" and len(task.devices) < min(2, len(evidence.devices)):
        return task.result("skipped", "too few free GPUs")
    return None


def _needs(probe: Probe, evidence: Evidence) -> tuple[str, ...]:
    if probe.uses_gpu:
        return ("torch", "triton")
    if probe.name in ("compile", "c-compiler", "cache"):
        return ("triton",)
    return ("torch",) if probe.name != "import" or not evidence.has("triton") else ()


def request_for(task: Task, evidence: Evidence) -> dict[str, Any]:
    imports = [name for name in ("torch", "triton") if evidence.has(name)]
    if evidence.has("xformers"):
        imports.append("xformers.ops")
    if task.probe.name == "contexts" and evidence.has("torch_xla"):
        imports.append("torch_xla")
    package = evidence.package(task.subject or "")
    return {
        "module": "checks." + task.probe.module,
        "accelerator": evidence.accelerator,
        "imports": imports,
        "device": task.device.index if task.device else None,
        "devices": [device.index for device in task.devices],
        "arch": task.device.arch if task.device else task.arch,
        "subject": task.subject,
        "libraries": package.libraries if package else (),
        "in_doubt": package is not None
        and any(c.package == package.name for c in conflicts(evidence)),
        "triton_release": release(evidence.version("triton"))[:2],
        "link_libcuda": evidence.accelerator == "cuda" and bool(evidence.devices),
    }
