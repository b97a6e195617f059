"""`fix` and its undo are killed before each change that they make, and nothing is lost."""

import itertools
import signal
import subprocess

import pytest

from .standin import HERE
from .support.environment import DOCTOR
from .support.owners import MISMATCH, OWNERS, RIGHT, UV, WRONG, call, contents, triton_in, with_uv

FIX = ("fix", "--quick", "--yes", MISMATCH)


def owners(in_ci):
    """`in_ci` gives owners with their strides. With --slow, each is also killed at every step."""
    rest = [owner for owner in OWNERS if in_ci.get(owner) != 1]
    return [*in_ci.items(), *(pytest.param(owner, 1, marks=pytest.mark.slow) for owner in rest)]


def is_killed(env, step, *arguments):
    log = env.write("steps.log", "")
    top = env.work if (env.work / ".venv").exists() else env.python.parent.parent
    killer = {"KILL_AT": str(step), "KILL_IN": str(top), "KILL_LOG": str(log)}
    result = env.text(*arguments, PYTHONPATH=str(HERE / "killer"), **killer)
    assert result.status in (0, -signal.SIGKILL), result.stderr
    return result.status != 0


@pytest.mark.parametrize(("owner", "stride"), owners({"uv": 1, "uv-project": 3}))
def test_a_kill_during_the_fix(env, index, owner, stride):
    OWNERS[owner](env, index)
    before, left_changes = contents(env), False
    for step in itertools.count(stride, stride):
        was_killed = is_killed(env, step, *FIX)
        left_changes |= was_killed and contents(env) != before
        undone = env.text("fix", "--undo")
        assert undone.status == 0, undone.stdout + undone.stderr
        assert contents(env) == before, (env.folder / "steps.log").read_text()
        if not was_killed:
            break
    assert left_changes


@pytest.mark.parametrize(("owner", "stride"), owners({"uv-project": 3}))
def test_a_kill_during_the_undo(env, index, owner, stride):
    OWNERS[owner](env, index)
    before = contents(env)
    for step in itertools.count(stride, stride * 2 - 1):
        env.text(*FIX)
        was_killed = is_killed(env, step, "fix", "--undo")
        undone = env.text("fix", "--undo")
        assert undone.status == 0, undone.stdout + undone.stderr
        assert contents(env) == before, (env.folder / "steps.log").read_text()
        if not was_killed:
            break
    assert step > stride


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_download(env, index, number):
    with_uv(env, index)
    before, records = contents(env), env.folder / "venv/.tritondoctor/undo"

    def interrupt(path):
        if records.exists():
            running.send_signal(number)
            running.wait()
        return records.exists()

    index.refuses = interrupt
    variables = {**env.variables, "UV_NO_CACHE": "1"}
    running = subprocess.Popen([*DOCTOR, *FIX, "--python", env.python], env=variables)
    assert running.wait() == (-number if number == signal.SIGKILL else 128 + number)
    if number == signal.SIGKILL:
        assert "fix --undo` first" in env.text(*FIX).stderr
        env.text("fix", "--undo")
    assert (contents(env), list(records.iterdir())) == (before, [])


def test_what_the_user_installs_after_a_kill_stays(env, index):
    with_uv(env, index)
    index.add("later", "1")
    assert is_killed(env, 8, *FIX)  # just after the install
    assert triton_in(env) == RIGHT
    call(env, UV, "pip", "install", "later")
    env.text("fix", "--undo")
    assert (triton_in(env), (env.site / "later/__init__.py").exists()) == (WRONG, True)
