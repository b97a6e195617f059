"""Real faults in the compiler, the headers, the linker and ptxas. Each printed fix is run."""

import pytest

from .standin import Card
from .support.downloads import NEWEST_TRITON, release, tritons

QUICK = ("probe", "c-compiler")


@pytest.mark.parametrize("triton", tritons("2.3.1", NEWEST_TRITON))
def test_with_no_gpu_it_compiles_and_ends_unverified(env, triton):
    result = env.with_torch().with_package("triton", triton).run("check")
    if triton != "2.0.0":
        assert (result.status, result.report["verdict"]) == (0, "unverified")
        assert result.statuses("compile") == ["passed"]
    assert result.statuses("import") + result.statuses("c-compiler") == ["passed", "passed"]
    assert result.statuses("launch") == ["skipped"]


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("/missing/gcc", "c-compiler-missing"),
        ("gcc -m64", "c-compiler-broken"),
        ("", "c-compiler-broken"),
        ("/usr", "c-compiler-broken"),
        ("/bin/false", "c-compiler-broken"),
        ("/bin/true", "c-compiler-broken"),
    ],
)
def test_a_bad_cc(stack, compiler, cause):
    stack.assert_cured(stack.run(*QUICK, CC=compiler), cause, *QUICK, CC=compiler)


def test_no_compiler_on_the_path(stack):
    result = stack.run(*QUICK, PATH=str(stack.work))
    assert result.ids() == ["c-compiler-missing"]


def test_a_compiler_without_c99(stack):
    compiler = str(stack.script("old gcc", 'exec gcc -std=gnu89 "$@"'))
    result = stack.run(*QUICK, CC=compiler)
    assert "C99" in result.finding("c-compiler-broken")["evidence"][0]
    stack.assert_cured(result, "c-compiler-broken", *QUICK, CC=compiler)


@pytest.mark.slow
def test_one_missing_header_is_one_finding_on_many_gpus(env):
    result = env.with_gpus(Card(), Card()).run("check", CC=env.blind_compiler())
    assert result.ids("error", "warning") == ["python-headers-missing"]
    finding = result.finding("python-headers-missing")
    assert finding["probes"] == ["c-compiler", "launch"]
    assert "Python.h: No such file" in finding["evidence"][0]
    assert finding["fixes"][0]["verified"] is True
    assert result.statuses("thread") == ["skipped", "skipped"]


def test_only_libcuda_so_1_for_a_triton_that_links_libcuda_so(env):
    env.with_gpus(triton="3.2.0")
    (env.driver / "libcuda.so").unlink()
    arguments = ("probe", "c-compiler", "launch")
    env.assert_cured(env.run(*arguments), "libcuda-not-found", *arguments)


def test_only_libcuda_so_1_is_enough_for_a_later_triton(env):
    env.with_gpus()
    (env.driver / "libcuda.so").unlink()
    assert env.run(*QUICK).statuses("c-compiler") == ["passed"]


def test_a_wrong_libcuda_path(env):
    result = env.with_gpus().run(*QUICK, TRITON_LIBCUDA_PATH="/missing")
    env.assert_cured(result, "libcuda-not-found", *QUICK, TRITON_LIBCUDA_PATH="/missing")


def test_a_ptxas_override_that_fails(stack):
    variables = {"TRITON_PTXAS_PATH": stack.failing_ptxas()}
    result = stack.run("probe", "compile", **variables)
    stack.assert_cured(result, "ptxas-incompatible", "probe", "compile", **variables)


def test_an_older_tritons_real_ptxas(stack):
    (ptxas,) = release("triton", "2.0.0").rglob("ptxas")
    result = stack.run("probe", "compile", TRITON_PTXAS_PATH=str(ptxas))
    assert result.ids() == ["ptxas-incompatible"]
    assert result.finding("ptxas-incompatible")["fixes"][0]["verified"] is True


def test_a_triton_without_its_ptxas(env):
    env.with_torch().with_own_copy("triton", "3.7.1")
    (env.site / "triton/backends/nvidia/bin/ptxas").unlink()
    result = env.run("probe", "compile")
    assert result.ids() == ["ptxas-missing"]
    assert (
        "--force-reinstall --no-deps triton==3.7.1"
        in result.finding("ptxas-missing")["fixes"][0]["command"]
    )


@pytest.mark.parametrize("arch", ["sm_120", "sm_61"])
def test_a_gpu_that_this_triton_cannot_compile_for(env, arch):
    result = (
        env.with_torch().with_package("triton", "3.2.0").run("probe", "compile", "--arch", arch)
    )
    assert result.ids() == ["triton-arch-unsupported"]


def test_two_faults_are_both_reported_and_both_cured(env):
    variables = {"CC": "/missing/gcc", "TRITON_PTXAS_PATH": env.failing_ptxas()}
    arguments = ("probe", "c-compiler", "compile", "launch")
    result = env.with_gpus().run(*arguments, **variables)
    assert result.ids() == ["c-compiler-missing", "ptxas-incompatible"]
    fixes = [finding["fixes"][0] for finding in result.report["findings"][:2]]
    assert [fix["verified"] for fix in fixes] == [True, True]
    cured = env.after(" && ".join(fix["command"] for fix in fixes), *arguments, **variables)
    assert cured.statuses("launch") == ["passed"]


def test_a_fix_uncovers_the_fault_behind_it(env):
    result = env.with_gpus(triton="2.3.1").run("probe", "launch", "autograd", CC="/missing/gcc")
    assert result.ids() == ["c-compiler-missing", "autograd-thread-context"]
    hidden = result.finding("autograd-thread-context")
    assert hidden["evidence"][0] == "found after the fix for c-compiler-missing"
    assert any(fix["verified"] for fix in hidden["fixes"])


def test_a_fix_that_does_not_help_is_not_first(stack):
    stack.write("include/stdlib.h", "#error no C library here\n")
    for name in ("gcc", "clang"):
        stack.script(f"bin/{name}", f'exec /usr/bin/gcc -I{stack.folder}/include "$@"')
    finding = stack.run(*QUICK, PATH=f"{stack.folder}/bin:/usr/bin:/bin").finding(
        "c-compiler-broken"
    )
    assert [fix["verified"] for fix in finding["fixes"]] == [True, False]
    assert finding["fixes"][0]["command"] == "export CC=/usr/bin/gcc"


def test_what_looks_broken_and_works(stack):
    variables = {"TRITON_PTXAS_PATH": "/missing", "CUDA_HOME": "/missing"}
    result = stack.run("check", TRITON_CACHE_DIR=str(stack.folder / "not/yet"), **variables)
    assert not result.ids("error", "warning")
    assert "but Triton uses" in result.finding("env-var-invalid")["evidence"][0]
    assert not (stack.folder / "not").exists()
