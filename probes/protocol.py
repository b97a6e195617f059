"""What the doctor and its child processes say to each other. Both sides import this module."""

from __future__ import annotations

from typing import Literal, NamedTuple, Optional, TypedDict, Union

# Every name under which Triton is published. All of them install into `triton/`.
TRITON_DISTRIBUTION = r"(?:pytorch-)?triton(?:-(?:rocm|xpu|windows|nightly|ascend|cpu))?"

Status = Literal["passed", "failed", "crashed", "timeout", "skipped", "unsupported"]

# What a probe was doing. Rules read this; a stage's name is only for people.
Activity = Literal[
    "other",
    "import",
    "find compiler",
    "compile C",
    "include Python.h",
    "link libcuda",
    "launch on another thread",
    "guarded launch",
    "oversized launch",
]

FailureKind = Literal["exception", "wrong result", "stray context", "offline", "torch turned off"]

SkipKind = Literal[
    "no GPU",
    "package missing",
    "CPU torch",
    "GPU in use",
    "earlier failure",
    "interpreter",  # TRITON_INTERPRET
    "doctor's limit",
    "only read",  # a library that is run only when it is named
]

LibraryTest = Literal["imported", "compiled", "called"]

# Where a probe runs a line of a fix's code.
Moment = Literal["before imports", "start-up", "thread start"]

SET_ASIDE = ".damaged"  # ends the name of a cache entry that a fix has moved
VARIABLES_MODULE = "_tritondoctor_variables"  # in site-packages: the variables that `fix` has set
KEEP_VARIABLES = "TRITONDOCTOR_KEEP"  # names, with commas between, that this module leaves alone
# A watched process's counters. KNOWN_GOOD, and LAST_LAUNCH plus a kernel's number, hold a count of
# launches. Kernels are numbered from 1, up to the limit.
LAUNCHES, IN_FLIGHT, KNOWN_GOOD, LAST_LAUNCH = range(4)
KERNEL_LIMIT = 5000

# Why a kernel was not cross-checked.
Unchecked = Literal[
    "inputs too large",
    "no room on disk",
    "graph capture",
    "unsupported argument",
    "interrupted",
    "pointers in tensors",
    "waits on others",
    "depends on timing",
    "illegal access",
    "cannot be replayed",
    "no second build",
    "leaves its memory",
    "no room on the GPU",
]


class Recording(TypedDict):
    """What `run` asks the watcher to keep."""

    input_limit: Optional[int]  # bytes for one kernel; None to keep no inputs
    shapes: int  # how many combinations of shapes and strides to keep for one kernel


class Fresh(TypedDict):
    """A storage from torch.empty, which no operator of torch's has written."""

    held_garbage: bool  # and not zeros, which native code could have put there on purpose
    unwritten: Optional[str]  # if an earlier launch wrote to it, the file that will say where not


class SavedConfig(TypedDict):
    record: str  # its file
    build: Optional[str]  # its folder in the program's own cache


class Capture(TypedDict):
    """The circumstances of a recorded launch."""

    kernel: str
    stack: list[tuple[str, int, str]]
    unchecked: Optional[Unchecked]
    device: int
    gpu_variables: dict[str, str]
    import_path: list[str]
    among_ranks: bool
    build: Optional[str]
    storage_bytes: list[int]
    fresh: dict[str, Fresh]  # by the storage's number
    other_configs: list[SavedConfig]  # that its autotuner timed
    graph: Optional[str]  # the id of the call of a compiled graph that it was part of


class LargestValues(TypedDict):
    """Of one argument. They are text, since JSON has no NaN."""

    dtype: str
    shape: list[int]
    before: str
    after: str


class NotFinite(TypedDict):
    """A launch that left a NaN or +inf in an argument."""

    kernel: str
    launch: int  # of this kernel, from 1
    at: float
    stack: list[tuple[str, int, str]]
    arguments: dict[str, LargestValues]


GraphSkip = Literal["other operators", "too large", "failed in eager"]


class GraphOutput(TypedDict):
    """Each difference is against the run in wider precision; see kernels/tensors.py."""

    name: str
    shape: list[int]
    compiled: tuple[float, int]
    rounding: list[tuple[float, int]]  # of eager torch, and of a run with noise in each step
    has_threshold: bool  # so rounding can flip a comparison that it depends on


class GraphCall(TypedDict):
    id: str
    is_backward: bool
    stack: list[tuple[str, int, str]]
    skipped_for: Optional[GraphSkip]
    outputs: list[GraphOutput]
    unchecked_outputs: int  # that depend on random numbers, or on how ties are broken


OVERLAY_FILE = "overlay"  # says what a trial of other releases has to hide
GUESSED_FILE = "guessed"  # left by a dry run whose program was given a made-up value
DRY_RUN_FILE = "dry-run.json"  # holds a PretendGpu


class PretendGpu(TypedDict):
    name: str
    arch: Union[int, str]  # 86, or AMD's "gfx942"
    warp_size: int
    shared_memory: int  # bytes for one block
    limits: dict[str, int]  # for one block, under the names that Triton's error uses
    grid: list[int]  # the limit of each axis
    multiprocessors: int
    memory: int  # bytes


class DryConfig(TypedDict):
    record: Optional[str]  # its identity
    why_none: Optional[str]
    grid: Optional[list[int]]  # only if it is over the GPU's limits
    is_caught: bool  # It fails, and the program catches that.


class DryLaunch(TypedDict):
    """One launch in a dry run, with each config that it tries."""

    kernel: str
    configs: list[DryConfig]
    stack: list[tuple[str, int, str]]
    import_path: list[str]


GapKind = Literal[
    "stopped", "stopped at a kernel", "not collected", "skipped", "torch.compile", "blank integers"
]


class DryGap(NamedTuple):
    """A place where a dry run lost sight of the program."""

    kind: GapKind
    text: str  # the error, the reason for a skip, or the name of what is compiled
    stack: list[tuple[str, int, str]]
    test: Optional[str]
    traceback: str = ""
    has_guessed: bool = False  # A made-up value may have led to the error.
    has_compiled: bool = False  # It had asked for torch.compile, which is off.


CacheRole = Literal["triton", "inductor", "temp"]
CacheProblem = Literal["unwritable", "noexec", "code page"]


class LibraryFiles(TypedDict):
    """The part of a library's entry that the survey needs."""

    module: str
    binaries: list[str]
    is_loaded: bool  # by some probe, so it matters whether its code is still there


class DamagedFile(TypedDict):
    path: str
    written_at: float
    never_read: bool  # by the installed Triton


class CacheFacts(TypedDict, total=False):
    path: str
    network: Optional[str]  # the file system's type
    problem: CacheProblem
    error: str
    entries: int
    entries_read: int
    damaged: list[DamagedFile]


class Facts(TypedDict, total=False):
    """What the probes note on their way, whether or not they pass."""

    # import
    loaded_libraries: list[str]
    outlasted_deadline: bool
    # c-compiler
    compiler: Optional[str]
    include: str
    libcuda_folders: list[str]
    # cache
    caches: dict[CacheRole, CacheFacts]
    # compile
    ptxas: Optional[str]
    # bf16-autotune
    oversized_skipped: str
    # device-switch
    unguarded: str
    # contexts: what started CUDA, and what opened a context on each device
    cuda_started_by: Optional[str]
    contexts_after_imports: dict[str, str]
    contexts: dict[str, str]
    # libraries: how far it got
    library_test: LibraryTest
    # any probe that failed when forked, and then passed in a fresh process
    unconfirmed_error: Optional[str]
    unconfirmed_kind: FailureKind
