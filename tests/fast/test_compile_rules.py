"""What `compile` concludes from compilations and from the way a dry run ended."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from tritondoctor.probes.kernels.record import CONSTANT, Argument, KernelRecord
from tritondoctor.probes.system import PROBES_FOLDER

from tritondoctor.diagnose.engine import diagnose
from tritondoctor.diagnose.verdict import conclude
from tritondoctor.kernels.baseline import accepting, read_baseline
from tritondoctor.kernels.blocks import safe_to_shrink
from tritondoctor.kernels.gaps import read_gaps, stop_at_exit
from tritondoctor.model.compilations import Compilation, Gap, Matrix, Stop, TritonChoice
from tritondoctor.model.errors import InputError
from tritondoctor.model.evidence import Evidence
from tritondoctor.model.probes import ProbeResult
from tritondoctor.packages.gpu_names import require_target
from tritondoctor.packages.tracebacks import place_of

from ..support.environment import ROOT

GPUS = (require_target("T4"), require_target("A100"))
FITS = Compilation("add", "sm_75", "3.7.1", "fits", 0, 65_536)
FAILS = replace(FITS, status="failed", reason="no", exception="CompilationError")
TOO_LARGE = replace(FITS, status="too-large", shared=70_000)


def evidence_of(*compilations, **details):
    matrix = Matrix(
        "command", "pytest", ("--", "pytest"), GPUS, (TritonChoice("3.7.1"),), **details
    )
    return Evidence(source="compile", matrix=matrix, compilations=compilations)


def found(evidence):
    return [f"{f.severity} {f.id}" for f in diagnose(evidence) if not f.ignored]


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        ([FITS, TOO_LARGE], []),
        ([FITS, FAILS], ["error kernel-error"]),
        ([FITS, replace(FAILS, exception="CompileTimeAssertionFailure")], []),
        ([FITS, replace(FAILS, is_caught=True)], []),
        ([replace(TOO_LARGE, is_caught=True)], ["warning shared-memory-exceeded"]),
        ([replace(TOO_LARGE, is_caught=True), TOO_LARGE], ["error shared-memory-exceeded"]),
        ([FITS, replace(FITS, status="skipped", reason="why")], ["warning kernels-unchecked"]),
        ([replace(FITS, status="timeout", reason="60 s")], ["warning probe-timeout"]),
    ],
)
def test_one_launch(configs, expected):
    assert found(evidence_of(*configs)) == expected


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("torch.compile", ["warning kernels-unchecked"]),
        ("blank integers", ["warning kernels-unchecked"]),
        ("skipped test", []),
    ],
)
def test_a_gap(kind, expected):
    assert found(evidence_of(FITS, gaps=(Gap("sm_75", "3.7.1", kind, "model"),))) == expected


def test_a_baseline_accepts_only_the_same_kernel_gpu_and_triton(tmp_path):
    stop = Stop("sm_75", "3.7.1", "stopped", "AssertionError: 1", stopped_by="values", test="a")
    before = evidence_of(FAILS, replace(FITS, kernel="other", launch=1), stops=(stop,))
    path = tmp_path / "known.json"
    path.write_text(json.dumps(conclude(before, diagnose(before)).to_dict()), encoding="utf-16")
    known = read_baseline(str(path))
    moved = replace(FAILS, place="elsewhere", reason="in other words")
    assert found(accepting(known, evidence_of(moved, stops=(stop,)))) == []
    for change in ({"kernel": "other", "launch": 1}, {"gpu": "sm_80"}, {"triton": "3.6.0"}):
        after = evidence_of(FAILS, replace(FAILS, **change))
        assert found(accepting(known, after)) == ["error kernel-error"]
    after = evidence_of(FAILS, stops=(stop, replace(stop, test="b")))
    assert found(accepting(known, after)) == ["warning kernels-unchecked"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("add T4", "not a report in JSON"),
        (json.dumps(conclude(Evidence(), ()).to_dict()), "not a report of `tritondoctor compile`"),
    ],
    ids=["missing", "text", "of check"],
)
def test_a_bad_baseline_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "known.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_baseline(str(tmp_path / "known.json"))


def frame(file, function="f"):
    return f'  File "{file}", line 3, in {function}\n'


OURS, TRITONS = f"{PROBES_FOLDER}/dry/stand_ins.py", "/x/site-packages/triton/runtime/jit.py"
TORCHS = "/x/site-packages/torch/_ops.py"


@pytest.mark.parametrize(
    ("error", "last_frame", "has_guessed", "expected"),
    [
        ("AssertionError", "", True, "values"),
        ("AssertionError: the width must be even", "", False, "broken"),
        ("ModuleNotFoundError: No module named 'a_cuda'", "", True, "broken"),
        ("TypeError: f() takes 1 positional argument", "", True, "broken"),
        ("TypeError: f() got an unexpected keyword argument 'device'", "", True, "broken"),
        ("NotImplementedError: <_tritondoctor_probes>", frame(TORCHS), False, "pretend GPU"),
        ("TypeError: triton_key() takes no argument", frame(TORCHS), False, "impossible"),
        ("ImportError: libcuda.so.1: cannot open shared object file", "", False, "pretend GPU"),
        ("RuntimeError: Unsupported dtype Half", "", False, "pretend GPU"),
        ("RuntimeError: rows must be a CUDA tensor", "", True, "pretend GPU"),
        ("FixtureLookupError: ('device', <FixtureRequest>)", "", False, "broken"),
        ("AttributeError: no answer", frame(OURS, "__getattr__"), False, "pretend GPU"),
        ("RuntimeError: size mismatch", frame(OURS, "forward_to"), False, "broken"),
        ("KeyError: 'Keyword argument x was unrecognised'", frame(TRITONS), False, "rejected"),
        ("AssertionError: shape must be positive", frame(TRITONS), True, "values"),
    ],
)
def test_whose_fault_a_stop_is(tmp_path, error, last_frame, has_guessed, expected):
    text = f"Traceback (most recent call last):\n{frame('train.py')}{last_frame}{error}"
    (tmp_path / "a.gap").write_text(json.dumps(["stopped", error, [], None, text, has_guessed]))
    [stop], _ = read_gaps(tmp_path, "sm_80", "3.7.1")
    assert (stop.stopped_by or stop.kind) == expected


@pytest.mark.parametrize(
    ("code", "output", "expected"),
    [(3, "bad flag", "broken"), (1, "this needs CUDA 13", "pretend GPU"), (-9, "", "pretend GPU")],
)
def test_an_exit_with_no_exception(tmp_path, code, output, expected):
    stop = stop_at_exit(
        tmp_path, "sm_80", "3.7.1", ProbeResult("", None, "passed", output=output), code
    )
    assert (stop.stopped_by or stop.kind, output in stop.error) == (expected, True)


@pytest.mark.parametrize(
    ("body", "is_safe"),
    [
        ("for at in range(0, n, BLOCK): load(x + at + arange(0, BLOCK))", True),
        ("for at in tl.range(0, n, 2 * BLOCK): load(x + at)", True),
        ("for at in range(tl.cdiv(n, BLOCK)): load(x + at * BLOCK)", True),
        ("for at in range(tl.cdiv(n, div=BLOCK)): load(x + at * BLOCK)", True),
        ("for at in range(tl.cdiv(div=BLOCK, x=n)): load(x + at * BLOCK)", True),
        ("for _ in range(tl.cdiv(BLOCK, div=16)): x += 16", False),
        ("m = (n + BLOCK - 1) // BLOCK\n for _ in range(m): x += BLOCK * stride", True),
        ("load(x + arange(0, BLOCK), arange(0, BLOCK) < n)", False),
        ("for row in range(n): load(x + row * n + arange(0, BLOCK))", False),
        ("part = tl.program_id(0)\n load(x + part * BLOCK + arange(0, BLOCK))", False),
        # Other kernels read one state for each block.
        ("for at in range(tl.cdiv(n, BLOCK)): store(states + at, load(x + at * BLOCK))", False),
        ("for at in range(0, n, BLOCK): store(states + at // BLOCK, 1)", False),
    ],
)
def test_a_block_shrinks_only_if_the_kernel_steps_by_it_or_it_is_tuned(body, is_safe):
    arguments = (Argument("BLOCK", CONSTANT, "128"),)
    record = KernelRecord(2, "k", f"def k(BLOCK):\n {body}", arguments, {}, "3.7.1")
    assert safe_to_shrink(record, ()) == ["BLOCK"] * is_safe
    assert safe_to_shrink(record, ["BLOCK"]) == ["BLOCK"]


def test_our_import_hook_stays_in_front(tmp_path):
    code = (
        "import sys; from tritondoctor.probes.watch import hooks; hooks.install(sys.argv[1]); "
        "sys.meta_path.insert(0, 'theirs'); "
        "print(type(sys.meta_path[0]).__name__, sys.meta_path[1])"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=ROOT, text=True)
    assert output.split() == ["_Finder", "theirs"]


def test_a_projects_own_folder_named_torch_is_not_taken_for_torch(tmp_path):
    real = tmp_path / "checkout/torch/_tensor.py"
    real.parent.mkdir(parents=True)
    real.touch()
    files = ["/env/site-packages/torch/nn.py", str(real), "/project/tests/torch/test_a.py"]
    assert place_of([(file, 7, "f") for file in files]) == "/project/tests/torch/test_a.py:7"
