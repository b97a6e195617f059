"""Builds the fixes that several causes share."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence

from ..compat import table
from ..compat.installers import installer_words, uses_uv
from ..compat.machine import machine_for
from ..compat.pin import make_pin
from ..compat.solver import NoPin, Problem, Wishes
from ..compat.stack import vendor_of, wanted_triton
from ..model.evidence import Evidence
from ..model.report import Fix, Remedy
from ..model.shell import assignment, join

# By os-release ID: the installer, and its name for each thing that a fix can ask for.
_SYSTEMS = {
    "debian": ("apt-get install -y", {"compiler": "gcc libc6-dev", "headers": "python{}-dev"}),
    "fedora": ("dnf install -y", {"compiler": "gcc", "headers": "python{}-devel"}),
    "rhel": ("dnf install -y", {"compiler": "gcc", "headers": "python{}-devel"}),
    "suse": ("zypper install -y", {"compiler": "gcc", "headers": "python{compact}-devel"}),
    "arch": ("pacman -S --needed", {"compiler": "gcc", "headers": "python"}),
    "alpine": ("apk add", {"compiler": "gcc musl-dev", "headers": "python3-dev"}),
}


def as_root(evidence: Evidence, *commands: str) -> str:
    return " && ".join(("" if evidence.host.is_root else "sudo ") + one for one in commands)


def system_install(evidence: Evidence, what: str) -> str | None:
    for name in evidence.host.distribution:
        if name in _SYSTEMS:
            installer, packages = _SYSTEMS[name]
            python = table.series(evidence.python.version) or "3"
            names = packages[what].format(python, compact=python.replace(".", ""))
            refresh = ["apt-get update"] * (name == "debian")
            return as_root(evidence, *refresh, f"{installer} {names}")
    return None


def set_variables(
    evidence: Evidence, summary: str, changes: Mapping[str, str | None], cures: Sequence[str] = ()
) -> Fix:
    steps = (assignment(name, value, evidence.python.system) for name, value in changes.items())
    return Fix(summary, " && ".join(steps), remedy=Remedy(changes, cures=tuple(cures)))


def _separator(evidence: Evidence) -> str:
    return ";" if evidence.python.system == "win32" else ":"


def entries(evidence: Evidence, variable: str) -> list[str]:
    value = evidence.variables.get(variable)
    return value.split(_separator(evidence)) if value else []


def entry_for(evidence: Evidence, variable: str, folder: str) -> str | None:
    """The entry of a search path that names `folder`, however it is spelled there."""
    resolved = evidence.host.real_folders
    for entry in entries(evidence, variable):
        if folder in (posixpath.normpath(entry), resolved.get(entry)):
            return entry
    return None


def drop_entries(evidence: Evidence, variable: str, unwanted: Iterable[str]) -> Fix:
    gone = list(dict.fromkeys(unwanted))
    rest = _separator(evidence).join(
        entry for entry in entries(evidence, variable) if entry not in gone
    )
    summary = f"take {' and '.join(gone) or 'the empty entry'} out of {variable}"
    return set_variables(evidence, summary, {variable: rest or None})


def drop_folders_of(evidence: Evidence, files: Iterable[str]) -> list[Fix]:
    """Takes the folders of these libraries off LD_LIBRARY_PATH, if they are on it."""
    found = (entry_for(evidence, "LD_LIBRARY_PATH", posixpath.dirname(file)) for file in files)
    unwanted = [entry for entry in found if entry is not None]
    return [drop_entries(evidence, "LD_LIBRARY_PATH", unwanted)] if unwanted else []


def unshadow(evidence: Evidence, name: str) -> list[Fix]:
    """Brings back the environment's own copy of a package, if another is in front of it."""
    module = evidence.module(name)
    if not module.origin or not module.hidden_copies:
        return []
    folder = posixpath.dirname(module.origin.replace("\\", "/").removesuffix("/__init__.py"))
    entry = entry_for(evidence, "PYTHONPATH", folder)
    if entry is not None:
        return [drop_entries(evidence, "PYTHONPATH", [entry])]
    if folder == (evidence.python.user_site or "").replace("\\", "/"):
        return [set_variables(evidence, "leave the user site out", {"PYTHONNOUSERSITE": "1"})]
    return []


def installer(evidence: Evidence, action: str, *arguments: str) -> str:
    """A command for the target's own installer."""
    words = installer_words(evidence.python.path, uses_uv(evidence), action, arguments)
    return join(words, evidence.python.system)


def reinstall(evidence: Evidence, *requirements: str) -> str:
    return installer(evidence, "install", "--force-reinstall", "--no-deps", *requirements)


def _what_must_match(evidence: Evidence) -> str:
    torch = evidence.module("torch")
    triton = wanted_triton(evidence)
    needs = [f"Triton {triton}" if triton else "the Triton that came with it"]
    needs.append("extensions built against it" + (f" for CUDA {torch.cuda}" if torch.cuda else ""))
    kind = vendor_of(evidence) or "newer than the table"
    return (
        f"torch {evidence.version('torch')} is {kind}, so change it through whoever supplies it; "
        f"it has to match this driver and GPU, and needs {' and '.join(needs)}"
    )


def package_fixes(
    evidence: Evidence, summary: str, triton_at_least: tuple[int, ...] = (), about: str = "triton"
) -> list[Fix]:
    """One command from the solver, or the reason why there is none."""
    in_front = unshadow(evidence, about)
    if in_front:
        return in_front
    version = evidence.version("torch")
    if evidence.source == "log" and not version:
        return [Fix(f"{summary}; on that machine, this prints a matching set", "tritondoctor pin")]
    if version and (vendor_of(evidence) or not table.find("torch", version)):
        return [Fix(f"{summary}: {_what_must_match(evidence)}")]
    machine = machine_for(evidence)
    try:
        pin = make_pin(Problem(machine, evidence, Wishes(triton_at_least=triton_at_least)))
    except NoPin as failure:
        return [
            Fix(f"{hint} (no set of packages works as it is: {failure})") for hint in failure.hints
        ]
    if not pin.changes:
        return []
    if evidence.source == "log" and machine.assumptions:
        summary += " (the log does not show the whole machine; `tritondoctor pin` there is exact)"
    return [Fix(summary, pin.install_command(evidence, pin.arguments, uses_uv(evidence)))]
