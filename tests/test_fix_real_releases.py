"""`fix` with real releases from the package indexes. Each test downloads some hundred MB."""

import pytest

from .support.environment import OWN_PACKAGES
from .support.owners import MISMATCH, UV, WRONG, call, micromamba, triton_in

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("has_pip", [True, False])
def test_a_real_triton_is_replaced_and_put_back(online, has_pip):
    env = online.with_torch()
    for entry in OWN_PACKAGES.glob("pip*") if has_pip else ():
        (env.site / entry.name).symlink_to(entry)
    call(env, UV, "pip", "install", "--no-deps", f"triton=={WRONG}")
    (env.site / "triton/_C/libtriton.so").unlink()
    assert env.run("check").status == 1

    result = env.run("fix", "--yes")
    findings = {finding["id"] for finding in result.report["report"]["findings"]}
    assert (result.status, MISMATCH in findings) == (0, False), result.stderr
    assert triton_in(env).startswith("3.7.")
    assert env.text("fix", "--undo").status == 0
    assert [record.name for record in env.site.glob("triton-*")] == [f"triton-{WRONG}.dist-info"]
    assert env.run("check").status == 1


def test_condas_missing_ptxas_comes_from_cuda_nvcc_tools(online):
    env, prefix = online, online.folder / "conda"
    env.python = prefix / "bin/python"
    env.variables.update(MAMBA_EXE=micromamba(), PATH=f"{prefix}/bin:/usr/bin:/bin")
    packages = ("python=3.11", "pytorch-cpu", "triton")
    call(env, micromamba(), "create", "-y", "-p", prefix, "-c", "conda-forge", *packages)
    call(env, micromamba(), "remove", "-y", "-p", prefix, "--force", "cuda-nvcc-tools")
    assert env.run("check").ids() == ["ptxas-missing"]
    assert env.text("fix", "--yes", "ptxas-missing").status == 0
    assert (prefix / "bin/ptxas").exists()
    assert env.text("fix", "--undo").status == 0
    assert env.run("check").ids() == ["ptxas-missing"]
