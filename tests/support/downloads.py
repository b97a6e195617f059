"""Real releases for the tests, installed once into a cache folder."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("TRITONDOCTOR_TEST_CACHE", Path.home() / ".cache/tritondoctor-tests"))
EVERY_TRITON = (
    *("2.0.0", "2.1.0", "2.2.0", "2.3.1", "3.0.0", "3.1.0", "3.2.0"),
    *("3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"),
)
NEWEST_TRITON = EVERY_TRITON[-1]

# These are published as source, and do not import without some of their dependencies.
FROM_SOURCE = {
    "deepspeed": ("einops", "hjson", "msgpack", "psutil", "py-cpuinfo", "pydantic", "tqdm"),
    "openai-whisper": ("more-itertools", "numba", "tiktoken", "tqdm"),
}


def install(folder, *arguments):
    """uv takes half of pip's time. It leaves no mark, so that the doctor's commands are pip's."""
    limits = Path(__file__).with_name("build-constraints.txt")
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    command += ["--no-cache", "--no-installer-metadata", "--build-constraints", limits]
    command += ["--target", folder, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if "No solution found" in done.stderr and not os.environ.get("CI"):
        pytest.skip(f"{arguments[-1]} has no wheel for this Python")
    assert done.returncode == 0, done.stderr


def _drop_debug_info(folder):
    """It is half of libtriton.so, which each process that compiles reads whole for its hash."""
    name = "triton/_C/libtriton.so"
    subprocess.run(["strip", "--strip-debug", folder / name], check=True)
    record, size = next(folder.glob("triton-*.dist-info/RECORD")), (folder / name).stat().st_size
    record.write_text(re.sub(rf"(?m)^{name},.*", f"{name},,{size}", record.read_text()))


def release(name, version):
    """The folder that holds this release, without torch or Triton beside it."""
    folder = CACHE / f"{name}-{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}-{version}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = CACHE / f"{name}-{version}.partial"
            shutil.rmtree(draft, ignore_errors=True)
            if name in FROM_SOURCE:
                install(draft, *FROM_SOURCE[name])
            wheels = () if name in FROM_SOURCE else ("--only-binary=:all:",)
            install(draft, "--no-deps", *wheels, f"{name}=={version}")
            if name == "triton":
                _drop_debug_info(draft)
            draft.rename(folder)
    return folder


def faulty_fla(folder):
    """A copy of fla-core 0.4.1 with only its 4-warp configs. Those of one kernel are miscompiled on
    Hopper, and the autotuner's timings are too noisy to choose them every time."""
    copy = shutil.copytree(release("fla-core", "0.4.1"), folder / "fla-core")
    for file in copy.glob("fla/ops/**/*.py"):
        file.write_bytes(re.sub(rb"(?m)^( +for num_warps in ).*$", rb"\1[4]", file.read_bytes()))
    return copy


def tritons(*in_ci):
    """Every minor release as a parameter. Those not named run only with --slow."""
    return [pytest.param(v, marks=() if v in in_ci else pytest.mark.slow) for v in EVERY_TRITON]
