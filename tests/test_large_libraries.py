"""Large libraries with all that they depend on. Each test installs several GB."""

import pytest

from .support.owners import UV, call
from .test_libraries import outcomes

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("large")]
TORCH = "torch==2.11.0"


def install(env, *arguments):
    call(env, UV, "pip", "install", "--prerelease=allow", *arguments)
    return env


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("vllm", "0.26.0"),
        ("sglang", "0.5.17"),
        ("flashinfer-python", "0.6.14"),
        ("unsloth", "2026.10.9"),
    ],
)
def test_it_is_read_by_default_and_run_when_named(online, name, version):
    env = install(online, f"{name}=={version}", TORCH)
    plain, named = env.run("check"), env.run("check", "--library", name)
    assert (plain.ids(), named.ids()) == ([], [])
    assert outcomes(plain)[name] not in ("imported", "called")
    assert outcomes(named)[name] in ("imported", "called")


def test_a_real_binary_beside_another_torch_is_named(online):
    env = install(online, TORCH, "numpy")
    finding = (
        install(env, "--no-deps", "vllm==0.11.0").run("check").finding("extension-abi-mismatch")
    )
    said = "\n".join(finding["evidence"])
    assert "vllm 0.11.0 needs _ZN" in said and "built for CUDA 12" in said
