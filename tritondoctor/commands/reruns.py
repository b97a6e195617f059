"""Runs the probes again as if some steps had been carried out. The environment stays as it is."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Callable

from ..diagnose.library_failures import judged
from ..machine.facts import gather
from ..machine.plan import Task, obstacle, plan
from ..machine.runner import Runner
from ..model.errors import InputError
from ..model.evidence import Culprit, Evidence
from ..model.probes import COMPILE_SETTING, Probe, ProbeResult
from ..model.steps import SetVariable, Step
from ..process.capacity import Capacity
from ..process.session import Session

# Known to reach Triton, the compiler or CUDA's start-up, and with no rule of their own.
_LIKELY = re.compile(
    r"(TRITON_(?!CACHE_DIR|HOME|PTXAS.*PATH|LIBCUDA_PATH)|DISABLE_(MMA|PTXAS|LLVM|FAST)|MLIR_|LLVM_"
    r"|PYTORCH_.*ALLOC|CUDA_(FORCE|MODULE|MPS|DISABLE)|TORCH_LOGS).*"
    r"|PTXAS_OPTIONS|CPATH|C_INCLUDE_PATH|GCC_EXEC_PREFIX|COMPILER_PATH|LD_PRELOAD"
)
# Without these nothing starts, or the probe would reach GPUs that are not ours.
_KEPT = re.compile(
    r".*_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|PATH|HOME|SYSTEMROOT|WINDIR|COMSPEC", re.I
)
_FOLDER_LISTS = ("LD_LIBRARY_PATH", "PYTHONPATH")


@dataclass(frozen=True)
class Reruns:
    session: Session
    capacity: Capacity
    probes: Sequence[Probe]
    devices: Sequence[int]
    announce: Callable[[str], None]

    def after(self, steps: Sequence[Step], before: Evidence, only: Collection[str]) -> Evidence:
        """Probes that had passed are not run again, nor, if any are named, the others."""
        known = {r.key: r for r in sorted(before.probes, key=lambda r: r.failed)}
        done = {key for key, r in known.items() if r.is_settled or r.made_bad_access}
        probes = [probe for probe in self.probes if not only or probe.name in only]

        def pending(evidence: Evidence) -> list[Task]:
            return [task for task in plan(evidence, probes) if task.key not in done]

        runner = Runner(self.session, self.capacity, steps)
        try:
            runner.prepare_for(task.probe for task in pending(before) if not obstacle(task, before))
            after = before
            if any(isinstance(step, SetVariable) for step in steps):
                after = gather(self.session, runner.variables, self.devices, before.requested_archs)
                after = replace(after, chosen_libraries=before.chosen_libraries)
            results = runner.run(after, pending(after), confirm=lambda _: False)
            known.update((result.key, judged(result, after)) for result in results)
            tasks = plan(after, self.probes)
            return replace(after, probes=tuple(known[t.key] for t in tasks if t.key in known))
        except InputError:
            return before  # The change stops Python from starting, or hides the chosen device.
        finally:
            runner.close()

    def culprits(
        self, failure: ProbeResult, evidence: Evidence, applied: Sequence[Step], wide: bool
    ) -> list[Culprit]:
        """The variables without which this probe passes."""
        task = next(task for task in plan(evidence, self.probes) if task.key == failure.key)

        def runner(steps: Sequence[Step]) -> Runner:
            return Runner(self.session, self.capacity, [*applied, *steps], fork=False)

        def passes(steps: Sequence[Step]) -> bool:
            self.announce(f"{failure.name} without some variables")
            return runner(steps).run(evidence, [task])[0].status == "passed"

        return find_culprits(failure, evidence, runner(()).variables, passes, wide)


def _suspects(
    result: ProbeResult, evidence: Evidence, variables: Mapping[str, str], wide: bool
) -> Iterator[list[Culprit]]:
    """Groups of variables to leave out, the likeliest group first."""
    names = [n for n in sorted(variables) if not _KEPT.fullmatch(n) and n not in _FOLDER_LISTS]
    likely = [name for name in names if _LIKELY.fullmatch(name) or COMPILE_SETTING.fullmatch(name)]
    named = [name for name in likely if name in result.text]
    for group in (named, likely, names if wide else []):
        yield [Culprit(name, result.name) for name in group]
    needed = [evidence.cuda.library, *(evidence.module(n).origin for n in ("torch", "triton"))]
    for name in _FOLDER_LISTS if wide else ():
        folders = dict.fromkeys(variables[name].split(os.pathsep)) if name in variables else ()
        yield [
            Culprit(name, result.name, folder)
            for folder in folders
            if not any(
                (path or "").startswith(os.path.realpath(folder) + os.sep) for path in needed
            )
        ]


def without(culprits: Sequence[Culprit], variables: Mapping[str, str]) -> list[Step]:
    changes: dict[str, str | None] = {}
    for name in {culprit.name for culprit in culprits}:
        gone = {culprit.entry for culprit in culprits if culprit.name == name}
        rest = (
            [] if None in gone else [e for e in variables[name].split(os.pathsep) if e not in gone]
        )
        changes[name] = os.pathsep.join(rest) or None
    return [SetVariable(name, value) for name, value in changes.items()]


def find_culprits(
    result: ProbeResult,
    evidence: Evidence,
    variables: Mapping[str, str],
    passes: Callable[[Sequence[Step]], bool],
    wide: bool,
) -> list[Culprit]:
    """A smallest set of suspects without which the probe passes; none if there is no such set."""

    def cures(removed: Sequence[Culprit]) -> bool:
        return passes(without(removed, variables))

    def smallest(suspects: list[Culprit], removed: list[Culprit]) -> list[Culprit]:
        if len(suspects) == 1:
            return suspects
        left, right = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        for half in (left, right):
            if cures(removed + half):
                return smallest(half, removed)
        needed = smallest(left, removed + right)
        return needed + smallest(right, removed + needed)

    tried: list[list[Culprit]] = [[]]
    for suspects in _suspects(result, evidence, variables, wide):
        if suspects not in tried and cures(suspects):
            # A probe that also passes with nothing removed is flaky, and no variable is to blame.
            return [] if cures([]) else smallest(suspects, [])
        tried.append(suspects)
    return []
