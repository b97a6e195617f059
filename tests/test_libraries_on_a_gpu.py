"""Real libraries on a real GPU. The fla fault needs Hopper and Triton 3.6."""

import pytest

from .support.downloads import faulty_fla, release
from .support.environment import in_front
from .test_libraries import outcomes

pytestmark = pytest.mark.gpu
WORKING = {
    "fla-core": "0.6.2",
    "liger-kernel": "0.8.7",
    "sageattention": "1.0.6",
    "cut-cross-entropy": "25.1.1",
    "torchao": "0.18.0",
    "bitsandbytes": "0.51.0",
    "deepspeed": "0.20.3",
    "openai-whisper": "20250625",
}


def beside(real, releases):
    for name, version in releases.items():
        real.variables.update(in_front(real, "PYTHONPATH", release(name, version)))
    return real


def test_working_libraries_are_called_and_healthy(real):
    result = beside(real, WORKING).run("check")
    assert (result.ids("error", "warning"), result.report["verdict"]) == ([], "healthy")
    assert dict.fromkeys(WORKING, "called").items() <= outcomes(result).items()


@pytest.mark.parametrize("name", WORKING)
def test_a_working_library_passes_in_depth(real, name):
    result = beside(real, {name: WORKING[name]}).run("check", "--library", name)
    # SageAttention's causal kernel really reads one scale too many, which a NaN there would show.
    warnings = ["out-of-bounds-access"] if name == "sageattention" else []
    assert (result.ids(), result.ids("warning")) == ([], warnings)
    assert outcomes(result) == {name: "called"}
    if name != "bitsandbytes":
        assert "agreed" in [one["status"] for one in result.report["environment"]["cross_check"]]


@pytest.mark.parametrize(
    ("name", "version", "cause"),
    [
        ("bitsandbytes", "0.45.0", "triton-api-removed"),
        ("openai-whisper", "20240930", "library-incompatible"),
    ],
)
def test_a_release_that_is_too_old_is_named(real, name, version, cause):
    finding = beside(real, {name: version}).run("check").finding(cause)
    assert finding["summary"].startswith(f"{name} {version} is too old for Triton")


def test_flas_wrong_gradients_are_suspected_and_then_found(real):
    real.variables.update(in_front(real, "PYTHONPATH", faulty_fla(real.folder)))
    assert real.run("check").ids("error", "warning") == ["kernel-miscompiled"]
    result = real.run("check", "--library", "fla-core")
    finding = result.finding("kernel-miscompiled")
    assert (result.status, result.ids()) == (1, ["kernel-miscompiled"])
    assert finding["summary"].startswith("prepare_wy_repr_bwd_kernel (fla-core 0.4.1)")
    assert "against plain torch, the gradient" in "\n".join(finding["evidence"])
    assert finding["fixes"][0]["verified"]
