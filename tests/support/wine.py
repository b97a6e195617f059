"""Windows builds of Python, torch and triton-windows under Wine, with no network."""

import contextlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from .. import standin
from .downloads import CACHE, install
from .environment import ROOT, Result, build_torch, record_distribution

TOP = CACHE / "windows"
PYTHON, SYSTEM = TOP / "python", TOP / "prefix/drive_c/windows/system32"
TORCH, TRITON = "2.8.0", "3.4.0.post21"
TORCHS_NEEDS = ("numpy", "filelock", "fsspec", "jinja2", "networkx", "sympy", "typing-extensions")
FOR_WINDOWS = ("--python-version=3.12", "--only-binary=:all:")
VARIABLES = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": str(TOP),
    "LC_ALL": "C.UTF-8",
    "WINEPREFIX": str(TOP / "prefix"),
    "WINEDEBUG": "-all",
    # In Wine 8, Python aborts in wbemprox, NumPy in Wine's ucrtbase, and OpenMP on its affinity.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,wbemprox=;ucrtbase=n,b",
    "KMP_AFFINITY": "disabled",
}
OFFLINE = ("unshare", "-n" if os.geteuid() == 0 else "-rn")
# Debian's Wine has no preloader, so a heap placed at random can cover an address that it needs.
# About one process in 5,000 then fails to start, with WinError 1359.
FIXED_ADDRESSES = ("setarch", "--addr-no-randomize")
LAUNCHER = (*OFFLINE, *FIXED_ADDRESSES)
# Wine 8 lacks this library, which every program written in Rust loads.
RANDOM_BYTES = """
char SystemFunction036(void *, unsigned);
int ProcessPrng(void *to, unsigned size) { return SystemFunction036(to, size); }
"""
# Wine sets TEMP and PATH itself, keeps a Linux pipe open long after a program has ended, and
# passes on one byte of an exit status. So this script, inside Wine, runs each command.
RUNNER = """
import json, os, subprocess, sys
folder = sys.argv[1]
command, variables = json.load(open(folder + "/request"))
output = {name: open(f"{folder}/{name}", "w") for name in ("stdout", "stderr")}
status = subprocess.call(command, env={**os.environ, **variables}, **output)
print(status, file=open(folder + "/status", "w"))
"""
QUIET = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


def _start(*command, cwd=None):
    subprocess.run([*LAUNCHER, *command], env=VARIABLES, cwd=cwd, timeout=600, **QUIET)


def wine(*command, cwd=None, **variables):
    words = [on_drive(word) if isinstance(word, Path) else word for word in command]
    with tempfile.TemporaryDirectory() as name:
        Path(name, "request").write_text(json.dumps([words, variables]))
        _start("wine", PYTHON / "python.exe", "-c", RUNNER, on_drive(name), cwd=cwd)
        status, *said = (Path(name, f).read_text("cp1252") for f in ("status", "stdout", "stderr"))
    return subprocess.CompletedProcess(words, int(status), *said)


def wheels(name, *requirements):
    """A folder with these Windows wheels."""
    folder, draft = TOP / name, TOP / "draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        install(draft, "--python-platform=windows", *FOR_WINDOWS, *requirements)
        draft.rename(folder)
    return folder


def wheel_files():
    folder = TOP / "wheel-files"
    command = [sys.executable, "-m", "pip", "download", "-q", "--platform=win_amd64", *FOR_WINDOWS]
    subprocess.run([*command, "-d", folder, f"triton-windows=={TRITON}"], check=True)
    return folder


def triton():
    folder = wheels(f"triton-{TRITON}", "--no-deps", f"triton-windows=={TRITON}")
    # It takes any earlier error of the thread for a failure, and Wine leaves one.
    driver = folder / "triton/backends/nvidia/driver.py"
    source = driver.read_text().replace("GetLastError()", "!cuLaunchKernelExHandle")
    driver.write_text(source)
    return folder


def build_library(library, *sources):
    tinycc = triton() / "triton/runtime/tcc/tcc.exe"
    done = wine(tinycc, "-shared", "-rdynamic", *sources, "-o", library)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def running():
    """Wine's own services start once, and not for each command."""
    if absent := [name for name in ("wine", "micromamba") if not shutil.which(name)]:
        pytest.skip(f"needs {' and '.join(absent)}")
    if subprocess.run([*LAUNCHER, "true"]).returncode:
        pytest.skip("needs the right to make a network namespace and to fix addresses")
    (TOP / "prefix").mkdir(parents=True, exist_ok=True)
    try:
        _start("wineserver", "-p")
        _start("wine", "wineboot")
        if not (SYSTEM / "bcryptprimitives.dll").exists():
            _install()
        yield
    finally:
        subprocess.run(["wineserver", "-k"], env=VARIABLES)


def _install():
    shutil.rmtree(PYTHON, ignore_errors=True)
    create = ["micromamba", "create", "-yq", "-r", TOP / "mamba", "-p", PYTHON, "-c", "conda-forge"]
    variables = {**os.environ, "CONDA_OVERRIDE_WIN": "10"}
    subprocess.run([*create, "--platform", "win-64", "python=3.12"], env=variables, check=True)
    for linuxs in ("lib", "bin", "conda-meta"):
        shutil.rmtree(PYTHON / linuxs, ignore_errors=True)
    _start("wine", "winecfg", "-v", "win10")
    (TOP / "random.c").write_text(RANDOM_BYTES)
    (TOP / "random.def").write_text("LIBRARY advapi32.dll\nEXPORTS\nSystemFunction036\n")
    build_library(SYSTEM / "bcryptprimitives.dll", *(TOP / f"random.{e}" for e in ("c", "def")))


def _build_driver(folder):
    for source, name in (("libcuda.c", "nvcuda.dll"), ("libnvml.c", "nvml.dll")):
        build_library(SYSTEM / name, f"-I{on_drive(folder)}", standin.HERE / source)


class Portable:
    """A folder like ComfyUI's portable one. Its Python has a `._pth` file, and no GPU yet."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "python_embeded"
        self.site, self.python = self.home / "Lib/site-packages", "python_embeded\\python.exe"
        self.site.mkdir(parents=True)
        for program in (*PYTHON.glob("*.dll"), PYTHON / "python.exe"):
            shutil.copy(program, self.home)
        path = [on_drive(PYTHON / name) for name in ("Lib", "DLLs", "Library/bin")]
        (self.home / "python312._pth").write_text("\n".join([*path, ".", "import site"]))
        for name in ("include", "libs", "Library"):
            (self.home / name).symlink_to(PYTHON / name)
        for name in ("nvcuda.dll", "nvml.dll"):
            (SYSTEM / name).unlink(missing_ok=True)
        self.variables = {"TEMP": self.made("temp"), "USERPROFILE": self.made("home")}
        self.variables.update(TMP=self.variables["TEMP"], LOCALAPPDATA=self.made("local"))

    def made(self, name):
        (self.folder / name).mkdir()
        return on_drive(self.folder / name)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def link(self, packages):
        for entry in packages.iterdir():
            if not (self.site / entry.name).exists():
                (self.site / entry.name).symlink_to(entry)
        return self

    def with_triton(self):
        return self.link(triton())

    def with_torchs_name(self):
        """For what only reads versions, since the real one takes long to fetch and import."""
        facts = f"__version__ = '{TORCH}+cu128'\ncuda = '12.8'\nhip = None"
        self.write(self.site / "torch/version.py", facts)
        self.write(self.site / "torch/__init__.py", "from .version import __version__")
        record_distribution(self.site, "torch", f"{TORCH}+cu128")
        return self

    def with_torch(self, flavour):
        real = wheels(f"torch-{TORCH}", "--no-deps", f"torch=={TORCH}")
        build_torch(self.site, flavour, real / "torch")
        for name in ("torchgen", "functorch"):
            (self.site / name).symlink_to(real / name)
        return self.link(wheels("torchs-needs", *TORCHS_NEEDS, "setuptools", "colorama"))

    def with_gpu(self, *cards):
        standin.build_driver(self.folder / "driver", cards or [standin.Card()], _build_driver)
        return self

    def doctor(self, *arguments, before=None, **variables):
        """`before` is a line for cmd, which then starts the doctor."""
        needs = [r for r in importlib.metadata.requires("tritondoctor") if "extra" not in r]
        own = wheels(f"doctor-{len(needs)}", *needs, "colorama")
        (PYTHON / "Lib/site-packages").mkdir(exist_ok=True)
        (PYTHON / "Lib/site-packages/doctor.pth").write_text(f"{on_drive(own)}\n{on_drive(ROOT)}")
        python = on_drive(PYTHON / "python.exe")
        command = [python, "-m", "tritondoctor", *arguments]
        if before:
            self.write("line.bat", f"@{before} && {subprocess.list2cmdline(command)}")
            command = ["cmd", "/c", "line.bat"]
        return Result(wine(*command, cwd=self.folder, **{**self.variables, **variables}))
