"""Environments made by real installers, in which torch 2.13 has the wrong Triton."""

import os
import shutil
import subprocess

import pytest
import uv

from .environment import OWN_PACKAGES

UV = uv.find_uv_bin()
MISMATCH = "torch-triton-mismatch"
WRONG, RIGHT = "3.1.0", "3.7.1"
PROJECT = f"""\
[project]
name = "mine"
version = "1"
requires-python = ">=3.9"
dependencies = [
    "torch==2.13.0",  # the model needs it
    "triton=={WRONG}",
]
"""


def stock(index, env):
    env.variables.update(index.variables, PYTHONDONTWRITEBYTECODE="1")
    index.add("torch", "2.13.0")
    index.add("helper", "1.0")
    index.add("triton", WRONG)
    index.add("triton", RIGHT, ["helper"])


def call(env, *command):
    variables = {**env.variables, "VIRTUAL_ENV": str(env.python.parent.parent)}
    done = subprocess.run(command, env=variables, cwd=env.work, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def install(env, index, *requirements):
    env.variables.update(index.variables)
    call(env, UV, "pip", "install", *requirements)


def with_uv(env, index):
    """It has no pip."""
    stock(index, env)
    call(env, UV, "pip", "install", "torch==2.13.0", f"triton=={WRONG}")


def with_pip(env, index):
    stock(index, env)
    for entry in OWN_PACKAGES.glob("pip*"):
        (env.site / entry.name).symlink_to(entry)
    call(env, env.python, "-m", "pip", "install", "torch==2.13.0", f"triton=={WRONG}")


def as_uv_project(env, index, project=PROJECT):
    stock(index, env)
    env.write("work/pyproject.toml", project)
    subprocess.run(
        [UV, "sync", "-q", "-p", env.python], env=env.variables, cwd=env.work, check=True
    )
    env.python = env.work / ".venv/bin/python"
    env.site = next(env.work.glob(".venv/lib/python*/site-packages"))


def micromamba():
    return shutil.which("micromamba") or pytest.skip("needs micromamba")


def with_micromamba(env, index):
    stock(index, env)
    prefix = env.python.parent.parent
    site = env.site.relative_to(prefix)
    index.add_python_package_to_conda("pytorch", "torch", "2.13.0", site)
    for version in (WRONG, RIGHT):
        index.add_python_package_to_conda("triton", "triton", version, site)
    env.write(prefix / "conda-meta/history", "")
    env.variables.update(MAMBA_EXE=micromamba(), MAMBA_ROOT_PREFIX=str(env.home / "mamba"))
    packages = ("pytorch", f"triton={WRONG}")
    call(env, micromamba(), "install", "-y", "-p", prefix, "-c", "conda-forge", *packages)


OWNERS = {
    "pip": with_pip,
    "uv": with_uv,
    "uv-project": as_uv_project,
    "micromamba": with_micromamba,
}


def triton_in(env):
    return call(env, env.python, "-c", "import triton; print(triton.__version__)")


def contents(env):
    """Every file, link and folder of the environment and the project, but the undo records."""
    found = {}
    for top in (env.python.parent.parent, env.work):
        for folder, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name not in (".tritondoctor", "__pycache__")]
            for path in (os.path.join(folder, name) for name in (*folders, *files)):
                if os.path.islink(path) or os.path.isdir(path):
                    found[path] = os.path.realpath(path)
                elif not path.endswith(".lock") or path.endswith("uv.lock"):
                    with open(path, "rb") as file:
                        found[path] = (file.read(), os.stat(path).st_mode)
    return found
