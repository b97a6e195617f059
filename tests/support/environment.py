"""Real virtual environments, made of links so that they are cheap to build and to break."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from .. import standin
from .downloads import release
from .warm_start import DEADLINE, can_start_warm, run_warm

ROOT = Path(__file__).parent.parent.parent
OWN_PACKAGES = Path(sysconfig.get_paths()["purelib"])
DOCTOR = [sys.executable, "-m", "tritondoctor"]
HIDE_OWN_TORCH = f"import sys\nif sys.prefix == {sys.prefix!r}: sys.modules['torch'] = None"
FLAVOURS = {
    "cpu": ("+cpu", None, None),
    "cuda": ("+cu130", "13.0", None),
    "rocm": ("+rocm7.1", None, "7.1"),
}
# Collecting torch's objects, during its import and at exit, is half the life of a short program.
COLLECT_SELDOM = "__import__('gc').set_threshold(200_000)"
NEVER_COLLECT_THESE = "__import__('gc').freeze()"
_LINKED = re.compile(
    r"(torchgen|functorch|numpy|setuptools|_distutils|sympy|mpmath|filelock|fsspec|jinja2|markupsafe|networkx|typing_ext|nvidia$|cuda$)",
    re.I,
)


def build_torch(folder, flavour, real=OWN_PACKAGES / "torch"):
    """A real torch with another version.py, and for a GPU flavour, the stand-in."""
    torch = folder / "torch"
    torch.mkdir(parents=True)
    for entry in real.iterdir():
        if entry.name not in ("__init__.py", "version.py", "__pycache__"):
            (torch / entry.name).symlink_to(entry)
    local, cuda, hip = FLAVOURS[flavour]
    facts = (real / "version.py").read_text()
    version = re.search(r"__version__ = '([\d.]+)", facts)[1] + local
    for name, value in {"__version__": version, "cuda": cuda, "hip": hip}.items():
        facts = re.sub(rf"(?m)^({name}\b[^=]*= ).*", rf"\g<1>{value!r}", facts)
    (torch / "version.py").write_text(facts)
    start = (
        (real / "__init__.py")
        .read_text()
        .replace("import os\n", f"import os; {COLLECT_SELDOM}\n", 1)
    )
    patch = "" if flavour == "cpu" else "import torch.standin"
    (torch / "__init__.py").write_text("\n".join([start, patch, NEVER_COLLECT_THESE]))
    shutil.copy(standin.HERE / "cuda_torch.py", torch / "standin.py")
    record_distribution(folder, "torch", version)
    return folder


def record_distribution(site, name, version, requires=(), files=()):
    record = site / f"{name.replace('-', '_')}-{version}.dist-info"
    record.mkdir(parents=True)
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    (record / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
    )
    (record / "RECORD").write_text("".join(f"{f},,{(site / f).stat().st_size}\n" for f in files))
    return record


class Result:
    def __init__(self, done):
        self.status, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        assert "Traceback" not in self.stderr or "run" in done.args, self.stderr
        assert not re.search(r"the rule for \S+ raised", self.stdout), self.stdout
        print(self.stdout, self.stderr)  # pytest shows it if the test fails

    @property
    def report(self):
        assert self.stdout.startswith("{"), self.stderr
        return json.loads(self.stdout)

    def ids(self, *severities):
        return [
            f["id"] for f in self.report["findings"] if f["severity"] in (severities or ["error"])
        ]

    @property
    def findings(self):
        """Without the notes on published faults, which nearly every torch has."""
        quiet = ("known-fault", "note")
        return [f for f in self.report["findings"] if (f["id"], f["severity"]) != quiet]

    def finding(self, cause):
        found = [finding for finding in self.report["findings"] if finding["id"] == cause]
        assert found, json.dumps(self.report["findings"], indent=1)
        return found[0]

    def statuses(self, name):
        return [probe["status"] for probe in self.report["probes"] if probe["name"] == name]


def doctor(*arguments, variables=None, stdin=None, cwd=ROOT, prefix=()):
    arguments, variables = list(map(str, arguments)), os.environ if variables is None else variables
    if not prefix and can_start_warm(variables, cwd):
        return Result(run_warm(arguments, variables, stdin, cwd))
    command = [*prefix, *DOCTOR, *arguments]
    options = {"capture_output": True, "text": True, "timeout": DEADLINE}
    return Result(subprocess.run(command, env=variables, input=stdin, cwd=cwd, **options))


def in_front(env, variable, folder):
    return {variable: os.pathsep.join(filter(None, (str(folder), env.variables.get(variable))))}


class Environment:
    def __init__(self, folder, torches):
        self.folder, self._torches = folder, torches
        venv.create(folder / "venv", symlinks=True)
        self.python = folder / "venv/bin/python"
        self.site = next(folder.glob("venv/lib/python*/site-packages"))
        self.home, self.temp, self.work = (folder / name for name in ("home", "temp", "work"))
        for path in (self.home, self.temp, self.work):
            path.mkdir()
        self.variables = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.temp),
            "LANG": "C.UTF-8",
            **{k: v for k, v in os.environ.items() if k.startswith("OPENBLAS")},
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's other threads spin while torch is imported.
        }

    def _link(self, entries):
        for entry in entries:
            if entry.name != "bin" and not (self.site / entry.name).exists():
                (self.site / entry.name).symlink_to(entry)
        return self

    def with_torch(self, flavour="cpu"):
        self._link(self._torches(flavour).iterdir())
        return self._link(e for e in OWN_PACKAGES.iterdir() if _LINKED.match(e.name))

    def with_package(self, name, version):
        return self._link(release(name, version).iterdir())

    def with_own_copy(self, name, version):
        """A tree of links to files, so that single files can be removed or replaced."""
        source = release(name, version)
        shutil.copytree(
            source,
            self.site,
            copy_function=os.symlink,
            dirs_exist_ok=True,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        return self

    def with_driver(self, *cards, name="driver", **faults):
        self.driver = standin.build_driver(self.folder / name, cards or [standin.Card()], **faults)
        self.variables["LD_LIBRARY_PATH"] = str(self.driver)
        return self

    def with_gpus(self, *cards, triton="3.7.1", **faults):
        self.with_torch("cuda").with_package("triton", triton).with_driver(*cards, **faults)
        # Triton builds its helpers with -O3, which takes three times as long.
        self.script("bin/gcc", f'exec {shutil.which("gcc")} "$@" -O0')
        self.variables.update(in_front(self, "PATH", self.folder / "bin"))
        if triton < "2.2":  # These find libcuda only through the linker and ldconfig.
            listing = f"libcuda.so (libc6,x86-64) => {self.driver}/libcuda.so"
            self.script("bin/ldconfig", f"echo '{listing}'")
            self.variables["LIBRARY_PATH"] = str(self.driver)
        return self

    def write(self, path, text):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # Never write through a link, into the shared copy.
        path.write_text(text)
        return path

    def at_start_up(self, code):
        """As a sitecustomize, in front of the one that Debian's Python has."""
        folder = self.write("start-up/sitecustomize.py", code).parent
        self.write(self.site / "start_up.pth", f"import sys; sys.path.insert(0, {str(folder)!r})")
        return self

    def script(self, path, body):
        path = self.write(path, f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def library(self, path, code, *flags):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        command = ["gcc", "-x", "c", "-", "-x", "none", "-shared", "-fPIC", "-o", path, *flags]
        subprocess.run(command, input=code, text=True, check=True)
        return path

    def blind_compiler(self):
        """A real gcc that is never told where Python's headers are."""
        body = (
            'for a; do shift; case "$a" in -I*/python3.*[0-9]) ;; *) set -- "$@" "$a";; esac; done'
        )
        return str(self.script("blind-gcc", body + '\nexec gcc "$@"'))

    def failing_ptxas(self):
        version = "Cuda compilation tools, release 12.8, V12.8.93"
        return str(self.script("ptxas", f'[ "$1" = --version ] && echo "{version}" || exit 1'))

    def contexts_opened(self):
        return {int(line) for line in (self.driver / "contexts.log").read_text().split()}

    def text(self, *arguments, prefix=(), **variables):
        arguments = (*arguments, "--python", self.python)
        return doctor(
            *arguments, variables={**self.variables, **variables}, cwd=self.work, prefix=prefix
        )

    def unpointed(self, *arguments, cwd=None, **variables):
        """With no --python. A doctor that has torch beside it examines itself, so this has none."""
        hide = self.write("hide/sitecustomize.py", HIDE_OWN_TORCH).parent
        variables = {**self.variables, **variables, "PYTHONPATH": str(hide)}
        return doctor(*arguments, variables=variables, cwd=cwd or self.work)

    def run(self, *arguments, **options):
        return self.text(*arguments, "--json", **options)

    def after(self, command, *arguments, **variables):
        """Runs a printed fix in a shell, and then the doctor in that same shell."""
        return self.run(
            *arguments, prefix=["bash", "-c", f'{command} >&2 && exec "$@"', "bash"], **variables
        )

    def assert_cured(self, result, cause, *arguments, **variables):
        """`cause` comes first, its first fix was tried, and that fix works in a real shell."""
        assert result.ids()[:1] == [cause], json.dumps(result.report["findings"], indent=1)
        fix = result.finding(cause)["fixes"][0]
        assert fix["verified"] is True, fix
        assert not self.after(fix["command"], *arguments, **variables).ids()

    def mounted(self, path, options):
        """A command prefix that puts a tmpfs at `path`, for that command alone."""
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            pytest.skip("cannot make a mount namespace here")
        script = f'mount -t tmpfs -o {options} none "$0" && exec "$@"'
        return ["unshare", "-rm", "sh", "-c", script, str(path)]
