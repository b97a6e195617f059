"""A solved set as requirements, with what changes and how to install it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..model.evidence import TRITON_DISTRIBUTION, Evidence, release
from ..model.shell import join
from ..model.software import Package
from . import table
from .candidates import Candidate
from .conflicts import conflicts
from .installers import installer_words
from .solver import Problem, solve
from .stack import architectures

INDEX = "https://download.pytorch.org/whl/"
TIED_TO_TORCH = ("flash-attn", "vllm", "torch-xla")
UV_STRATEGY = ("--index-strategy", "unsafe-best-match")


@dataclass(frozen=True)
class Pin:
    solved_for: str
    requirements: tuple[str, ...]
    index_url: str | None
    assumptions: tuple[str, ...]
    changes: tuple[str, ...]
    reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    remove_first: tuple[str, ...]  # An installer takes `2.6.0+cpu` to satisfy `==2.6.0`.
    needs_driver: str | None
    table_date: str
    verification: str = (
        "solved from the table only; `tritondoctor pin --verify` installs and tests it"
    )
    verified: bool | None = None

    def install_words(self, python: str | None, what: Sequence[str], uv: bool) -> list[str]:
        strategy = UV_STRATEGY if uv and self.index_url else ()
        return installer_words(python, uv, "install", [*strategy, *what])

    def install_command(self, evidence: Evidence, what: Sequence[str], uv: bool) -> str:
        python = evidence.python.path
        steps = [self.install_words(python, what, uv)]
        if self.remove_first:
            steps.insert(0, installer_words(python, uv, "uninstall", self.remove_first))
        return " && ".join(join(step, evidence.python.system) for step in steps)

    def file_commands(self, evidence: Evidence, path: str | None) -> dict[str, str]:
        what = ["-r", path or "requirements.txt"]
        return {tool: self.install_command(evidence, what, tool == "uv") for tool in ("pip", "uv")}

    @property
    def arguments(self) -> list[str]:
        index = ["--extra-index-url", self.index_url] if self.index_url else []
        return [*self.requirements, *index]


def _requirement(package: Package) -> str:
    if package.name == "triton-windows":  # Its versions end in a `.postN` that the table lacks.
        major, minor = release(package.version)
        return f"{package.name}>={major}.{minor},<{major}.{minor + 1}"
    return f"{package.name}=={package.version}"


def _is_same(wanted: Package, solution: Candidate, installed: Evidence) -> bool:
    have = installed.package(wanted.name)
    if have is None or have.name != wanted.name:
        return False
    if wanted.name == "triton-windows":
        return table.series(have.version) == wanted.version
    if have.version.partition("+")[0] != wanted.version.partition("+")[0]:
        return False
    if wanted.name == "torch":
        return installed.module("torch").cuda == solution.build.cuda
    local = have.version.partition("+")[2]
    if wanted.name == "triton":
        return not local
    own = table.variant_name(solution.build.cuda)
    return local == own or (not local and "+" not in wanted.version)


def make_pin(problem: Problem) -> Pin:
    solution, installed, machine = solve(problem), problem.installed, problem.machine
    requirements = [_requirement(package) for package in solution.packages]
    changes, remove = [], []
    for wanted in solution.packages:
        have = installed.package(wanted.name)
        if _is_same(wanted, solution, installed):
            continue
        old = installed.version(wanted.name) if have else None
        changes.append(
            f"{wanted.name} {old} -> {wanted.version}"
            if old
            else f"add {wanted.name} {wanted.version}"
        )
        if have and table.admits(f"=={wanted.version}", have.version):
            remove.append(have.name)
    tritons = {p.name for p in installed.packages if TRITON_DISTRIBUTION.fullmatch(p.name)}
    if tritons - {package.name for package in solution.packages}:
        remove += sorted(tritons)  # They share one folder, so all have to go.
    for package in solution.packages:
        name = "triton" if package.name == "triton-windows" else package.name
        for extra in table.undeclared(name, package.version, machine.system):
            requirements.append(extra)
            if extra == "numpy<2" and release(installed.version("numpy")) >= (2,):
                changes.append(f"numpy {installed.version('numpy')} -> below 2")

    warnings = [risk.text for risk in solution.risks]
    if not solution.build.archs:
        warnings.append(f"which GPUs torch {solution.build.version} has code for is not known")
    if not _is_same(solution.packages[0], solution, installed):
        tied = [name for name in TIED_TO_TORCH if installed.package(name)]
        warnings += [
            f"{name} is built for one torch and is not in the table; reinstall it" for name in tied
        ]
    old_gpus = [label for arch, label in architectures(machine.as_evidence()).items() if arch < 70]
    warnings += [
        f"torch.compile refuses {label}, and Triton does not support it" for label in old_gpus
    ]
    index = INDEX + table.variant_name(solution.build.cuda) if solution.needs_index else None
    return Pin(
        solved_for=machine.describe(),
        requirements=tuple(requirements),
        index_url=index,
        assumptions=machine.assumptions,
        changes=tuple(changes),
        reasons=tuple(_reasons(problem, solution)) if changes else (),
        warnings=tuple(warnings),
        remove_first=tuple(dict.fromkeys(remove)),
        needs_driver=_driver_needed(problem, solution),
        table_date=table.as_of(),
    )


def _driver_needed(problem: Problem, solution: Candidate) -> str | None:
    versions = [solution.build.cuda]
    for package in solution.packages:
        known = table.find("triton", package.version) if package.name == "triton" else None
        versions += [
            known.assembler(gpu.arch or 0).version for gpu in problem.machine.gpus if known
        ]
    machine = problem.machine
    floor = table.driver_floor(max(release(v)[0] for v in versions), machine.system == "win32")
    return max(floor, machine.gpu_driver_floor, key=release)


def _reasons(problem: Problem, solution: Candidate) -> list[str]:
    installed, wishes = problem.installed, problem.wishes
    if wishes.torch or wishes.latest:
        reasons = ["--torch asks for it" if wishes.torch else "it is the newest set that works"]
    elif not installed.version("torch"):
        reasons = ["no torch is installed, so this is the newest set that works"]
    elif installed.torch_is_cpu_only:
        reasons = [f"torch {installed.version('torch')} is a CPU build"]
    elif (kept := problem.installed_build()) and kept != solution.build:
        judged = problem.judge(kept)
        reasons = [*judged.blockers, *(risk.text for risk in judged.risks)]
    else:
        reasons = [c.text for c in conflicts(installed) if c.package]
    default = problem.judge(next(problem.builds()))
    if not reasons or (not solution.build.on_pypi and default.build.on_pypi):
        reasons += default.blockers
    return list(dict.fromkeys(reasons)) or [f"these go with torch {solution.build.version}"]
