"""Which probes run again when a fix is tried. An illegal access can drain a cluster's node."""

from dataclasses import replace

import pytest

from tritondoctor.commands import reruns
from tritondoctor.machine.selection import default_probes

from ..support.machines import machine, probed

ILLEGAL_ACCESS = "RuntimeError: CUDA error: an illegal memory access was encountered"


@pytest.fixture
def rerun(monkeypatch):
    """Gives the probes that were started, and the evidence afterwards."""
    started = []

    class Runner:  # The real one needs a GPU.
        def __init__(self, *_):
            pass

        def prepare_for(self, probes):
            pass

        def run(self, evidence, tasks, confirm):
            started.extend(task.probe.name for task in tasks)
            return [task.result("passed") for task in tasks]

        def close(self):
            pass

    monkeypatch.setattr(reruns, "Runner", Runner)

    def run(errors, only=()):
        evidence = probed(machine())
        results = (
            replace(r, status="failed", error=errors[r.name]) if r.name in errors else r
            for r in evidence.probes
        )
        evidence = replace(evidence, probes=tuple(results))
        again = reruns.Reruns(None, None, default_probes(evidence), (), print)
        return started, again.after((), evidence, only)

    return run


def test_only_failed_probes_run_again(rerun):
    started, after = rerun({"thread": "invalid context", "cache": "read-only"})
    assert started == ["cache", "thread"]
    assert {result.status for result in after.probes} == {"passed"}


def test_a_fix_that_names_its_probes_runs_only_those(rerun):
    started, after = rerun({"thread": "invalid context", "cache": "read-only"}, only=["thread"])
    assert (started, after.passed("cache")) == (["thread"], False)


def test_a_probe_that_made_an_illegal_access_never_runs_again(rerun):
    started, after = rerun({"launch": ILLEGAL_ACCESS, "cache": "read-only"})
    assert (started, after.passed("launch")) == (["cache"], False)
