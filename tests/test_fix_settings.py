"""`fix` on variables and caches, with the real Triton; and what it leaves to the user."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .support.owners import call, contents
from .test_broken_caches import fill_cache

BAD_ARCH = {"TRITON_OVERRIDE_ARCH": "sm_90"}
QUICK = ("fix", "--quick", "--yes", "env-var-invalid")


def seen_by_python(env, name, **variables):
    """As in a batch job: the environment is not active, and no profile has been read."""
    code = f"import os; print(os.environ.get({name!r}))"
    return subprocess.check_output([env.python, "-c", code], env=variables, text=True).strip()


def test_a_variable_and_a_cache_go_from_red_to_green_in_one_command(stack):
    fill_cache(stack)
    damaged = next(stack.home.rglob("total.json"))
    damaged.write_text("")
    assert fill_cache(stack).returncode != 0
    stack.variables.update(BAD_ARCH)

    result = stack.run("fix", "--yes")
    cured = {c for plan in result.report["plans"] for a in plan["actions"] for c in a["causes"]}
    assert (result.status, cured) == (0, {"env-var-invalid", "cache-corrupt"}), result.stderr
    assert fill_cache(stack).returncode == 0
    assert [path.read_text() for path in stack.home.rglob("*.damaged/total.json")] == [""]
    assert [path.name for path in stack.home.iterdir()] == [".triton"]

    assert stack.text("fix", "--undo").status == 0
    assert (damaged.read_text(), list(stack.home.rglob("*.damaged"))) == ("", [])
    assert seen_by_python(stack, "TRITON_OVERRIDE_ARCH", **BAD_ARCH) == "sm_90"


def test_a_value_lasts_until_the_user_chooses_another(stack):
    assert stack.text("fix", "--yes", CC="/no/such/gcc").status == 0
    compiler = seen_by_python(stack, "CC", CC="/no/such/gcc")
    assert os.path.exists(compiler)
    assert seen_by_python(stack, "CC") == compiler
    assert seen_by_python(stack, "CC", CC="clang") == "clang"
    assert seen_by_python(stack, "CC", TRITONDOCTOR_KEEP="CC") == "None"
    header = " ".join(stack.text("check", "--quick").stdout.split())
    assert "from `tritondoctor fix`, through" in header and f"CC={compiler} (for " in header


def test_each_fix_keeps_the_earlier_variables_and_is_undone_alone(stack):
    both = {"CC": "/no/such/gcc", **BAD_ARCH}
    stack.text("fix", "--yes", CC=both["CC"])
    stack.text(*QUICK, **both)
    for are_as_set in ([False, False], [False, True], [True, True]):
        assert [seen_by_python(stack, name, **both) == both[name] for name in both] == are_as_set
        stack.text("fix", "--undo")


def test_two_bad_variables_go_in_one_run_and_a_switch_stays(stack):
    bad = {**BAD_ARCH, "TRITON_CACHE_MANAGER": "missing.module:Manager"}
    variables = {**bad, "CUDA_LAUNCH_BLOCKING": "1"}
    result = stack.run("fix", "--yes", **variables)
    assert (result.status, result.report["went_back"]) == (0, None)
    assert [seen_by_python(stack, name, **variables) for name in variables] == ["None", "None", "1"]


def set_by_an_earlier_fix(env, name, value):
    env.text(*QUICK, **BAD_ARCH)
    module = env.site / "_tritondoctor_variables.py"
    entry = {name: {"value": value, "cause": "kernel-miscompiled", "replaces": [""]}}
    text = module.read_text().replace("VARIABLES = {", f"VARIABLES = {{**{entry!r}, ")
    module.write_text(text)


def test_what_it_set_itself_is_no_fault(stack):
    set_by_an_earlier_fix(stack, "DISABLE_PTXAS_OPT", "1")
    assert "Nothing to repair" in stack.text("fix", "--quick", "--yes").stdout
    assert seen_by_python(stack, "DISABLE_PTXAS_OPT") == "1"


def test_the_printed_command_works_against_a_lasting_value_that_has_gone_bad(stack):
    set_by_an_earlier_fix(stack, "TRITON_PTXAS_PATH", stack.failing_ptxas())
    result = stack.run("probe", "compile")
    stack.assert_cured(result, result.ids()[0], "probe", "compile")


def test_what_cannot_last_is_printed(stack):
    stack.write("elsewhere/triton/__init__.py", "")
    before = contents(stack)
    result = stack.text("fix", "--quick", "--yes", PYTHONPATH=str(stack.folder / "elsewhere"))
    assert "unset PYTHONPATH" in result.stdout
    assert "read before Python starts" in " ".join(result.stdout.split())
    assert contents(stack) == before


def test_the_users_code_is_left_alone(stack):
    mine = stack.write("work/triton.py", "")
    result = stack.text("fix", "--quick", "--yes")
    assert (result.status, mine.exists(), "mv -n" in result.stdout) == (1, True, True)


def test_a_system_package_is_only_printed(stack):
    for name in ("sudo", "apt-get", "dnf"):
        stack.script(f"bin/{name}", f"touch {stack.folder}/was-run")
    path = f"{stack.folder}/bin:{stack.variables['PATH']}"
    for name in ("gcc", "cc", "clang"):
        shutil.copy(stack.blind_compiler(), stack.folder / "bin" / name)
        compiler = stack.folder / "bin" / name
        compiler.write_text(compiler.read_text().replace("exec gcc", "exec /usr/bin/gcc"))
    result = stack.run("fix", "--yes", PATH=path)
    assert (result.status, result.report["plans"][0]["actions"]) == (1, [])
    assert not (stack.folder / "was-run").exists()


def test_an_externally_managed_python_is_left_alone(env):
    library = Path(os.__file__).parent
    copy = env.folder / "system/lib" / library.name
    (copy / "site-packages").mkdir(parents=True)
    for entry in (one for one in library.iterdir() if not (copy / one.name).exists()):
        (copy / entry.name).symlink_to(entry)
    env.write(copy / "EXTERNALLY-MANAGED", "")
    env.python = env.folder / "system/bin/python"
    env.python.parent.mkdir()
    shutil.copy(os.path.realpath(sys.executable), env.python)
    before = contents(env)
    result = env.text(*QUICK, TRITON_DEBUG="1")
    assert "managed by the system" in result.stdout and "unset TRITON_DEBUG" in result.stdout
    assert contents(env) == before


def test_an_unknown_cause_is_refused(env):
    result = env.text("fix", "cache-corupt")
    assert (result.status, "cache-corrupt" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("variables", "chosen_by"),
    [
        ({}, "this project's environment"),
        ({"VIRTUAL_ENV": "venv"}, "VIRTUAL_ENV"),
        ({"CONDA_PREFIX": "venv", "CONDA_DEFAULT_ENV": "mine"}, "CONDA_PREFIX"),
        ({"CONDA_PREFIX": "venv", "CONDA_DEFAULT_ENV": "base"}, "this project's environment"),
    ],
)
def test_the_projects_venv_is_found_when_nothing_else_is_active(env, variables, chosen_by):
    call(env, sys.executable, "-m", "venv", "--without-pip", env.folder / ".venv")
    call(env, "ln", "-s", env.folder / "venv", "venv")
    result = env.unpointed("check", "--quick", "--json", **variables)
    assert result.report["environment"]["python"]["chosen_by"] == chosen_by


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_does_not_run_another_users_interpreter_unasked(env):
    python = env.script(".venv/bin/python", f"touch {env.folder}/was-run")
    subprocess.run(["chown", "-R", "4321", env.folder / ".venv"], check=True)
    result = env.unpointed("pin")
    assert (result.status, f"{python} belongs to user 4321" in result.stderr) == (2, True)
    assert not (env.folder / "was-run").exists()
