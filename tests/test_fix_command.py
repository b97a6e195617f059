"""`fix -- COMMAND` through real uv and real programs, on tiny packages from a local index."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tritondoctor.packages.managers.pip import with_pips_index

from .support.environment import DOCTOR, OWN_PACKAGES, doctor
from .support.owners import OWNERS, RIGHT, UV, WRONG, contents, install, triton_in
from .support.releases import publish
from .test_cross_check import PROGRAM, WRONG_AT_4_WARPS

NEW_NAME = "from engine import Cache\n"


def fix(env, program, *options, command=("python", "train.py"), **variables):
    env.write("work/train.py", "open('runs', 'a').write('.')\n" + program)
    arguments = ("fix", "--json", "--python", env.python, *options, "--", *command)
    return doctor(*arguments, variables={**env.variables, **variables}, cwd=env.work)


def runs(env):
    return len((env.work / "runs").read_text())


def installed(env):
    return {path: held for path, held in contents(env).items() if "/venv/" in path}


def cure_of(result):
    return [step.get("packages") or step for step in result.report["cure"]["steps"]]


@pytest.fixture
def drifted(env, index):
    """`adapter` wants a name that came in engine 1.3, and engine 2 is broken in another way."""
    releases = {
        f"1.{minor}.{patch}": "Cache = 1\n" * (minor >= 3)
        for minor in range(12)
        for patch in (0, 1)
    }
    publish(index, "engine", {**releases, "2.0.0": "raise RuntimeError('rewritten')"})
    publish(index, "adapter", {"1.0": NEW_NAME}, ["engine"])
    install(env, index, "adapter", "engine==1.0.0")
    env.variables["PYTHONDONTWRITEBYTECODE"] = "1"
    return env


def test_the_nearest_release_is_found_applied_and_undone(drifted):
    before = installed(drifted)
    result = fix(drifted, "import adapter", "--yes")
    assert (result.status, cure_of(result)) == (0, [["engine==1.3.0"]])
    assert runs(drifted) == result.report["runs"] <= 8
    assert [one["result"] for one in result.report["trials"][-2:]] == ["passes"] * 2
    assert next(drifted.site.glob("engine-*")).name == "engine-1.3.0.dist-info"
    assert not list(drifted.home.glob(".cache/tritondoctor/trials-*"))
    assert drifted.text("fix", "--undo").status == 0
    assert installed(drifted) == before


@pytest.mark.parametrize("owner", ["uv-project", "micromamba"])
def test_the_cure_goes_through_the_owner_of_the_python_that_ran(env, index, owner):
    """The doctor is not told of that Python, and the only uv is the doctor's own."""
    OWNERS[owner](env, index)
    program = f"import triton; assert triton.__version__ != {WRONG!r}"
    python = ("uv", "run", "python") if owner == "uv-project" else (env.python,)
    variables = {**env.variables, "PATH": f"{os.path.dirname(UV)}:{env.variables['PATH']}"}
    result = doctor("fix", "--yes", "--", *python, "-c", program, variables=variables, cwd=env.work)
    assert (result.status, triton_in(env)) == (0, RIGHT), result.stdout
    assert (env.text("fix", "--undo").status, triton_in(env)) == (0, WRONG)


def test_nothing_runs_without_consent(drifted):
    result = fix(drifted, "import adapter")
    assert (result.status, "pass --yes" in result.stderr) == (2, True)
    assert not (drifted.work / "runs").exists()


CHILD = """
import importlib.metadata as m, importlib.util, lib
assert [d.version for d in m.distributions() if d.name == "lib"] == ["2.0"]
assert not importlib.util.find_spec("old_helper") and lib.works
"""


def test_children_see_only_the_release_on_trial_and_the_environment_stays(env, index):
    index.add("lib", "1.0", files={"lib/__init__.py": "works = 0", "old_helper.py": ""})
    publish(index, "lib", {"2.0": "works = 1"})
    install(env, index, "lib==1.0")
    before = installed(env)
    program = (
        f"import lib, subprocess, sys\nsubprocess.check_call([sys.executable, '-c', {CHILD!r}])"
    )
    result = fix(env, program, "--yes", "--dry-run", PYTHONDONTWRITEBYTECODE="1")
    assert (result.status, cure_of(result)) == (1, [["lib==2.0"]])
    assert installed(env) == before


def test_a_later_failure_gets_a_second_change_within_the_requirements(env, index):
    bug = "raise ValueError('{}')"
    publish(index, "first", {"1.0": bug.format("first"), "1.1": "", "1.2": ""})
    publish(index, "second", {"1.0": "", "1.1": "", "1.2": bug.format("second"), "2.0": ""})
    publish(index, "holder", {"1.0": ""}, ["second<2"])
    install(env, index, "first==1.0", "second==1.2", "holder")
    result = fix(env, "import first\nimport second", "--yes")
    assert (result.status, cure_of(result)) == (0, [["first==1.1", "second==1.1"]])


def test_torch_moves_only_when_allowed_and_takes_its_companions(env, index):
    for version, code in {"2.0": "raise ValueError('bug')", "2.1": ""}.items():
        as_on_pypi = f"__version__ = '{version}+cu130'"
        index.add(
            "torch", version, files={"torch/__init__.py": code, "torch/version.py": as_on_pypi}
        )
        publish(index, "companion", {version: ""}, [f"torch=={version}"])
    install(env, index, "companion==2.0")
    kept = fix(env, "import torch", "--yes")
    assert (kept.status, runs(env)) == (1, 1)
    assert "--allow-torch" in kept.report["not_tried"]["other releases of torch"]
    moved = fix(env, "import torch", "--yes", "--allow-torch")
    assert (moved.status, cure_of(moved)) == (0, [["torch==2.1", "companion==2.1"]])
    assert not moved.report["cure"]["steps"][0].get("index_url")


@pytest.mark.parametrize(
    ("program", "most"), [("import engine\nprint(typo)", 1), ("import engine\nassert 1 > 2", 3)]
)
def test_a_bug_of_the_users_own_takes_few_runs(drifted, program, most):
    result = fix(drifted, program, "--yes")
    assert (result.status, result.report["cure"]) == (1, None)
    assert runs(drifted) <= most and "no cure" in result.stderr


@pytest.mark.parametrize("fails", ["count == 1", "count % 2"])
def test_a_flaky_program_gets_no_cure(env, index, fails):
    publish(index, "lib", {"1.0": "", "1.1": ""})
    install(env, index, "lib==1.0")
    result = fix(env, f"import lib\ncount = len(open('runs').read())\nassert not {fails}", "--yes")
    assert result.status == 1 and "comes and goes" in result.report["stopped"]


def test_a_plan_that_fails_once_applied_is_taken_back(env, index):
    publish(index, "lib", {"1.0": "raise ValueError", "1.1": "assert '/venv/' not in __file__"})
    install(env, index, "lib==1.0")
    result = fix(env, "import lib", "--yes")
    assert (result.status, "still failed" in result.report["went_back"]) == (1, True)
    assert next(env.site.glob("lib-*")).name == "lib-1.0.dist-info"


def test_only_a_declared_dependency_is_installed(env, index):
    publish(index, "lib", {"1.0": "import helper"}, ["helper; extra == 'all'"])
    for name in ("helper", "stranger"):
        publish(index, name, {"1.0": ""})
    install(env, index, "lib")
    assert fix(env, "import stranger", "--yes").report["trials"] == []
    assert cure_of(fix(env, "import lib", "--yes")) == [["helper==1.0"]]


def test_a_source_build_is_offered_and_not_started(env, index):
    publish(index, "lib", {"1.0": "raise ValueError"})
    install(env, index, "lib")
    sources = env.write("sources/lib-2.0.tar.gz", "not an archive").parent
    reasons = fix(env, "import lib", "--yes", UV_FIND_LINKS=str(sources)).report["not_tried"]
    assert reasons["other releases of lib"].endswith("--no-build-isolation lib")


def test_the_runs_are_bounded(drifted):
    result = fix(drifted, "import adapter", "--yes", "--max-runs", "3")
    assert (result.status, result.report["plans"]) == (1, [])
    assert runs(drifted) <= 3 and "--max-runs" in result.report["stopped"]


SERVER = """
import adapter, subprocess, sys, time
worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
open("workers", "a").write(f"{worker.pid} ")
time.sleep(600)
"""


def are_gone(env):
    states = (Path(f"/proc/{pid}/cmdline") for pid in (env.work / "workers").read_text().split())
    return not any(state.exists() and state.read_text() for state in states)


def test_a_server_passes_by_surviving_and_leaves_no_process(drifted):
    result = fix(drifted, SERVER, "--yes", "--good-after", "1", "--dry-run")
    assert cure_of(result) == [["engine==1.3.0"]] and are_gone(drifted)
    endless = fix(drifted, SERVER, "--yes", "--timeout", "0.4")
    assert "--good-after" in endless.report["stopped"] and are_gone(drifted)


def test_ctrl_c_reports_what_was_learnt(drifted):
    drifted.write("work/train.py", SERVER)
    command = [*DOCTOR, "fix", "--yes", "--json", "--", drifted.python, "train.py"]
    options = {"env": drifted.variables, "cwd": drifted.work, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None and not any(map(Path.read_text, drifted.work.glob("workers"))):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        learnt = json.loads(process.communicate()[0])
    assert (process.returncode, learnt["stopped"]) == (130, "it was interrupted")
    assert "Cache" in learnt["failure"] and are_gone(drifted)


def test_with_no_network_a_switch_is_tried_and_called_a_workaround(env, index):
    publish(index, "transformers", {"4.0": "import os\nassert os.environ.get('USE_TF') == '0'"})
    install(env, index, "transformers")
    index.stop()
    result = fix(env, "import transformers", "--yes")
    assert (result.status, result.report["is_workaround"]) == (0, True)
    assert "no network" in result.report["not_tried"]["other releases of transformers"]


def test_a_wrong_value_counts_as_a_failure_under_the_cross_check(env):
    options = ("--yes", "--cross-check")
    result = fix(env.with_gpus(), PROGRAM, *options, STANDIN_MODEL=WRONG_AT_4_WARPS)
    assert "computes wrong values" in result.report["failure"]
    assert (result.status, cure_of(result)[0]["name"]) == (0, "DISABLE_PTXAS_OPT")
    assert result.report["is_workaround"]


def test_a_stale_cache_is_moved_aside(env, index):
    code = "import os\nassert not os.path.exists(os.environ['VLLM_CACHE_ROOT'] + '/stale')"
    publish(index, "vllm", {"1.0": code})
    install(env, index, "vllm")
    cache = env.write("cache/stale", "").parent
    result = fix(env, "import vllm", "--yes", VLLM_CACHE_ROOT=str(cache))
    assert (result.status, (env.folder / "cache.damaged/stale").exists()) == (0, True)
    env.write("work/stale", "")
    project = fix(env, "import vllm", "--yes", VLLM_CACHE_ROOT=str(env.work))
    assert project.status == 1 and "more than a cache" in project.report["stopped"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (("python", "-I", "train.py"), "ignores PYTHONPATH"),
        (("sh", "-c", "python -c pass; PYTHONPATH= python train.py"), "its own search path"),
    ],
)
def test_a_trial_that_the_command_would_not_see_rules_nothing_out(drifted, command, reason):
    result = fix(drifted, "import adapter", "--yes", command=command)
    assert (result.status, result.report["trials"]) == (1, [])
    assert reason in " ".join(result.report["not_tried"].values()) and runs(drifted) <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--", "give a command"),
        ("--max-runs 3", "needs a command"),
        ("--undo -- true", "no --undo"),
        ("--good-after 0 -- true", "above 0"),
        ("--yes -- no-such-program", "command not found"),
    ],
)
def test_bad_input(arguments, message):
    result = doctor("fix", *arguments.split())
    assert (result.status, message in result.stderr) == (2, True)


def test_run_and_explain_end_with_this_command(drifted):
    drifted.write("work/my train.py", "import adapter")
    options = {"variables": drifted.variables, "cwd": drifted.work}
    ran = doctor("run", "--", drifted.python, "my train.py", **options)
    assert f"tritondoctor fix -- {drifted.python} 'my train.py'" in ran.stderr
    explained = doctor("explain", "-", "--json", stdin=ran.stderr.partition("  next")[0])
    assert (
        explained.report["next_step"] == f"tritondoctor fix -- python '{drifted.work}/my train.py'"
    )


INTERPRETED = """
import torch, triton, triton.language as tl

@triton.jit
def count(out, n):
    for _ in range(n):
        tl.store(out, tl.load(out) + 1)

count[(1,)](torch.zeros(1), 3)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("packages", "program", "variables", "moved"),
    [
        (("peft==0.17.1", "transformers==4.40.0"), "import peft", {}, "transformers==4.44.0"),
        (("fla-core==0.5.2", "triton==3.9.0"), "import fla.ops", {}, "fla-core=="),
        (("triton==3.6.0", "numpy==2.4.*"), INTERPRETED, {"TRITON_INTERPRET": "1"}, "triton=="),
    ],
    ids=["peft", "fla", "interpreter"],
)
def test_real_releases(online, packages, program, variables, moved):
    for entry in OWN_PACKAGES.glob("*torch*"):  # uv takes no link for installed metadata.
        place = shutil.copytree if entry.suffix == ".dist-info" else os.symlink
        place(entry, online.site / entry.name)
    command = [UV, "pip", "install", "--python", online.python, *packages, "torch", "packaging"]
    subprocess.run(command, env=with_pips_index(online.variables, None), check=True)
    result = fix(online, program, "--yes", **variables)
    assert result.status == 0 and cure_of(result)[0][0].startswith(moved)
    assert runs(online) <= 8
