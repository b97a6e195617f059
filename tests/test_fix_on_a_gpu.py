"""`fix` cures real programs on a real GPU. The fla fault needs Hopper and Triton 3.6."""

import os
import site
import subprocess

import pytest

from .support.downloads import faulty_fla
from .support.environment import ROOT, in_front
from .support.programs import EXAMPLES
from .test_run_on_a_gpu import worst_error

pytestmark = pytest.mark.gpu


@pytest.fixture
def own(env):
    """A virtual environment that sees this Python's packages, so that `fix` never changes those."""
    env.write(env.site / "outer.pth", "\n".join(site.getsitepackages()))
    env.variables = {**os.environ, "HOME": str(env.home), "TMPDIR": str(env.temp)}
    env.variables.update(in_front(env, "PYTHONPATH", ROOT))
    env.variables.pop("TRITON_CACHE_DIR", None)
    return env


def program(env, name="clean.py"):
    """In a new process, with the environment not active."""
    command = [env.python, "-B", EXAMPLES / name]
    return subprocess.run(command, env=env.variables, capture_output=True, text=True)


def cure(env, cause, *options):
    result = env.run("fix", "--yes", *options)
    plans = [plan for plan in result.report["plans"] if plan["applied"]]
    assert cause in [c for plan in plans for a in plan["actions"] for c in a["causes"]], (
        result.stderr
    )
    assert result.status == 0, result.stderr
    return result.report["report"]


def test_a_variable_is_cured_and_comes_back_with_undo(own):
    own.variables["TRITON_OVERRIDE_ARCH"] = "sm_90"
    assert program(own).returncode != 0
    assert cure(own, "env-var-invalid")["verdict"] == "healthy"
    assert program(own).returncode == 0
    assert own.text("fix", "--undo").status == 0
    assert program(own).returncode != 0


def test_a_damaged_cache_is_moved_aside(own):
    assert program(own).returncode == 0
    next(own.home.rglob("*.cubin")).write_bytes(b"")
    assert program(own).returncode != 0
    assert cure(own, "cache-corrupt")["verdict"] == "healthy"
    assert program(own).returncode == 0
    assert [path.read_bytes() for path in own.home.rglob("*.damaged/*.cubin")] == [b""]


def test_flas_wrong_gradients_are_cured_for_good(own):
    own.write(own.site / "fla.pth", str(faulty_fla(own.folder)))
    cure(own, "kernel-miscompiled", "--library", "fla-core")
    assert worst_error(program(own, "wrong_gradients.py").stdout) < 0.01
    again = own.run("fix", "--yes").report
    assert [action for plan in again["plans"] for action in plan["actions"]] == []
    assert again["report"]["environment"]["python"]["lasting_variables"]
