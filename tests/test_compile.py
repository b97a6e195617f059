"""`compile`, with real Tritons and no GPU."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import tritondoctor

from .support.downloads import EVERY_TRITON, NEWEST_TRITON, release, tritons
from .support.environment import ROOT, doctor
from .support.programs import EXAMPLES, watch
from .test_libraries import GELU, GELU_FILES, stand_in

ATTENTION = EXAMPLES / "attention.py"
TREES = ROOT / "tests/programs/argument_trees.py"
SAVED_RECORDS = ROOT / "tests/saved_kernels"
TUNED = """
import torch, triton, kernels
configs = [triton.Config({{"BLOCK_K": k}}, num_stages=3) for k in {sizes}]
a, b, c = torch.zeros(3, 128, 512, device="cuda", dtype=torch.float16)
for _ in range(2):
    triton.autotune(configs, [])(kernels.matmul)[(1,)](a, b, c, 512, BLOCK=128)
"""


def downloaded(env, *versions):
    """As if `--triton` had fetched them before."""
    folder = env.home / ".cache/tritondoctor/triton"
    folder.mkdir(parents=True, exist_ok=True)
    for version in versions:
        name = f"{version}-python3.{sys.version_info.minor}-x86_64"
        (folder / name).symlink_to(release("triton", version))
    return [f"--triton={version}" for version in versions]


def compile_(env, *arguments, as_json=True, **variables):
    options = ["--python", env.python, *(["--json"] if as_json else [])]
    variables = {**env.variables, "PYTHONPATH": str(EXAMPLES), **variables}
    return doctor("compile", *options, *arguments, variables=variables, cwd=env.work)


def program(env, source):
    return ["--", "python", env.write("work/program.py", source)]


def cells(result, kernel=None):
    found = {}
    for one in result.report["compilations"]:
        if kernel in (None, one["kernel"]):
            found.setdefault((one["gpu"], one["triton"]), []).append(one)
    return found


def statuses(result):
    return [one["status"] for one in result.report["compilations"]]


def run_reproducer(env, triton):
    variables = {**env.variables, "PYTHONPATH": str(release("triton", triton))}
    command = [env.python, "repro.py"]
    return subprocess.run(command, env=variables, cwd=env.work, capture_output=True, text=True)


@pytest.mark.slow
def test_the_sageattention_table(stack):
    """What people found on a V100, an RTX 2080 Ti and an RTX 5090."""
    stack.with_package("sageattention", "1.0.6")
    options = ["--library=sageattention", *downloaded(stack, "3.2.0"), "--triton=3.7"]
    options += ["--gpu=V100", "--gpu=RTX 2080 Ti", "--gpu=8.6", "--gpu=RTX 5090"]
    result = compile_(stack, *options, "--reproducer=repro.py")
    first = {key: (c[0]["status"], c[0]["shared"]) for key, c in cells(result, "_attn_fwd").items()}
    assert first == {
        ("sm_70", "3.2.0"): ("failed", None),
        ("sm_75", "3.2.0"): ("fits", 34_816),
        ("sm_86", "3.2.0"): ("fits", 90_112),
        ("sm_120", "3.2.0"): ("crashed", None),
        ("sm_70", "3.7.1"): ("failed", None),
        ("sm_75", "3.7.1"): ("failed", None),
        ("sm_86", "3.7.1"): ("fits", 90_124),
        ("sm_120", "3.7.1"): ("fits", 90_124),
    }
    assert result.status == 1
    assert result.ids() == ["triton-arch-unsupported", "triton-compiler-crash"]
    assert "'tt.fp_to_fp' op operand #0" in run_reproducer(stack, "3.2.0").stderr
    text = " ".join(compile_(stack, *options, as_json=False).stdout.split())
    assert "Triton 3.2.0 fails ok ok crashes Triton 3.7.1 (yours) fails fails ok ok" in text
    assert "on RTX 2080 Ti, use Triton 3.2.0, the nearest that compiles it, with torch 2.6" in text


@pytest.mark.parametrize("triton", tritons(NEWEST_TRITON)[4:])
def test_attention_fits_an_a100_and_not_an_rtx_3090(stack, triton):
    options = [*downloaded(stack, triton), "--gpu=A100", "--gpu=RTX 3090", "--reproducer=repro.py"]
    result = compile_(stack, *options, "--", "python", ATTENTION)
    large = result.report["compilations"][1]
    assert (result.status, statuses(result)) == (1, ["fits", "too-large"])
    assert large["shared"] > large["limit"] == 101_376
    assert f"Required: {large['shared']}, " in run_reproducer(stack, triton).stderr
    fix = result.finding("shared-memory-exceeded")["fixes"][0]
    cured = program(stack, ATTENTION.read_text().replace("num_stages=3", fix["code"]))
    assert compile_(stack, options[0], "--gpu=8.6", *cured).status == 0


def test_a_dry_run_carries_an_everyday_program_and_tells_it_its_gpu(stack):
    source = (ROOT / "tests/programs/everyday_cuda.py").read_text()
    result = compile_(stack, "--gpu=T4", "--gpu=MI300", *program(stack, source))
    assert (result.status, result.report["environment"]["matrix"]["stops"]) == (0, [])
    blocks = {gpu: [c["config"]["BLOCK"] for c in cell] for (gpu, _), cell in cells(result).items()}
    assert blocks == {"sm_75": [32] * 5, "gfx942": [256] * 5}
    assert set(statuses(result)) == {"fits"}
    assert result.report["verdict"] == "unverified"


@pytest.mark.parametrize("triton", tritons(NEWEST_TRITON)[-5:])
def test_tuples_descriptors_wrapped_pointers_and_gluon(stack, triton):
    source, options = TREES.read_text(), [*downloaded(stack, triton), "--gpu=H100"]
    result = compile_(stack, *options, *program(stack, source))
    assert (result.status, statuses(result)) == (0, ["fits"] * 4)

    broken = source.replace("(y, z), (32, 32)", "(y, z), (32, 24)")
    result = compile_(stack, *options, "--reproducer=repro.py", *program(stack, broken))
    assert (result.ids(), statuses(result)) == (["kernel-error"], ["failed", *["fits"] * 3])
    assert "must be a power of 2" in run_reproducer(stack, triton).stderr


def test_too_many_threads_get_each_vendors_advice(stack):
    source = "import torch, kernels\nx = torch.ones(8, device='cuda')\n"
    source += "kernels.double[(1,)](x, x, BLOCK=8, num_warps=64)"
    result = compile_(stack, "--gpu=A100", "--gpu=MI300", *program(stack, source))
    nvidia, amd = (finding["why"] for finding in result.report["findings"])
    assert result.ids() == ["launch-config-invalid"] * 2
    assert "Grid axes" in nvidia and "AMD" in amd


def test_an_autotuned_kernel_works_if_one_config_does(stack):
    mixed = program(stack, TUNED.format(sizes=(256, 32)))
    result = compile_(stack, "--gpu=8.6", *mixed, as_json=False)
    assert result.status == 0
    assert "matmul loses 1 of 2 configs on sm_86" in result.stdout
    result = compile_(stack, "--gpu=8.6", *program(stack, TUNED.format(sizes=(256, 128))))
    assert (result.ids(), statuses(result)) == (["shared-memory-exceeded"], ["too-large"] * 2)


def test_a_program_that_stops_on_its_values_keeps_its_kernels_and_is_no_pass(stack):
    source = ATTENTION.read_text() + "assert out.abs().max() > 1\nexit(float(out.sum()) == 0)"
    options = ["--gpu=A100", "--fail-on=warning"]
    result = compile_(stack, *options, *program(stack, source), as_json=False)
    text = " ".join(result.stdout.split())
    assert (result.status, "ok so far" in text) == (1, True)
    assert "the program stopped on a made-up value" in text and "error[" not in text


@pytest.mark.slow
def test_a_program_that_never_ends_is_stopped(stack):
    source = ATTENTION.read_text() + "while True: pass"
    result = compile_(stack, "--gpu=A100", "--timeout=20", *program(stack, source))
    assert statuses(result) == ["fits"]
    assert "no new kernel for 20 s" in result.report["environment"]["matrix"]["stops"][0]["error"]


ANNOTATED_GLOBAL = """
import torch, triton, triton.language as tl
ONE: tl.constexpr = 1

@triton.jit
def fill(out):
    tl.store(out, ONE)

fill[(1,)](torch.empty(1, device="cuda"))
"""


def test_an_annotated_global_is_a_constant_only_where_triton_takes_it_for_one(stack):
    tritons = downloaded(stack, "3.1.0", "3.6.0")
    result = compile_(stack, "--gpu=A100", *tritons, *program(stack, ANNOTATED_GLOBAL))
    verdicts = {one["triton"]: one["status"] for one in result.report["compilations"]}
    assert verdicts == {"3.1.0": "fits", "3.6.0": "failed"}


def test_a_mistake_in_the_kernel_gets_the_compilers_reason(stack):
    result = compile_(stack, "--gpu=A100", "--", "python", EXAMPLES / "kernel_error.py")
    assert result.ids() == ["kernel-error"]
    assert "must be a power of 2" in result.report["compilations"][0]["reason"]


@pytest.mark.slow
def test_a_library_that_one_triton_rejects(stack):
    stack.with_package("fla-core", "0.4.2").with_package("einops", "0.8.1")
    stack.with_package("packaging", "25.0")
    result = compile_(stack, "--library=fla", "--gpu=A100", *downloaded(stack, NEWEST_TRITON))
    assert (result.status, result.ids()) == (1, ["library-incompatible"])
    assert "was removed in Triton 3.9" in result.finding("library-incompatible")["evidence"][-1]


def test_a_torch_that_cannot_load_beside_a_triton_is_not_the_programs_fault(stack):
    part = "import triton\nif triton.__version__ < '3.2': import triton.knobs\n"
    stack.write("extra/torch/_inductor/part.py", part)
    source = "import runpy; runpy.run_path('../extra/torch/_inductor/part.py'); import attention"
    result = compile_(stack, "--gpu=A100", *downloaded(stack, "3.0.0"), *program(stack, source))
    assert (result.status, list(cells(result))) == (0, [("sm_80", "3.0.0")])
    assert result.report["environment"]["matrix"]["stops"][0]["kind"] == "impossible"


def test_a_hang_costs_one_cell_and_is_not_remembered(stack):
    real = next(release("triton", "3.7.1").rglob("ptxas"))
    body = (
        f'case "$*" in *sm_75*) [ -e {stack.folder}/mended ] || sleep 600;; esac; exec {real} "$@"'
    )
    options = ["--gpu=T4,A100", "--timeout=8", SAVED_RECORDS / "format-1"]
    hanging = {"TRITON_PTXAS_PATH": str(stack.script("ptxas", body))}
    result = compile_(stack, *options, **hanging)
    assert (statuses(result), result.ids("warning")) == (["timeout", "fits"], ["probe-timeout"])
    stack.write("mended", "")
    assert statuses(compile_(stack, *options, **hanging)) == ["fits", "fits"]


def test_results_are_kept(stack):
    real = next(release("triton", "3.7.1").rglob("ptxas"))
    counting = stack.script("ptxas", f'echo >> {stack.folder}/calls; exec {real} "$@"')
    for gpu, compiles in (("T4", True), ("RTX 2080", False), ("A100", True)):
        calls = stack.write("calls", "")
        compile_(stack, "--gpu", gpu, SAVED_RECORDS / "format-1", TRITON_PTXAS_PATH=str(counting))
        assert bool(calls.read_text()) == compiles


def test_a_librarys_dry_run_is_kept_until_the_library_is_edited(stack):
    source = f"open({str(stack.folder / 'imports')!r}, 'a').write('+')" + GELU
    stand_in(stack, "deepspeed", "0.16.4", "", GELU_FILES)
    stack.write(stack.site / GELU_FILES[1], source)
    for edit, block, imports in ((False, 64, "+"), (False, 64, "+"), (True, 32, "++")):
        if edit:
            stack.write(stack.site / GELU_FILES[1], source.replace("BLOCK=64", "BLOCK=32"))
        [compiled] = compile_(stack, "--library=deepspeed", "--gpu=T4").report["compilations"]
        assert compiled["config"]["BLOCK"] == block
        assert (stack.folder / "imports").read_text() == imports


def test_records_and_the_cache_of_a_run_compile_for_another_gpu(env):
    env.with_gpus()
    records, cache = env.folder / "records", env.home / ".triton/cache"
    watch(env.folder, [env.python, ATTENTION], env.variables, ["--record", records])
    needs = []
    for folder in (records, cache):
        result = compile_(env, "--gpu=8.6", folder)
        assert result.ids() == ["shared-memory-exceeded"]
        assert result.finding("shared-memory-exceeded")["fixes"][0]["code"] == "num_stages=2"
        needs.append(result.report["compilations"][0]["shared"])
    assert needs[0] == needs[1]
    assert "chosen for another GPU" in compile_(env, "--gpu=8.6", records, as_json=False).stdout
    assert list(cells(compile_(env, records))) == [("sm_80", "3.7.1")]
    other = compile_(env, *downloaded(env, NEWEST_TRITON), cache)
    assert (other.status, "needs --triton 3.7" in other.stderr) == (2, True)


@pytest.mark.slow
def test_a_long_name_comes_whole_from_a_cache(env):
    name = "attend_" * 30
    source = ATTENTION.read_text().replace("attend", name)
    subprocess.run(
        [env.python, env.write("k.py", source)], env=env.with_gpus().variables, check=True
    )
    [compiled] = compile_(env, env.home / ".triton/cache").report["compilations"]
    assert compiled["kernel"] == name


@pytest.mark.slow
def test_all_is_every_minor_release(stack):
    downloaded(stack, *EVERY_TRITON)
    result = compile_(stack, "--gpu=A100", "--triton=all", "--", "python", ATTENTION)
    found = {triton: cell[0]["status"] for (_, triton), cell in cells(result).items()}
    assert list(found) == list(EVERY_TRITON)
    assert {found[triton] for triton in EVERY_TRITON[4:]} == {"fits"}


def test_a_download_goes_to_the_doctors_cache_and_no_network_costs_only_that(stack):
    settings = {k: v for k, v in os.environ.items() if k.startswith(("PIP_", "UV_", "SSL_"))}
    options = ["--gpu=A100", "--triton=3.4", "--triton=3.7", SAVED_RECORDS / "format-1"]
    offline = compile_(stack, *options, as_json=False, **{**settings, "UV_OFFLINE": "1"})
    assert (offline.status, "could not be downloaded" in offline.stdout) == (0, True)
    before = sorted(stack.site.iterdir())
    result = compile_(stack, *options, **settings)
    assert "downloading triton==3.4.0" in result.stderr
    assert list(cells(result)) == [("sm_80", "3.4.0"), ("sm_80", "3.7.1")]
    assert sorted(stack.site.iterdir()) == before
    assert "downloading" not in compile_(stack, *options).stderr
    shutil.rmtree(stack.home / ".cache/tritondoctor")


def test_with_no_gpu_named_each_common_one_is_used_also_from_python(stack, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(stack.home))
    report = tritondoctor.compile(SAVED_RECORDS / "format-1", python=stack.python)
    assert {(one.gpu, one.status) for one in report.compilations} == {
        (gpu, "fits")
        for gpu in (
            "gfx90a",
            "gfx942",
            "gfx1100",
            *(f"sm_{a}" for a in (70, 75, 80, 86, 89, 90, 100, 120)),
        )
    }
    saved = stack.write("report.json", json.dumps(report.to_dict()))
    assert str(tritondoctor.load_report(saved)) == str(report)


def test_a_program_with_no_kernel_exits_2(stack):
    result = compile_(stack, "--gpu=T4", "-o", "r.json", *program(stack, "import missing_module"))
    assert (result.status, result.ids()) == (2, ["import-failed"])
    assert tritondoctor.load_report(stack.work / "r.json").verdict == "broken"
    assert "found no Triton kernel" in result.stderr and "missing_module" in result.stderr
