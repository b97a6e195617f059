"""The commands printed for Poetry, PDM and pixi, run by those tools on stand-in releases."""

import os
import shutil
import subprocess
import sys

import pytest

from .support.owners import MISMATCH, PROJECT, RIGHT, WRONG, stock

pytestmark = pytest.mark.slow
POETRY = """
[tool.poetry]
package-mode = false
source = [{{name = "here", url = "{index}"}}]
"""
PDM = """
[tool.pdm]
distribution = false
source = [{{name = "pypi", url = "{index}"}}]
"""
PIXI = """
[tool.pixi.workspace]
channels = ["conda-forge"]
platforms = ["linux-64"]
conda-pypi-map = {{conda-forge = "names.json"}}  # or pixi would download one
pypi-options = {{index-url = "{index}"}}
[tool.pixi.dependencies]
python = "3.11.*"
[tool.pixi.environments]
gpu = []
"""
TOOLS = {
    "poetry": (POETRY, ".venv"),
    "pdm": (PDM, ".venv"),
    "pixi": (PIXI, ".pixi/envs/default"),
}
SHOW = "-c 'import triton; print(triton.__version__)'"


def shell(env, command, folder):
    done = subprocess.run(
        command, shell=True, env=env.variables, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def installed_by(tool, env, index, project=PROJECT, pixi_environment=None):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    stock(index, env)
    settings, prefix = TOOLS[tool]
    env.write("work/pyproject.toml", project + settings.format(index=f"{index.url}/simple"))
    env.write("work/names.json", "{}")
    folders = (os.path.dirname(shutil.which(tool)), os.path.dirname(sys._base_executable))
    env.variables["PATH"] = os.pathsep.join((*folders, env.variables["PATH"]))
    env.variables.update(POETRY_VIRTUALENVS_IN_PROJECT="1", PDM_CHECK_UPDATE="0")
    env.variables.update({k: v for k, v in os.environ.items() if k.startswith("SSL_")})
    if pixi_environment:
        prefix = f".pixi/envs/{pixi_environment}"
    choice = f"-e {pixi_environment}" if pixi_environment else ""
    shell(env, f"{tool} install {choice}", env.work)
    env.python = env.work / prefix / "bin/python"
    env.site = next((env.work / prefix).glob("lib/python3.*/site-packages"))


def follow_advice(env, cause):
    """From another folder, as the command may be pasted anywhere."""
    command = env.run("check", "--quick").finding(cause)["fixes"][0]["command"]
    shell(env, command, env.home)
    assert cause not in env.run("check", "--quick").ids("error", "warning")


@pytest.mark.parametrize("tool", TOOLS)
def test_the_printed_command_repairs_the_project_for_good(env, index, tool):
    installed_by(tool, env, index)
    follow_advice(env, MISMATCH)
    shell(env, f"{tool} install", env.work)
    assert shell(env, f"{tool} run python {SHOW}", env.work) == RIGHT


@pytest.mark.parametrize("tool", TOOLS)
def test_lost_files_come_back_and_the_project_stays_as_it_is(env, index, tool):
    installed_by(tool, env, index, PROJECT.replace(WRONG, RIGHT))
    before = (env.work / "pyproject.toml").read_text()
    (env.site / "triton/__init__.py").unlink()
    follow_advice(env, "triton-duplicate")
    assert shell(env, f"{env.python} {SHOW}", env.work) == RIGHT
    assert (env.work / "pyproject.toml").read_text() == before


def test_pixi_reinstalls_the_environment_that_was_examined(env, index):
    installed_by("pixi", env, index, PROJECT.replace(WRONG, RIGHT), "gpu")
    (env.site / "triton/__init__.py").unlink()
    follow_advice(env, "triton-duplicate")
    assert shell(env, f"{env.python} {SHOW}", env.work) == RIGHT
