"""Triton's cache, Inductor's, and the temp folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...model.evidence import Evidence
from ...model.report import Fix, Severity
from ...model.shell import assignment, join
from ..cause import CERTAIN, LIKELY, STRONG, Cause, Detection, Sign, failures
from ..phrases import Transcript
from ..repairs import set_variables

VARIABLES = {"triton": "TRITON_CACHE_DIR", "inductor": "TORCHINDUCTOR_CACHE_DIR", "temp": "TMPDIR"}
NAMES = {"triton": "Triton's cache", "inductor": "torch.compile's cache", "temp": "the temp folder"}
IN_CACHE = (
    *(
        ".triton",
        "/triton/*.lock",
        "triton/cache",
        "triton_cache*",
        "triton-cache*",
        "/tmp/triton/",
    ),
    *("torchinductor*", "inductor_cache*", "torch_compile_cache", "/tmp.pid_*", ".tmp.pid_*"),
)
CACHE_CODE = ("triton/runtime/cache.py", "_inductor/codecache.py", "cache_dir_utils.py")
KERNEL_FILES = (".cubin'", ".ttir'", ".ttgir'", ".llir'", ".hsaco'", "__grp__*")
LAUNCHERS = ("cuda_utils*", "__triton_launcher*")
DENIED = (
    *("Permission denied", "Access is denied", "WinError 5", "Operation not permitted"),
    *("Read-only file system", "Disk quota exceeded", "No space left on device", "Not a directory"),
)
NOT_THERE = ("No such file or directory", "WinError 3", "WinError 206")
BUILD_TOOLS = ("fatal error", "libcuda.so*: cannot open", "libcu*: cannot open")
NO_TEMP = (
    "No usable temporary directory found",
    "Cannot create temporary file in",
    "error writing to*.s: No space left on device",
    "error closing*.s: No space left on device",
    "final link failed: No space left on device",
)
WINDOWS_PATH_LIMIT = 260


def _caches(evidence: Evidence) -> dict[str, Any]:
    return {k: v for r in evidence.results("cache") for k, v in r.facts.get("caches", {}).items()}


def _move(evidence: Evidence, roles: Iterable[str]) -> list[Fix]:
    spare = evidence.host.spare_folder
    if not spare:
        return []
    in_use = {cache["path"] for cache in _caches(evidence).values()}
    changes = {}
    for role in roles:
        folder = os.path.dirname(spare) if role == "temp" else os.path.join(spare, role)
        changes[VARIABLES[role]] = folder + "-new" * (folder in in_use and role != "temp")
    return [set_variables(evidence, "use a folder on a local disk that works", changes, ["cache"])]


def _unusable(evidence: Evidence, problem: str) -> Iterator[Detection]:
    caches = {k: v for k, v in _caches(evidence).items() if v.get("problem") == problem}
    if caches:
        lines = [f"{NAMES[role]}, {c['path']!r}: {c['error']}" for role, c in caches.items()]
        severity: Severity = "warning" if list(caches) == ["inductor"] else "error"
        yield Detection(severity, lines, failures(evidence, "cache"), fixes=_move(evidence, caches))


def _damaged(evidence: Evidence) -> Iterator[Detection]:
    caches = {role: cache for role, cache in _caches(evidence).items() if cache.get("damaged")}
    if not caches:
        return
    triton = evidence.package("triton")
    installed_at = (triton.installed_at if triton else None) or 0
    # An entry older than this Triton was written by another, and is never read again.
    in_use = any(
        f["written_at"] >= installed_at and not f["never_read"]
        for f in caches.get("triton", {}).get("damaged", ())
    )
    files = [file["path"] for cache in caches.values() for file in cache["damaged"]]
    lines = [f"{path} is empty, cut short or unreadable" for path in files]
    lines += [
        f"only the newest {cache['entries_read']:,} of {cache['entries']:,} entries were read"
        for cache in caches.values()
        if cache["entries_read"] < cache["entries"]
    ]
    delete = Fix(
        "delete those entries; they are rebuilt", join(["rm", "-r", *map(os.path.dirname, files)])
    )
    fixes = [*_move(evidence, caches), *[delete] * evidence.is_linux]
    yield Detection(
        "error" if in_use else "warning", lines, failures(evidence, "cache"), fixes=fixes
    )


def _on_network(evidence: Evidence) -> Iterator[Detection]:
    caches = {k: v for k, v in _caches(evidence).items() if v.get("network") and k != "temp"}
    if caches:
        lines = [f"{NAMES[role]}, {c['path']}, is on {c['network']}" for role, c in caches.items()]
        yield Detection("warning", lines, fixes=_move(evidence, caches))


def _has_long_windows_path(evidence: Evidence) -> bool:
    # Joined, since a path this long is often wrapped.
    text = "".join(line.text for line in evidence.log)
    paths = re.findall(r"[A-Za-z]:[\\/][^'\":]*", text)
    return any(len(re.sub(r"\\+", "/", path)) >= WINDOWS_PATH_LIMIT - 1 for path in paths)


def _elsewhere(evidence: Evidence) -> Iterator[Fix]:
    if evidence.python.system != "win32":
        if any(map(Transcript(evidence.log).find, NO_TEMP)):
            yield Fix("free the temp folder, or use another", assignment("TMPDIR", "/var/tmp"))
            return
        steps = (
            assignment(VARIABLES[role], f"/var/tmp/{role}-cache") for role in ("triton", "inductor")
        )
        yield Fix(
            "put the caches on a local disk where you may write and execute", " && ".join(steps)
        )


CAUSES = (
    Cause(
        "cache-unwritable",
        "A cache or the temp folder cannot be written",
        why="Triton caches every kernel before its first launch, and its compiler needs the temp "
        "folder. A missing home, an arbitrary user id, a full disk and a quota all stop it.",
        advice="set TRITON_CACHE_DIR, TORCHINDUCTOR_CACHE_DIR or TMPDIR to a writable folder",
        shown="on hardware",
        signs=(
            Sign(
                CERTAIN,
                "Could not create or locate cache dir",
                *NO_TEMP,
            ),
            # Errors this common count only with the cache in the message or the last frames.
            Sign(STRONG, *DENIED, beside=IN_CACHE, within=2, after=True, unless=("ptxas*'",)),
            Sign(STRONG, *DENIED, beside=CACHE_CODE, within=16, unless=("ptxas*'", "denied: ''")),
            Sign(
                LIKELY,
                "getpwuid(): uid not found",
                beside=("_inductor", "_dynamo", "torchinductor*"),
            ),
        ),
        detect=lambda evidence: _unusable(evidence, "unwritable"),
        fixes=_elsewhere,
    ),
    Cause(
        "cache-noexec",
        "A cache is on a file system that cannot run code",
        why="The launcher is a shared library, loaded from the cache. A noexec mount forbids that, "
        "and chmod does not change it.",
        advice="move the cache, or mount its file system with exec",
        shown="on hardware",
        signs=(
            Sign(
                STRONG + 1,
                "failed to map segment from shared object",
                beside=(*IN_CACHE, *LAUNCHERS, "/tmp/"),
                within=3,
                live=False,
            ),
        ),
        detect=lambda evidence: _unusable(evidence, "noexec"),
        fixes=_elsewhere,
    ),
    Cause(
        "windows-path-too-long",
        "A cache path is longer than Windows allows",
        why="Long kernel names push paths past 260 characters, which looks like a missing file.",
        advice="enable long paths in Windows, or give the caches a short folder such as C:\\tc",
        shown="in logs only",
        signs=(
            Sign(CERTAIN, *NOT_THERE, beside=IN_CACHE, when=_has_long_windows_path, live=False),
            Sign(STRONG, "WinError 206", "filename or extension is too long", live=False),
        ),
    ),
    Cause(
        "cache-corrupt",
        "Entries in a kernel cache are damaged",
        why="A killed job, a full disk or ranks racing on a network file system leave half-written "
        "files, and every program that uses such a kernel then fails. Deleting cures truncation, "
        "but not a race.",
        advice="use a cache on a local disk, one for each node; delete the damaged entries",
        shown="on hardware",
        signs=(
            Sign(
                STRONG,
                "JSONDecodeError",
                "UnpicklingError",
                "EOFError",
                "UnicodeDecodeError",
                beside=(*CACHE_CODE, "triton/compiler*", "autotune_cache.py", "remote_cache.py"),
                within=24,
                live=False,
            ),
            Sign(
                STRONG,
                "file too short",
                "invalid ELF header",
                "Stale file handle",
                "Text file busy",
                "WinError 183",
                "FileExistsError",
                "Directory not empty",
                "cannot read file data",
                beside=(*IN_CACHE, *LAUNCHERS),
                within=3,
                live=False,
            ),
            Sign(
                STRONG,
                "Stale file handle",
                "FileExistsError",
                beside=CACHE_CODE,
                within=16,
                live=False,
            ),
            Sign(
                LIKELY + 1,
                "No such file or directory",
                "WinError 2",
                beside=(*IN_CACHE, *KERNEL_FILES),
                after=True,
                within=2,
                unless=BUILD_TOOLS,
                live=False,
            ),
            Sign(LIKELY, "DLL load failed while importing", beside=LAUNCHERS, within=1, live=False),
            Sign(
                LIKELY,
                "KeyError: 'cubin'",
                "Cubin file saved by TritonBundler not found",
                live=False,
            ),
        ),
        detect=_damaged,
        fixes=_elsewhere,
    ),
    Cause(
        "cache-on-network",
        "A kernel cache is on a network file system",
        why="Ranks on different nodes race to write the same entries there, and now and then one "
        "reads a file that is half written. A single process is not affected.",
        advice="set TRITON_CACHE_DIR to a folder on the node's own disk",
        shown="simulated",
        detect=_on_network,
    ),
)
