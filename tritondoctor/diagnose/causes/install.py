"""Installations that are doubled, half removed or absent."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...compat import table
from ...compat.stack import wanted_triton
from ...model.evidence import TRITON_DISTRIBUTION, Evidence
from ...model.report import Fix, Severity
from ...model.shell import join
from ...model.software import Package
from ..cause import (
    CERTAIN,
    HARMLESS,
    LIKELY,
    POSSIBLE,
    STRONG,
    Cause,
    Detection,
    Sign,
    seen,
)
from ..clues import import_failures, triton_release
from ..repairs import installer, package_fixes, unshadow

NO_WHEEL = (
    "No matching distribution found for triton",
    "requirement triton (from versions: none)",
    "triton*doesn't have a source distribution or wheel for the current platform",
    "Unable to find installation candidates for triton",
    "triton-*.whl is not a supported wheel on this platform",
)


def _tritons(evidence: Evidence) -> list[Package]:
    """The distributions that share the folder of the Triton in use."""
    first = evidence.package("triton")
    named = (p for p in evidence.packages if TRITON_DISTRIBUTION.fullmatch(p.name))
    return [package for package in named if first and package.location == first.location]


def _damage(evidence: Evidence) -> Iterator[Detection]:
    module, owners = evidence.module("triton"), _tritons(evidence)
    lines = []
    if len({package.name if evidence.source == "log" else id(package) for package in owners}) > 1:
        names = " and ".join(f"{package.name} {package.version}" for package in owners)
        lines.append(f"{names} are installed into one folder")
    for package in owners:
        lines += [f"{package.name} has lost {path}" for path in package.missing_files[:2]]
    if not owners and "-packages" in (module.bare_folder or ""):
        lines.append(f"{module.bare_folder} is left from a removed Triton")
    if owners and evidence.source == "machine" and not module.origin and not lines:
        lines.append(f"{owners[0].name} {owners[0].version} is recorded, but its code is gone")
    stopped = import_failures(evidence, "triton")
    if stopped and not unshadow(evidence, "triton"):
        for package in owners:
            lines += [f"{path} belongs to no installed Triton" for path in package.foreign_files]
            lines += [
                f"{path} is not the file that was installed" for path in package.changed_files[:2]
            ]
    if lines:
        gone = evidence.source == "machine" and not module.origin
        yield Detection("error" if stopped or gone else "warning", lines + seen(stopped), stopped)


def _damage_fixes(evidence: Evidence) -> Iterator[Fix]:
    owners, module = _tritons(evidence), evidence.module("triton")
    if in_front := unshadow(evidence, "triton"):  # The installer would repair the wrong copy.
        yield from in_front
    if in_front or (evidence.source != "machine" and not owners):
        return
    series = wanted_triton(evidence)
    fitting = [p for p in owners if table.series(p.version) == series]
    keep = next(iter(fitting or ([] if series else owners)), None)
    name = "triton-windows" if evidence.python.system == "win32" else "triton"
    wanted = f"{keep.name}=={keep.version}" if keep else f"{name}=={series}.*" if series else name
    folder = module.bare_folder or re.sub(r"[/\\]__init__\.py$", "", module.origin or "")
    steps = [installer(evidence, "uninstall", *dict.fromkeys(p.name for p in owners))] * bool(
        owners
    )
    if folder.endswith("triton") and "-packages" in folder and evidence.python.system != "win32":
        steps.append(join(["rm", "-rf", folder]))
    steps.append(installer(evidence, "install", "--no-deps", wanted))
    yield Fix("remove every copy and what is left of them, then install one", " && ".join(steps))


def _triton_missing(evidence: Evidence) -> Iterator[Detection]:
    if evidence.source != "machine" or evidence.has("triton") or not evidence.has("torch"):
        return
    if any(_damage(evidence)):
        return
    line = f"{evidence.python.path} finds no triton"
    severity: Severity = "error"
    if not evidence.is_linux or (evidence.torch_is_cpu_only and not evidence.has_nvidia_hardware):
        severity = "note"
        line += {
            "win32": "; on Windows it is triton-windows",
            "darwin": "; there is none for macOS",
        }.get(evidence.python.system or "", ", and a CPU torch brings none")
    yield Detection(severity, [line], predicted=True)


def _setuptools(evidence: Evidence) -> Iterator[Detection]:
    needed = evidence.has("triton") and () < triton_release(evidence) < (3, 3)
    absent = evidence.source == "machine" and not evidence.module("setuptools").origin
    if needed and absent and not evidence.passed("import"):
        yield Detection(
            "error", [f"triton {evidence.version('triton')} imports it, and there is none"]
        )


def _bad_records(evidence: Evidence) -> Iterator[Detection]:
    for package in evidence.packages:
        record = f"the record of {package.name} {package.version} in {package.location}"
        if package.code_is_gone:
            yield Detection("note", [f"{record} has no code beside it"])
        elif package.metadata_damaged:
            yield Detection("note", [f"{record} gives no version"])


CAUSES = (
    Cause(
        "triton-duplicate",
        "Triton is installed twice, or half removed",
        why="triton, pytorch-triton and their kin all write to triton/. Installing one overwrites "
        "another, and removing one deletes the other's files.",
        advice="uninstall every Triton, delete the triton folder that is left, and install one",
        shown="without a GPU",
        signs=(
            Sign(
                STRONG,
                "Found # concrete subclasses of*",
                "' from 'triton._C.libtriton'",
                "No module named 'triton.backends.*'",
                unless=("No module named 'triton.backends.compiler'",),
            ),
            Sign(
                LIKELY,
                "2 active drivers",
                "2 compatible backends",
                "0 compatible backends",
                live=False,
            ),
            Sign(
                POSSIBLE + 1,
                "module 'triton' has no attribute 'language'",
                "from 'triton' (unknown location)",
                live=False,
            ),
            Sign(
                STRONG + 1, "' from 'triton.*' (unknown location)", "No module named 'triton._C*'"
            ),
            Sign(
                LIKELY,
                "triton/backends/*No such file or directory",
                "No such file or directory: '*triton/backends/*.py'",
                "module 'triton._C.libtriton*' has no attribute",
            ),
        ),
        detect=_damage,
        fixes=_damage_fixes,
    ),
    Cause(
        "metadata-damaged",
        "A package's record is damaged, or has outlived the package",
        why="An install or a removal was interrupted. Imports do not read the record, but "
        "installers and version checks do.",
        advice="delete its .dist-info folder, and install the package again if you need it",
        shown="without a GPU",
        detect=_bad_records,
    ),
    Cause(
        "setuptools-missing",
        "This Triton needs setuptools, and does not say so",
        why="Triton 2.0 to 3.2 import it to build their launcher. Environments made by uv, or by "
        "Python 3.12 and later, start without it.",
        advice="install or upgrade setuptools",
        shown="without a GPU",
        signs=(
            Sign(
                CERTAIN,
                "No module named 'setuptools'",
                "No module named 'distutils'",
                "has no attribute 'ImpImporter'",
                beside=("triton",),
            ),
            Sign(LIKELY, "No module named 'setuptools'", live=False),
        ),
        detect=_setuptools,
        fixes=lambda e: [Fix("install it", installer(e, "install", "--upgrade", "setuptools"))],
    ),
    Cause(
        "triton-missing",
        "Triton is not installed",
        why="torch brings Triton only on Linux, with a GPU build, and on the Pythons that its "
        "metadata names. It may also have gone into another interpreter.",
        advice="install the Triton that goes with this torch (triton-windows on Windows)",
        shown="without a GPU",
        signs=(
            Sign(STRONG, "Cannot find a working triton installation", "TritonMissing", live=False),
            Sign(
                STRONG,
                "No module named 'triton'",
                unless=("A matching Triton is not available",),
                reach=25,
                live=False,
            ),
            Sign(HARMLESS, "No module named 'triton'", live=False),
            Sign(LIKELY, "No package metadata was found for triton", live=False),
            Sign(
                LIKELY,
                "requires triton*not installed",
                "Triton is required",
                "Please install triton",
                "triton is not installed",
                "name 'triton' is not defined",
                "name 'tl' is not defined",
                beside=("Traceback", "Error:"),
                within=1,
                live=False,
            ),
        ),
        detect=_triton_missing,
        fixes=lambda evidence: package_fixes(evidence, "install the one that goes with torch"),
    ),
    Cause(
        "platform-unsupported",
        "This platform or Python has no Triton or no torch.compile",
        why="Triton publishes Linux wheels only, and torch.compile follows each new Python by a "
        "release or two.",
        advice="on Windows use triton-windows or WSL; otherwise change Python or torch",
        shown="in logs only",
        signs=(
            Sign(STRONG, *NO_WHEEL, live=False),
            Sign(
                CERTAIN,
                "Dynamo is not supported on Python",
                "torch.compile is not supported on Python",
                "not yet supported for torch.compile",
            ),
            Sign(
                STRONG,
                "Could not find a version that satisfies the requirement triton*",
                "triton*has no wheels with a matching",
                "triton*only has wheels for the following platform*",
                "torch.compile is not supported on Windows",
                "Unsupported platform*triton",
                unless=("(from versions: #*",),
                live=False,
            ),
        ),
        fixes=lambda e: package_fixes(e, "install a set that fits") if e.version("torch") else [],
    ),
)
