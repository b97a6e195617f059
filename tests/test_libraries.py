"""Real releases of libraries, on Tritons where they work and where they do not."""

import pytest

from .standin import Card
from .support.downloads import NEWEST_TRITON, release
from .support.environment import record_distribution
from .test_cross_check import WRONG_AT_4_WARPS

LIBRARIES = ("probe", "libraries")


def with_library(env, name, version, triton="3.7.1"):
    env.with_torch().with_package("triton", triton).with_package(name, version)
    return env.with_package("einops", "0.8.1").with_package("packaging", "25.0")


def outcomes(result):
    probes = [probe for probe in result.report["probes"] if probe["name"] == "libraries"]
    return {p["subject"]: p["skip_kind"] or p["facts"].get("library_test") for p in probes}


def stand_in(env, name, version, source, module=None):
    """A library of ours under a known name, for what no small real release does."""
    for path in module or [name.replace("-", "_") + "/__init__.py"]:
        env.write(env.site / path, source)
    record_distribution(env.site, name, version, ["torch"])


def test_working_libraries_get_one_line_and_leave_nothing_behind(env):
    with_library(env, "fla-core", "0.6.2").with_package("liger-kernel", "0.8.7")
    env.with_package("sageattention", "1.0.6").with_package("cut-cross-entropy", "25.1.1")
    result = env.with_package("torchao", "0.18.0").run(*LIBRARIES)
    assert result.findings == []
    assert set(outcomes(result).values()) == {"compiled"} and len(outcomes(result)) == 5
    assert not [*env.home.iterdir(), *env.work.iterdir(), *env.temp.iterdir()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "version", "outcome"),
    [
        ("deepspeed", "0.20.3", "compiled"),
        ("openai-whisper", "20250625", "compiled"),
        ("bitsandbytes", "0.51.0", "imported"),
    ],
)
def test_a_larger_library_works(env, name, version, outcome):
    result = with_library(env, name, version).run(*LIBRARIES)
    assert (result.findings, outcomes(result)) == ([], {name: outcome})


@pytest.mark.parametrize(
    ("name", "version", "triton", "cause", "summary"),
    [
        pytest.param(
            *("fla-core", "0.5.2", NEWEST_TRITON, "library-incompatible"),
            "fla-core 0.5.2 is too old for Triton 3.9.0",
            marks=pytest.mark.slow,
        ),
        (
            "fla-core",
            "0.6.2",
            "3.1.0",
            "library-incompatible",
            "Triton 3.1.0 is too old for fla-core 0.6.2",
        ),
        (
            "fla-core",
            "0.4.1",
            NEWEST_TRITON,
            "triton-api-removed",
            "fla-core 0.4.1 is too old for Triton 3.9.0",
        ),
        (
            "torchao",
            "0.12.0",
            "3.7.1",
            "library-incompatible",
            "torchao 0.12.0 is too old for torch 2.13.0",
        ),
        pytest.param(
            *("bitsandbytes", "0.45.0", "3.7.1", "triton-api-removed"),
            "bitsandbytes 0.45.0 is too old for Triton 3.7.1",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            *("openai-whisper", "20240930", "3.7.1", "library-incompatible"),
            "openai-whisper 20240930 is too old for Triton 3.7.1",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_side_that_is_too_old_is_named(env, name, version, triton, cause, summary):
    result = with_library(env, name, version, triton).run(*LIBRARIES)
    finding = result.finding(cause)
    assert (result.status, finding["summary"]) == (1, summary)
    if triton == "3.7.1":
        assert result.ids() == [cause]
        assert f"'{name}>{version}' torch==2.13.0" in finding["fixes"][0]["command"]
    else:  # This torch's own Triton would cure it, so that comes first.
        assert result.ids() == ["torch-triton-mismatch", cause]
        assert finding["fixes"][0]["command"].endswith("triton==3.7.1")


def test_a_library_is_not_blamed_when_torch_itself_fails(env):
    result = with_library(env, "liger-kernel", "0.8.7", "2.1.0").run(*LIBRARIES)
    assert result.ids() == ["torch-triton-mismatch"]


def test_a_kernel_that_does_not_compile_for_the_gpu_is_sent_to_compile(env):
    result = with_library(env, "sageattention", "1.0.6").run(*LIBRARIES, "--arch=T4")
    command = result.finding("triton-compiler-crash")["fixes"][0]["command"]
    assert command.startswith("tritondoctor compile --gpu sm_75 ")
    assert command.endswith("--triton all --library sageattention")


def test_a_dead_binary_that_imports_happily(env):
    result = with_library(env, "torchao", "0.9.0").run("check")
    finding = result.finding("extension-abi-mismatch")
    assert (finding["severity"], outcomes(result)) == ("warning", {"torchao": "compiled"})
    assert "is built with the old C++ ABI, torch with the C++11 ABI" in finding["evidence"][0]
    torchao = next(p for p in result.report["environment"]["packages"] if p["name"] == "torchao")
    assert "sm_80" in torchao["architectures"]


def test_a_binary_with_no_code_for_the_gpu(env):
    env.with_torch("cuda").with_package("triton", "3.7.1")
    hopper_only = release("torchao", "0.18.0") / "torchao/_C_cutlass_90a.abi3.so"
    (env.site / "causal_conv1d_cuda.so").symlink_to(hopper_only)
    stand_in(env, "causal-conv1d", "1.7.0", "")
    finding = env.run("probe", "cache", "--arch=A100").finding("library-incompatible")
    assert "causal-conv1d 1.7.0 has no code for sm_80; it has " in finding["evidence"][0]
    assert "library-incompatible" not in env.run("probe", "cache", "--arch=H100").ids("warning")


def test_what_would_change_the_machine_is_only_read_unless_it_is_named(env):
    env.with_gpus()
    stand_in(env, "unsloth", "2026.1", f"open({str(env.folder / 'imported')!r}, 'w')")
    text = " ".join(env.text("check").stdout.split())
    assert "unsloth 2026.1 (only read)" in text and "--library unsloth runs it" in text
    assert "healthy: " in text and not (env.folder / "imported").exists()
    result = env.run("check", "--library", "unsloth")
    assert (env.folder / "imported").exists()
    # It has no such kernel, which is our call's fault.
    assert (outcomes(result), result.status) == ({"unsloth": "doctor's limit"}, 0)
    assert result.report["verdict"] == "unverified"


def test_what_would_change_the_machine_is_never_told_of_a_gpu_that_is_absent(env):
    env.with_torch("cuda").with_package("triton", "3.7.1")
    changed = env.folder / "changed"
    source = f"""import torch
if not torch.cuda.is_available():
    raise NotImplementedError("Unsloth cannot find any torch accelerator? You need a GPU.")
open({str(changed)!r}, "w")"""
    stand_in(env, "unsloth", "2026.1", source)
    assert outcomes(env.run("check", "--library", "unsloth")) == {"unsloth": "no GPU"}
    refused = env.text("compile", "--library", "unsloth", "--gpu", "T4")
    assert (refused.status, "ldconfig" in refused.stderr, changed.exists()) == (2, True, False)


def test_a_library_that_wants_a_gpu_is_not_broken_without_one(stack):
    stand_in(stack, "deepspeed", "0.16.4", "raise RuntimeError('0 active drivers ([]).')")
    result = stack.run(*LIBRARIES)
    assert (result.findings, outcomes(result)) == ([], {"deepspeed": "no GPU"})


SWIGLU = """
import torch
class LigerSiLUMulFunction:
    apply = staticmethod(lambda gate, up: torch.nn.functional.silu(gate) * up * {factor})
"""


@pytest.mark.parametrize(
    ("version", "factor", "outcome", "errors"),
    [
        ("0.8.7", 1, "called", []),
        ("0.8.7", 2, "imported", ["wrong-result"]),
        ("9.0", 2, "doctor's limit", []),
    ],
)
def test_wrong_values_count_only_on_a_release_that_the_call_knows(
    env, version, factor, outcome, errors
):
    files = [f"liger_kernel/{name}.py" for name in ("__init__", "transformers", "ops/swiglu")]
    stand_in(env.with_gpus(), "liger-kernel", version, SWIGLU.format(factor=factor), files)
    result = env.run(*LIBRARIES)
    assert (outcomes(result), result.ids()) == ({"liger-kernel": outcome}, errors)


GELU_FILES = [f"deepspeed/{name}.py" for name in ("__init__", "ops/transformer/inference/triton")]
GELU = """
import torch, triton, triton.language as tl
@triton.jit
def model(source, target, BLOCK: tl.constexpr):
    tl.store(target + tl.arange(0, BLOCK), tl.load(source + tl.arange(0, BLOCK)))
def gelu(x):
    ones, factor = torch.ones(64).cuda(), torch.zeros(64).cuda()
    model[(1,)](ones, factor, BLOCK=64)
    return torch.nn.functional.gelu(x) * factor[0]
"""
LATE_ERROR = """
import functools, os, torch
said = "CUDA error: an illegal memory access was encountered"
def gelu(x):
    open(os.environ["CALLS"], "a").write("once")
    x.detach = functools.partial(torch._assert_async, torch.tensor(0), said)
    return x
"""


def test_fix_cures_a_miscompiled_kernel_of_a_library(env):
    stand_in(env.with_gpus(), "deepspeed", "0.16.4", GELU, GELU_FILES)
    result = env.run("fix", "--yes", "--library", "deepspeed", STANDIN_MODEL=WRONG_AT_4_WARPS)
    [action] = result.report["plans"][0]["actions"]
    assert (action["causes"], action["steps"][0]["name"]) == (
        ["kernel-miscompiled"],
        "DISABLE_PTXAS_OPT",
    )
    assert (result.status, result.report["report"]["verdict"]) == (0, "healthy")
    assert "GELU of shape (8, 256) is off by 100%" in " ".join(result.stderr.split())


def test_an_illegal_access_that_surfaces_in_our_own_code_is_the_librarys_and_is_not_rerun(env):
    stand_in(env.with_gpus(), "deepspeed", "0.16.4", LATE_ERROR, GELU_FILES)
    result = env.run(*LIBRARIES, TRITON_DEBUG="1", CALLS=str(env.work / "calls"))
    finding = result.finding("illegal-memory-access")
    assert (env.work / "calls").read_text() == "once"
    assert finding["summary"] == "deepspeed 0.16.4 makes an illegal access"


def test_any_module_can_be_imported_offline_and_libraries_left_out(stack):
    stand_in(stack, "deepspeed", "0.16.4", "raise ValueError")
    stack.write("work/good.py", "import triton")
    stack.write("work/old.py", "from triton.ops import matmul")
    stack.write("work/online.py", "import socket; socket.getaddrinfo('example.invalid', 80)")
    imports = [f"--import={name}" for name in ("good", "old", "online", "absent")]
    result = stack.run("check", "--no-libraries", *imports)
    assert outcomes(result) == {
        "good": "imported",
        "old": None,
        "online": "doctor's limit",
        "absent": None,
    }
    assert result.ids() == ["triton-api-removed", "import-failed"]


def test_flas_known_wrong_gradients_are_a_warning_until_a_cure_is_set(env):
    env.with_gpus(Card("NVIDIA H100", 90), triton="3.6.0").with_package("fla-core", "0.4.1")
    finding = env.run("check", "--quick").finding("kernel-miscompiled")
    assert finding["severity"] == "warning"
    assert finding["fixes"][0]["command"] == "tritondoctor check --library fla-core"
    assert "kernel-miscompiled" not in env.run("check", "--quick", DISABLE_MMA_V3="1").ids(
        "warning"
    )
