"""The cross-check from end to end, with real Triton. The stand-in decides what builds compute."""

import json
import signal
import stat
import subprocess

import pytest

from .support.downloads import NEWEST_TRITON, tritons
from .support.environment import DOCTOR, ROOT, doctor
from .support.programs import assert_diagnosis

PROGRAM = """
import torch, triton, triton.language as tl
@triton.jit
def model(source, target, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at))
x = torch.linspace(0.1, 0.9, 64).cuda()
y = torch.empty_like(x)
for _ in range(3):
    model[(1,)](x, y, BLOCK=64)
print(round(float(y.cpu().sum())), flush=True)
"""
WRONG_AT_4_WARPS = "x * (2 if warps == 4 and not is_set('DISABLE_PTXAS_OPT') else 1)"


def cross_check(env, model, *options, program=PROGRAM, launcher=(), prefix=()):
    script, saved = env.write("work/train.py", program), env.folder / "report.json"
    command = ("run", "--cross-check", *options, "-o", saved, "--", env.python, *launcher, script)
    variables = {**env.variables, "STANDIN_MODEL": model}
    result = doctor(*command, variables=variables, cwd=env.work, prefix=prefix)
    return result, json.loads(saved.read_text())


def outcomes(report):
    return [(k["status"], k["skipped_for"]) for k in report["environment"]["cross_check"]]


@pytest.mark.parametrize("triton", tritons(NEWEST_TRITON)[4:])
def test_a_healthy_kernel_needs_one_other_build_and_leaves_nothing(env, triton):
    result, report = cross_check(env.with_gpus(triton=triton), "x")
    assert (result.status, result.stdout, report["findings"]) == (0, "32\n", [])
    assert result.stderr.endswith("in 3 launches; no disagreement in 1 kernel\n")
    assert len(report["environment"]["cross_check"][0]["opinions"]) == 1
    assert not list(env.temp.iterdir())


def test_an_outvoted_build_is_named_with_the_builds_that_cure_it(env):
    result, report = cross_check(env.with_gpus(), WRONG_AT_4_WARPS)
    assert (result.status, result.stdout) == (0, "64\n")
    finding = assert_diagnosis(report, "kernel-miscompiled", "train.py:10", "target by 50%")
    offered = [fix["command"] or fix["code"] for fix in finding["fixes"] if fix["verified"]]
    assert offered == ["export DISABLE_PTXAS_OPT=1", "num_warps=8"]


def test_one_nan_is_a_disagreement(env):
    nan = "x.index_fill(0, torch.tensor(3), torch.nan)"
    model = f"{nan} if warps == 4 and not is_set('DISABLE_PTXAS_OPT') else x"
    _, report = cross_check(env.with_gpus(), model, program=PROGRAM.partition("print")[0])
    assert_diagnosis(report, "kernel-miscompiled", "target in 1 value")


@pytest.mark.parametrize(
    ("model", "status", "findings"),
    [
        ("x * (2 if warps == 8 else 1)", "agreed", []),
        ("x if warps != 8 else os.abort()", "agreed", []),
        pytest.param(
            "x * warps * (3 if is_set('DISABLE_PTXAS_OPT') else 1)",
            "no majority",
            ["kernel-miscompiled"],
            marks=pytest.mark.slow,
        ),
        ("torch.rand(64)", "unsteady", ["kernel-nondeterministic"]),
        ("(x * 1e4 + warps).sin()", "agreed", []),
    ],
    ids=[
        "wrong second opinion",
        "crashing second opinion",
        "all differ",
        "race",
        "ill-conditioned",
    ],
)
def test_what_is_no_error(env, model, status, findings):
    result, report = cross_check(env.with_gpus(), model)
    assert (result.status, outcomes(report)) == (0, [(status, None)])
    assert [(f["id"], f["severity"]) for f in report["findings"]] == [
        (f, "warning") for f in findings
    ]


def test_only_the_config_that_the_autotuner_chose_is_checked(env):
    tuned = """
configs = [triton.Config({"BLOCK": 64}, num_warps=n) for n in (1, 2, 4)]
times = iter([3, 1, 2])
timer = lambda launch, **_: (launch(), [next(times)] * 3)[1]
triton.autotune(configs, [], do_bench=timer)(model)[(1,)](x, y)
"""
    program = PROGRAM.partition("for _")[0] + tuned
    _, report = cross_check(env.with_gpus(), "x", program=program)
    assert [k["num_warps"] for k in report["environment"]["cross_check"]] == [2]


def test_a_result_that_depends_on_torch_empty(env):
    # The stand-in adds to its output, whatever the kernel says.
    program = PROGRAM.partition("print")[0]
    _, report = cross_check(env.with_gpus(), "x + y", program=program)
    finding = report["findings"][0]
    assert (finding["id"], report["environment"]["cross_check"][0]["fault"]["argument"]) == (
        "uninitialised-memory",
        "target",
    )


def test_tuning_in_place_a_later_shape_and_the_first_nan(env):
    more = """
timer = lambda launch, **_: (launch(), [1] * 3)[1]
@triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2)], [], do_bench=timer)
@triton.jit
def model_in_place(source, target):
    tl.store(target, tl.load(target) + tl.load(source))
model_in_place[(1,)](x, torch.ones(64, device="cuda"))
for rows in (1, 1, 2, 3):
    model[(1,)]((-x).cuda() if rows == 3 else x, torch.zeros(rows, 64, device="cuda"), BLOCK=64)
"""
    program = PROGRAM.partition("y = ")[0] + more
    _, report = cross_check(env.with_gpus(), "y + x.sqrt().square()", "--shapes=2", program=program)
    found = {finding["id"]: " ".join(finding["evidence"]) for finding in report["findings"]}
    assert set(found) - {"slow-compilation"} == {"autotuner-changes-inputs", "nan-produced"}
    assert "launch 4 of it put nan in target (3, 64)" in found["nan-produced"]
    assert len(report["environment"]["cross_check"]) == 1 + 2


def test_what_is_too_large_or_follows_pointers_is_skipped_and_counted(env):
    more = """
@triton.jit
def follow(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 1.0)
follow[(1,)](torch.zeros(1, dtype=torch.int64, device="cuda"))
model[(1,)](x, torch.zeros(1 << 19, device="cuda"), BLOCK=32)
"""
    result, report = cross_check(env.with_gpus(), "x", "--input-limit", "1", program=PROGRAM + more)
    assert [why for _, why in outcomes(report)] == [None, "pointers in tensors", "inputs too large"]
    assert result.stderr.endswith("no disagreement in 1 kernel, 2 skipped\n")


def test_arguments_of_every_kind_are_recorded_and_launched_again(env):
    program = (ROOT / "tests/programs/argument_trees.py").read_text()
    _, report = cross_check(env.with_gpus(), "x", program=program)
    assert outcomes(report) == [("agreed", None)] * 4


def test_a_full_disk_costs_the_check_and_not_the_program(env):
    program = PROGRAM.replace("torch.empty_like(x)", 'torch.zeros(12 << 20, device="cuda")')
    mount = env.with_gpus().mounted(env.temp, "size=40m")
    result, report = cross_check(env, "x", program=program, prefix=mount)
    assert (result.status, result.stdout) == (0, "32\n")
    assert outcomes(report) == [("skipped", "no room on disk")]


def test_many_ranks_check_a_kernel_once(env):
    start = "[s.Popen([sys.executable, sys.argv[1]]) for _ in range(2)]"
    twice = f"import subprocess as s, sys; [process.wait() for process in {start}]"
    result, report = cross_check(env.with_gpus(), "x", launcher=("-c", twice))
    assert (result.stdout, outcomes(report)) == ("32\n32\n", [("agreed", None)])


def test_it_is_reported_after_ctrl_c(env):
    script = env.with_gpus().write("work/train.py", PROGRAM + "__import__('time').sleep(600)")
    command = [*DOCTOR, "run", "--cross-check", "--", env.python, script]
    variables = {**env.variables, "STANDIN_MODEL": "x"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "no disagreement in 1 kernel" in process.stderr.read()
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize("with_values", [False, True])
def test_records_are_kept_and_hold_values_only_with_the_cross_check(env, with_values):
    script, folder = env.with_gpus().write("work/train.py", PROGRAM), env.work / "kept"
    options = ["--record", folder, *(["--cross-check"] if with_values else [])]
    result = doctor(
        "run", *options, env.python, script, variables={**env.variables, "STANDIN_MODEL": "x"}
    )
    (record,) = folder.glob("*.json")
    assert json.loads(record.read_text())["grid"] == [1, 1, 1]
    assert [file.stat().st_size for file in folder.glob("*/*")] == (
        [256, 256] if with_values else []
    )
    assert ("with the values" if with_values else "with no tensor's values") in result.stderr
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_record_folder_that_cannot_be_written_stops_before_the_program():
    result = doctor("run", "--record", "/proc/none", "echo", "ran")
    assert (result.status, result.stdout) == (2, "")
    assert "--record /proc/none" in result.stderr
