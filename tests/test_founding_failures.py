"""The five failures that the doctor exists for, with real Triton over the stand-in driver."""

import pytest

from .standin import Card
from .support.downloads import NEWEST_TRITON, tritons

RTX_3090 = Card("NVIDIA GeForce RTX 3090", 86)


@pytest.mark.parametrize("triton", tritons("2.3.1", "3.2.0", NEWEST_TRITON))
def test_every_triton_gets_its_true_diagnosis(env, triton):
    result = env.with_gpus(triton=triton).run("check")
    expected = {"triton-compiler-crash"} if triton == "2.0.0" else set()
    expected |= {"autograd-thread-context"} if triton < "3.2" else set()
    assert set(result.ids()) == expected
    assert result.status == bool(expected)
    for name in ("import", "c-compiler", "launch", "bf16-autotune", "contexts"):
        assert result.statuses(name) == ["passed"], name
    assert result.statuses("compile") == ["crashed" if triton == "2.0.0" else "passed"]
    if triton < "3.2":
        finding = result.finding("autograd-thread-context")
        assert ("Pointer" if triton == "2.0.0" else "invalid device context") in finding[
            "evidence"
        ][0]
        assert "--ignore autograd-thread-context" in finding["why"]
        assert "move to torch 2.6" not in finding["fixes"][0]["summary"]  # It is newer already.
        assert [fix["verified"] for fix in finding["fixes"] if fix["code"]] == [True, True]
    if triton > "2.0.0":
        (tuned,) = [p for p in result.report["probes"] if p["name"] == "bf16-autotune"]
        assert "Hardware limit: 166912" in tuned["facts"]["oversized_skipped"]


def test_triton_2_0_0_aborts_with_no_gpu(env):
    result = env.with_torch().with_package("triton", "2.0.0").run("check")
    assert result.ids() == ["triton-compiler-crash"]
    evidence = result.finding("triton-compiler-crash")["evidence"][0]
    assert "Argument rematerialization not implemented" in evidence
    assert "SIGABRT" in evidence
    assert not list(env.work.iterdir()), "the abort left a core file"


def test_an_ignored_finding_is_marked_and_does_not_count(env):
    env.with_gpus(triton="2.3.1")
    result = env.run("probe", "autograd", "--ignore", "autograd-thread-context")
    assert result.statuses("autograd") == ["failed"]
    assert result.finding("autograd-thread-context")["ignored"] is True
    assert (result.status, result.report["verdict"]) == (0, "unverified")


def test_a_triton_that_does_not_check_shared_memory(env):
    env.with_own_copy("triton", "3.2.0").with_gpus(RTX_3090, triton="3.2.0")
    compiler = env.site / "triton/compiler/compiler.py"
    env.write(compiler, compiler.read_text().replace("shared > max_shared", "shared < 0"))
    result = env.run("probe", "launch", "bf16-autotune")
    assert result.ids() == ["shared-memory-exceeded"]
    assert "invalid argument" in result.finding("shared-memory-exceeded")["evidence"][0]


@pytest.mark.parametrize(
    ("peer_access", "outcome"), [(False, "cannot be accessed"), (True, "ran with no error")]
)
def test_an_unguarded_launch_is_a_note(env, peer_access, outcome):
    result = env.with_gpus(Card(), Card(), peer_access=peer_access).run("probe", "device-switch")
    finding = result.finding("wrong-current-device")
    assert result.statuses("device-switch") == ["passed"]
    assert finding["severity"] == "note"
    assert outcome in finding["evidence"][0]


def test_a_kernel_cached_for_the_wrong_device_is_an_error(env):
    env.with_own_copy("triton", "3.2.0").with_gpus(Card(), Card(), triton="3.2.0")
    jit = env.site / "triton/runtime/jit.py"
    env.write(jit, jit.read_text().replace("self.cache[device]", "self.cache[0]"))
    result = env.run("probe", "launch", "device-switch")
    assert result.ids() == ["wrong-current-device"]
    assert "context is destroyed" in " ".join(result.finding("wrong-current-device")["evidence"])


def test_a_stray_context_from_backward_with_torch_xla(env):
    env.with_gpus(Card(), Card())
    env.write(
        env.site / "torch_xla/__init__.py",
        "import torch\ntorch.standin.backward_touches_device_0 = True\n",
    )
    result = env.run("probe", "contexts")
    assert result.statuses("contexts") == ["passed", "failed"]
    finding = result.finding("stray-context")
    assert "backward() opened one on cuda:0" in finding["evidence"][0]
    assert finding["fixes"][0]["verified"] is True


@pytest.mark.parametrize(
    ("statement", "severity"),
    [("torch.cuda.is_available()", "note"), ("torch.zeros(1, device='cuda')", "warning")],
)
def test_an_import_that_starts_cuda(env, statement, severity):
    env.with_gpus().write(env.site / "torch_xla/__init__.py", f"import torch\n{statement}\n")
    finding = env.run("probe", "contexts").finding("fork-after-cuda-init")
    assert finding["severity"] == severity
    assert "import torch_xla" in finding["evidence"][0]


def test_probes_run_in_fresh_processes_when_start_up_has_touched_cuda(env):
    env.with_gpus().at_start_up("import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\n")
    result = env.run("probe", "import", "launch")
    assert result.statuses("import") + result.statuses("launch") == ["passed", "passed"]
    assert not any("unconfirmed_error" in probe["facts"] for probe in result.report["probes"])
