"""Gathers every fact that needs no probe."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Callable

import msgspec

from ..model.errors import InputError
from ..model.evidence import Evidence
from ..model.libraries import BY_DISTRIBUTION, LOCATED_MODULES
from ..model.machine import Cuda, Driver
from ..model.probes import ProbeResult
from ..model.software import Python
from ..probes.facts.devices import ListGpus
from ..probes.facts.survey import Installed, Survey
from ..probes.protocol import LibraryFiles
from ..process.outcome import Outcome
from ..process.session import Session
from ..process.target import CHOICES, Target, choose_target
from ..secrets import reportable_variables
from . import gpus
from .binaries import with_binaries_read
from .host import read_host

# A short --timeout is meant for probes; it should not cost the facts as well.
FACTS_TIMEOUT = 10.0
DRIVER_TIMEOUT = 60.0


def gather(
    session: Session,
    variables: Mapping[str, str],
    devices: Sequence[int] = (),
    archs: Sequence[int] = (),
    ask_cuda: bool = True,
    ask_nvml: bool = True,
    ask_torch: bool = True,
    meanwhile: Callable[[], object] = lambda: None,
) -> Evidence:
    timeout = max(FACTS_TIMEOUT, min(session.timeout, DRIVER_TIMEOUT))
    survey = session.start(_survey(), variables)
    tidy = {**variables, "CUDA_CACHE_PATH": session.scratch}  # Or cuInit makes ~/.nv.
    libcuda = session.start(ListGpus(), tidy) if ask_cuda else None
    nvml = session.supervisor.spawn(gpus.nvml_command(), variables) if ask_nvml else None
    host = read_host(variables, os.path.dirname(session.scratch))
    meanwhile()
    from ..packages.managers import owner_of  # Slow to load, so the children start first.

    evidence = _read_survey(survey.wait(timeout), session.target)
    evidence = with_binaries_read(evidence, in_full=ask_torch)
    if libcuda and evidence.accelerator != "cuda":  # Only torch knows such devices.
        libcuda.end(in_time=True)
        libcuda = session.start(ListGpus(evidence.accelerator), variables) if ask_torch else None
    driver = gpus.read_driver(nvml.wait(timeout)) if nvml else Driver()
    # Closing the driver takes the child a third as long as starting it.
    cuda = gpus.read_cuda(libcuda.wait_for_answer(timeout), driver) if libcuda else Cuda()
    return replace(
        evidence,
        python=replace(evidence.python, owner=owner_of(evidence, variables)),
        host=host,
        driver=driver,
        cuda=cuda,
        variables=reportable_variables(_as_python_sees(variables, evidence.python)),
        selected_devices=gpus.select_devices(cuda, devices),
        requested_archs=tuple(archs),
    )


def installed_facts(python: str | None, timeout: float, ask_driver: bool = True) -> Evidence:
    """What is installed and what NVML says, without starting CUDA."""
    target = choose_target(python)
    with Session(target, timeout) as session:
        return gather(session, target.variables, ask_cuda=False, ask_nvml=ask_driver)


def _survey() -> Survey:
    libraries = {
        name: LibraryFiles(
            module=one.module,
            binaries=list(one.binaries),
            is_loaded=one.is_loaded or bool(one.binaries or one.small_call),
        )
        for name, one in BY_DISTRIBUTION.items()
    }
    return Survey(list(LOCATED_MODULES), libraries)


def _as_python_sees(variables: Mapping[str, str], python: Python) -> dict[str, str]:
    lasting = {one.name: one.value for one in python.lasting_variables if one.in_force}
    return {name: value for name, value in {**variables, **lasting}.items() if value is not None}


def _read_survey(outcome: Outcome[Installed], target: Target) -> Evidence:
    result, answer = outcome.result(), outcome.answer
    if answer is None:
        raise InputError(f"{target.path} {_why_unusable(result, target)}; {CHOICES}")
    evidence = msgspec.convert(answer._asdict(), Evidence)
    python = replace(evidence.python, path=target.path, chosen_by=target.chosen_by)
    unknown = {} if result.status == "passed" else {"packages": result.error or ""}
    return replace(evidence, python=python, unknown=unknown)


def _why_unusable(result: ProbeResult, target: Target) -> str:
    if result.status == "timeout":
        return f"did not answer in {result.seconds:.0f} s"
    try:
        banner = subprocess.run(
            [target.path, "-V"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=FACTS_TIMEOUT,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        banner = ""
    words = banner.split()
    last_words = result.error if result.status == "failed" else result.output
    detail = ": ".join([result.error or "", *(last_words or "").splitlines()[-1:]])
    if len(words) < 2 or words[0] != "Python" or not words[1][0].isdigit():
        return f"is not a working Python ({detail})"
    if words[1].startswith(("2.", *(f"3.{minor}." for minor in range(8)))):
        return f"is Python {words[1]}, which is too old"
    return f"is a broken Python ({detail})"
