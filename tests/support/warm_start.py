"""Starts the doctor as a fork of a process that has imported it. That saves half a second a run.

A run that could change how Python starts, or what the doctor imports, gets a new process instead.
"""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tritondoctor

DEADLINE = 900
STREAMS = ("stdin", "stdout", "stderr")
HARMLESS = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
LIBRARIES = (  # The fork server passes over a name that does not import.
    "rich.console",
    "rich.text",
    "tomlkit",
    "ruamel.yaml",
    "elftools.elf.elffile",
    "typer._adapters",
)
OWN_MODULES = [
    one.name
    for one in pkgutil.walk_packages(tritondoctor.__path__, "tritondoctor.")
    if not one.name.startswith(("tritondoctor.probes.", "tritondoctor.process.windows"))
]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "pytest", *OWN_MODULES, *LIBRARIES])


def can_start_warm(variables, cwd):
    settings = [name for name in variables if name.startswith(("PYTHON", "LC_", "LD_PRELOAD"))]
    is_utf8 = variables.get("LANG", "C.UTF-8").endswith("UTF-8")
    folders = [cwd, *filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))]
    names = {one.name for one in pkgutil.iter_modules(list(map(str, folders)))}
    taken = {*sys.modules, *getattr(sys, "stdlib_module_names", ()), "sitecustomize"}
    shadows = names & taken - {"tritondoctor", "tests"}
    return is_utf8 and not shadows and set(settings) <= set(HARMLESS)


def _become_the_doctor(arguments, variables, cwd, folder):
    from tritondoctor.__main__ import main

    for number, name in enumerate(STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_APPEND), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd)
    tempfile.tempdir, sys.argv = None, ["tritondoctor", *arguments]
    main()


def run_warm(arguments, variables, stdin, cwd):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in STREAMS]
        for file, text in zip(files, (stdin or "", "", "")):
            file.write_text(text)
        child = _context.Process(
            target=_become_the_doctor, args=(arguments, dict(variables), cwd, folder)
        )
        child.start()
        try:
            child.join(DEADLINE)
            assert child.exitcode is not None, "the doctor did not end"
        finally:
            child.kill()
        output, errors = (file.read_text() for file in files[1:])
        return subprocess.CompletedProcess(arguments, child.exitcode, output, errors)
