import functools
import gc
import os
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

from .standin.index import Index
from .support.environment import ROOT, Environment, build_torch, in_front

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

gc.set_threshold(200_000)  # As in the doctor, since many tests call it in this process.

# A shell's background job ignores SIGINT, and so would every doctor that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run matrices and large installs")
    parser.addoption("--windows", action="store_true", help="also run the tests under Wine")


def _has_gpu():
    listing = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", "-L"], capture_output=True
    )
    return bool(listing) and b"GPU 0" in listing.stdout


def pytest_collection_modifyitems(config, items):
    skips = {} if _has_gpu() else {"gpu": "needs a real NVIDIA GPU"}
    for lane in ("slow", "windows"):
        if not config.getoption(f"--{lane}"):
            skips[lane] = f"runs only with --{lane}"
    for item in items:
        for marker, reason in skips.items():
            if item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(scope="session")
def torches(tmp_path_factory):
    return functools.cache(lambda flavour: build_torch(tmp_path_factory.mktemp(flavour), flavour))


@pytest.fixture
def env(tmp_path, torches):
    """An empty virtual environment."""
    return Environment(tmp_path, torches)


@pytest.fixture
def stack(env):
    """A CPU torch with its Triton, and no GPU."""
    return env.with_torch().with_package("triton", "3.7.1")


@pytest.fixture
def real(tmp_path):
    """This Python's own torch and Triton, with an empty home and temp folder."""
    env = Environment(tmp_path, None)
    env.python = sys.executable
    env.variables = {**os.environ, "HOME": str(env.home), "TMPDIR": str(env.temp)}
    env.variables.update(in_front(env, "PYTHONPATH", ROOT))
    env.variables.pop("TRITON_CACHE_DIR", None)
    return env


@pytest.fixture
def online(env):
    """An empty virtual environment that can reach the package indexes and their caches."""
    env.variables = {**os.environ, **env.variables, "HOME": os.environ["HOME"]}
    env.variables["TRITON_CACHE_DIR"] = str(env.temp / "cache")
    return env


@pytest.fixture
def index():
    with Index() as served:
        yield served
