"""`compile` on test suites and programs: what it sees, what it cannot, and its verdicts."""

import json
import subprocess
import sys

import pytest
from packaging.version import Version

from .support.downloads import NEWEST_TRITON, release, tritons
from .support.environment import ROOT, doctor
from .test_compile import compile_, downloaded, program, statuses
from .test_large_libraries import install

PROGRAMS = ROOT / "tests/programs"
PYTEST = ("pytest", "--noconftest", "-p", "no:cacheprovider", "-c", "/dev/null")
MANY_CONFIGS = """
import torch, triton, kernels
sizes = [(k, warps) for k in {sizes} for warps in (8, 4)]
configs = [triton.Config({{"BLOCK_K": k}}, num_warps=warps) for k, warps in sizes]
a = torch.zeros(128, 512, device="cuda", dtype=torch.float16)
triton.autotune(configs, [])(kernels.matmul)[(1,)](a, a, a, 512, BLOCK=32)
"""


def under_pytest(folder, *arguments):
    variables = {"PYTHONPATH": f"{release('triton', '3.7.1')}:{ROOT}", "HOME": str(folder)}
    command = [*PYTEST, *arguments]
    return doctor(
        "compile", "--json", "--gpu=A100", "--", *command, variables=variables, cwd=folder
    )


def test_a_suite_gets_past_its_checks_and_every_gap_is_named(tmp_path):
    result = under_pytest(tmp_path, PROGRAMS / "checks_of_values.py")
    blocks = {one["config"].get("BLOCK", 1) for one in result.report["compilations"]}
    assert (blocks, set(statuses(result))) == ({1 << n for n in range(10)}, {"fits"})
    matrix = result.report["environment"]["matrix"]
    stops = {s["test"].split("::")[1]: (s["kind"], s["stopped_by"]) for s in matrix["stops"]}
    assert stops == {
        "test_stops_on_a_value": ("stopped", "values"),
        "test_stops_on_no_value": ("broken", None),
        "test_stops_on_a_shape": ("stopped", "values"),
        "test_counts_compiled_graphs": ("stopped", "pretend GPU"),
        "test_needs_a_real_gpu": ("stopped", "pretend GPU"),
        "test_is_broken": ("broken", None),
    }
    gaps = {gap["test"].split("::")[1]: gap["kind"] for gap in matrix["gaps"]}
    assert gaps == {
        "test_reads_a_count": "blank integers",
        "test_wraps_inductor": "torch.compile",
        "test_counts_compiled_graphs": "torch.compile",
        "test_is_skipped": "skipped test",
    }
    assert (result.ids(), result.ids("warning")) == (["unknown-failure"] * 2, ["kernels-unchecked"])
    lines = result.finding("kernels-unchecked")["evidence"]
    assert len(lines) == 9 and all("checks_of_values.py:" in line for line in lines)


@pytest.mark.slow
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize("torch", ["2.6.0", "2.8.0", "2.11.0", "2.13.0", "2.16.0"])
def test_cuda_builds_of_torch_get_as_far(online, torch):
    env = install(online, f"torch=={torch}", "numpy", "pytest", "setuptools")
    suite = compile_(env, "--gpu=A100", "--", *PYTEST, PROGRAMS / "checks_of_values.py")
    assert statuses(suite) == ["fits"] * 17
    assert len(suite.report["environment"]["matrix"]["stops"]) == 6
    if Version(torch) >= Version("2.10"):  # It uses calls that the others lack.
        everyday = compile_(env, "--gpu=T4", "--", "python", PROGRAMS / "everyday_cuda.py")
        assert (everyday.status, everyday.report["environment"]["matrix"]["stops"]) == (0, [])


def test_a_file_that_skips_itself_is_not_broken(tmp_path):
    (tmp_path / "test_a.py").write_text("import pytest; pytest.importorskip('absent_library')")
    result = under_pytest(tmp_path, "test_a.py")
    assert (result.status, result.report["environment"]["matrix"]["stops"]) == (2, [])


def test_pytests_own_import_hook_does_not_hide_torch(tmp_path):
    source = PROGRAMS / "checks_of_values.py"
    rewritten = "python_files=torch/__init__.py triton/__init__.py"
    result = under_pytest(tmp_path, "-o", rewritten, f"{source}::test_numbers")
    assert (result.status, statuses(result)) == (0, ["fits"] * 2)


@pytest.mark.parametrize("triton", tritons(NEWEST_TRITON)[4:])
def test_verdicts_are_those_of_a_real_launch(stack, triton):
    options = [*downloaded(stack, triton), "--gpu=RTX 4090", "--"]
    result = compile_(stack, *options, "python", PROGRAMS / "tuners_and_fallbacks.py")
    found = [(f["severity"], f["id"], f["summary"]) for f in result.report["findings"]]
    assert sorted(found) == [
        ("error", "kernel-error", "Autotuning bad_config stops at a config that cannot run"),
        ("error", "launch-config-invalid", "RTX 4090 cannot launch tall_grid"),
        ("warning", "shared-memory-exceeded", "gives_up is too large for RTX 4090"),
    ]
    assert "axis 1 is 65,536" in result.finding("launch-config-invalid")["evidence"][0]


def test_a_fallback_that_fails_too_is_an_error(stack):
    source = (PROGRAMS / "tuners_and_fallbacks.py").read_text().partition("try:\n")[0]
    source += "try: steps_down[(1,)](a, 1024, 256)\nexcept triton.OutOfResources: raise"
    result = compile_(stack, "--gpu=RTX 4090", *program(stack, source))
    assert result.ids() == ["shared-memory-exceeded"]
    assert "at a kernel that cannot run" in result.finding("kernels-unchecked")["evidence"][0]
    codes = [fix["code"] for fix in result.finding("shared-memory-exceeded")["fixes"]]
    assert codes == ["num_stages=2", "BLOCK_K=128"]


PRECOMPILED = """
import torch, triton, triton.language as tl

@triton.jit
def fill(out, ONE: tl.constexpr):
    tl.store(out, ONE)

out = torch.empty(1, device="cuda")
fill.warmup(out, 1, grid=(1,))[(1, 1, 1)](out)
"""


@pytest.mark.parametrize(
    ("triton", "stops"), [("3.2.0", []), ("3.6.0", ["rejected"]), ("3.7.1", [])]
)
def test_a_compiled_kernel_takes_the_arguments_that_its_triton_wants(stack, triton, stops):
    options = [*downloaded(stack, triton), "--gpu=A100"]
    result = compile_(stack, *options, *program(stack, PRECOMPILED))
    assert [stop["kind"] for stop in result.report["environment"]["matrix"]["stops"]] == stops
    assert result.status == len(stops)


def test_autocast_gives_the_types_that_cudas_does(stack):
    source = PROGRAMS / "autocast_types.py"
    subprocess.run([sys.executable, source, stack.work / "real", "--fake"], check=True)
    compile_(stack, "--gpu=A100", "--", "python", source, "dry")
    assert (stack.work / "dry").read_text() == (stack.work / "real").read_text()


def test_first_fit_still_finds_a_fatal_config_and_a_baseline_accepts_it(stack):
    source = program(stack, MANY_CONFIGS.format(sizes=(64, 48, 32)))
    result = compile_(stack, "--gpu=8.6", "--first-fit", "-o", "known.json", *source)
    configs = [(c["config"]["BLOCK_K"], c["status"]) for c in result.report["compilations"]]
    assert (result.status, configs) == (1, [(48, "failed"), (48, "failed"), (32, "fits")])
    assert json.loads((stack.work / "known.json").read_text()) == result.report
    result = compile_(stack, "--gpu=8.6", "--first-fit", "--baseline=known.json", *source)
    assert (result.status, result.finding("kernel-error")["ignored"]) == (0, True)


@pytest.mark.parametrize("triton", tritons("3.2.0")[5:8])
def test_amd_needs_no_linker(stack, triton):
    options = [*downloaded(stack, triton), "--gpu=MI300"]
    assert statuses(compile_(stack, *options, ROOT / "tests/saved_kernels/format-1")) == ["fits"]
