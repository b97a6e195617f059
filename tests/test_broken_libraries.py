"""Native libraries that really fail to load, built here with gcc."""

import pytest

from .support.environment import record_distribution

IMPORT = ("probe", "import")


def wheel_with(env, name, path, code, *flags):
    soname = path.rsplit("/", 1)[1]
    library = env.library(env.site / path, code, f"-Wl,-soname,{soname}", *flags)
    record_distribution(env.site, name, "12.4.127", files=[path])
    return library


def torch_that_loads(env, library, requires=()):
    """As the real one does: a library, found by RUNPATH, which LD_LIBRARY_PATH outranks."""
    flags = [str(library), f"-Wl,--enable-new-dtags,-rpath,{library.parent}"]
    main = env.library(
        env.site / "torch/lib/libtorch.so",
        "int needed(void); int f(void) { return needed(); }",
        *flags,
    )
    env.write(env.site / "torch/__init__.py", f"import ctypes\nctypes.CDLL({str(main)!r})\n")
    env.write(env.site / "torch/version.py", "__version__ = '2.13.0+cu130'\ncuda = '13.0'\n")
    record_distribution(env.site, "torch", "2.13.0", requires)
    env.with_package("triton", "3.7.1")


@pytest.fixture
def jitlink(env):
    path = "nvidia/nvjitlink/lib/libnvJitLink.so.12"
    library = wheel_with(env, "nvidia-nvjitlink-cu12", path, "int needed(void) { return 1; }")
    torch_that_loads(env, library, ["nvidia-nvjitlink-cu12==12.4.127"])
    return library


def test_a_toolkit_library_that_shadows_the_wheels(env, jitlink):
    old = env.library("old cuda/libnvJitLink.so.12", "int other;")
    variables = {"LD_LIBRARY_PATH": f"/opt/mine:{old.parent}/"}
    result = env.run(*IMPORT, **variables)
    finding = result.finding("cuda-library-conflict")
    assert (
        f"{old} is loaded in place of the one from nvidia-nvjitlink-cu12" in finding["evidence"][1]
    )
    assert finding["fixes"][0]["command"] == "export LD_LIBRARY_PATH=/opt/mine"
    env.assert_cured(result, "cuda-library-conflict", *IMPORT, **variables)


def test_a_shadowing_library_that_works_is_a_note(env, jitlink):
    same = env.library("cuda/libnvJitLink.so.12", "int needed(void) { return 2; }")
    result = env.run(*IMPORT, LD_LIBRARY_PATH=str(same.parent))
    assert result.ids("error", "warning", "note") == ["cuda-library-conflict"]
    assert result.status == 0


def test_a_library_overwritten_by_another_wheel(env, jitlink):
    path = str(jitlink.relative_to(env.site))
    wheel_with(env, "nvidia-nvjitlink-cu11", path, "char padding[9000] = {1};")
    result = env.run(*IMPORT)
    assert result.ids() == ["cuda-library-conflict"]
    command = result.finding("cuda-library-conflict")["fixes"][0]["command"]
    assert "nvidia-nvjitlink-cu11 && " in command
    assert command.endswith("nvidia-nvjitlink-cu12==12.4.127")


def test_a_missing_library(env, jitlink):
    jitlink.unlink()
    result = env.run(*IMPORT)
    assert result.ids() == ["cuda-library-missing"]
    assert (
        "nvidia-nvjitlink-cu12==12.4.127"
        in result.finding("cuda-library-missing")["fixes"][0]["command"]
    )


def test_a_system_libstdcxx_that_is_too_old_is_not_sent_to_conda(cuda_stack):
    script = cuda_stack.write("versions", "GLIBCXX_3.4.99 { global: *; };")
    flags = f"-Wl,--version-script={script},-soname,libstdc++.so.6"
    newer = cuda_stack.library("newer/libstdc++.so.6", "void recent(void) {}", flags)
    flash_attn(cuda_stack, "void recent(void); void f(void) { recent(); }", newer)
    [fix] = cuda_stack.run("probe", "extensions").finding("libstdcxx-too-old")["fixes"]
    assert (fix["command"], "system's own copy" in fix["summary"]) == (None, True)


def test_an_old_libstdcxx_in_front(stack):
    script = stack.write("versions", "GLIBCXX_3.4 { global: *; };")
    old = stack.library(
        "conda/lib/libstdc++.so.6",
        "int x;",
        f"-Wl,--version-script={script},-soname,libstdc++.so.6",
    )
    result = stack.run(*IMPORT, LD_LIBRARY_PATH=str(old.parent))
    assert str(old) in result.finding("libstdcxx-too-old")["evidence"][0]
    stack.assert_cured(result, "libstdcxx-too-old", *IMPORT, LD_LIBRARY_PATH=str(old.parent))


@pytest.fixture
def cuda_stack(env):
    return env.with_torch("cuda").with_package("triton", "3.7.1")


def flash_attn(env, code, *flags):
    env.library(env.site / "flash_attn_2_cuda.so", code, *flags)
    env.write(env.site / "flash_attn/__init__.py", "import flash_attn_2_cuda\n")
    record_distribution(env.site, "flash-attn", "2.8.3", ["torch"])


def test_an_extension_built_for_another_torch(cuda_stack):
    flash_attn(cuda_stack, "int _ZN3c104goneEv(void); int f(void) { return _ZN3c104goneEv(); }")
    result = cuda_stack.run("probe", "extensions")
    assert result.ids() == ["extension-abi-mismatch"]
    assert result.statuses("extensions") == ["passed", "failed"]
    assert "--no-build-isolation" in result.finding("extension-abi-mismatch")["fixes"][0]["command"]


def test_an_extension_that_needs_a_newer_glibc(cuda_stack):
    script = cuda_stack.write("versions", "GLIBC_2.99 { global: future; };")
    newer = cuda_stack.library(
        "newer/libm.so.6", "int future;", f"-Wl,--version-script={script},-soname,libm.so.6"
    )
    flash_attn(cuda_stack, "extern int future; int f(void) { return future; }", str(newer))
    assert cuda_stack.run("probe", "extensions").ids() == ["glibc-too-old"]


def test_the_real_xformers_for_cuda_12_beside_a_cuda_13_torch(cuda_stack):
    cuda_stack.with_package("xformers", "0.0.35")
    predicted = cuda_stack.run("check", "--quick").finding("extension-abi-mismatch")
    assert predicted["severity"] == "warning"
    assert "is built for CUDA 12.8 (it links libcudart.so.12)" in predicted["evidence"][0]
    assert "xformers==0.0.36 mslk==1.3.0" in predicted["fixes"][0]["command"]
    assert cuda_stack.run("probe", "extensions").ids() == ["extension-abi-mismatch"]


def test_the_real_xformers_with_pypis_empty_mslk(env):
    env.with_gpus().with_package("xformers", "0.0.36").with_package("mslk", "0.0.0")
    result = env.run("probe", "xformers")
    assert result.ids() == ["mslk-missing"]
    assert "metadata-damaged" not in result.ids("note")
    assert "mslk==1.3.0" in result.finding("mslk-missing")["fixes"][0]["command"]


def test_the_real_torchvision_for_another_torch(stack):
    result = stack.with_package("torchvision", "0.21.0").run("probe", "extensions")
    assert result.ids() == ["extension-abi-mismatch"]
    assert "torchvision 0.21.0 requires torch==2.6.0" in " ".join(
        result.finding("extension-abi-mismatch")["evidence"]
    )
