"""docs/examples, under real Triton and the stand-in driver."""

import json
import signal

import pytest

from .standin import Card
from .support.downloads import NEWEST_TRITON, tritons
from .support.environment import OWN_PACKAGES, doctor, record_distribution
from .support.programs import EXAMPLES, ON_ONE_GPU, assert_diagnosis, watch


def run_example(env, name, *launcher, **variables):
    command = [env.python, *launcher, EXAMPLES / name]
    return watch(env.folder, command, {**env.variables, **variables})


def run_code(env, code, *launcher):
    return run_example(
        env, env.write("work/test_program.py", code), *launcher, PYTHONPATH=str(EXAMPLES)
    )


@pytest.mark.parametrize("name", ["cpu_tensor.py", "segfault.py"])
def test_example(env, name):
    result, report = run_example(env.with_gpus(), name)
    assert_diagnosis(report, *ON_ONE_GPU[name])
    assert result.status == (-signal.SIGSEGV if name == "segfault.py" else 1)
    assert "watcher.py" not in result.stderr


@pytest.mark.parametrize("triton", tritons("2.1.0", NEWEST_TRITON))
def test_a_grid_over_the_limit(env, triton):
    _, report = run_example(env.with_gpus(triton=triton), "large_grid.py")
    assert_diagnosis(report, *ON_ONE_GPU["large_grid.py"])


@pytest.mark.parametrize("triton", tritons(NEWEST_TRITON))
def test_the_config_that_is_offered_really_fits(env, triton):
    _, report = run_example(env.with_gpus(triton=triton), "shared_memory.py")
    finding = assert_diagnosis(report, *ON_ONE_GPU["shared_memory.py"], "allows 166,912")
    stages, block = (fix["code"] for fix in finding["fixes"])
    assert stages == ("num_stages=2" if triton < "2.2" else "num_stages=3")
    source = (EXAMPLES / "shared_memory.py").read_text()
    assert run_code(env, source.replace("num_stages=6", stages))[0].status == 0
    assert block.startswith("BLOCK")


def test_a_clean_run_ends_with_one_line(env):
    result, report = run_example(env.with_gpus(), "clean.py")
    assert (result.status, result.stdout, report["findings"]) == (0, "done\n", [])
    assert result.stderr == "tritondoctor: watched 2 Triton kernels in 5 launches; no fault seen\n"


def test_a_handled_failure_is_not_blamed_for_a_later_one(env):
    source = (
        (EXAMPLES / "clean.py")
        .read_text()
        .replace("except Exception:", "except Exception:\n    __import__('traceback').print_exc()")
    )
    result, report = run_code(env.with_gpus(), source + "raise ValueError('my own bug')\n")
    assert (result.status, report["findings"]) == (1, [])
    assert result.stderr.endswith("no known cause\n")


@pytest.mark.parametrize(("peer_access", "severity"), [(False, "error"), (True, "warning")])
def test_tensors_on_another_gpu(env, peer_access, severity):
    result, report = run_example(
        env.with_gpus(Card(), Card(), peer_access=peer_access), "wrong_device.py"
    )
    words = ("wrong_device.py:8", "source is on cuda:1", "the current device is cuda:0")
    finding = assert_diagnosis(report, "wrong-current-device", *words, severity=severity)
    assert "with torch.cuda.device(source.device)" in finding["fixes"][0]["code"]
    assert result.status == (not peer_access)


def test_the_autograd_thread(env):
    _, report = run_example(env.with_gpus(triton="2.3.1"), "backward_thread.py")
    assert_diagnosis(
        report, "autograd-thread-context", "backward_thread.py:18", "has no CUDA context"
    )


def test_a_compiler_abort(env):
    result, report = run_example(env.with_gpus(triton="2.0.0"), "compiler_abort.py")
    assert result.status == -signal.SIGABRT
    assert_diagnosis(
        report,
        "triton-compiler-crash",
        "kernel either at",
        "while it was compiled",
        "in ttir_to_ttgir",
    )


def test_a_direct_compile_that_aborts_triton_2_0_0_names_its_kernel(env):
    kernel = (EXAMPLES / "compiler_abort.py").read_text().split("either[(1,)]")[0]
    direct = (
        "hints = triton.compiler.instance_descriptor()\n"
        "triton.compile(either, signature='*fp32,i32', constants={2: 128}, configs=[hints], cc=80)"
    )
    result, report = run_code(env.with_gpus(triton="2.0.0"), kernel + direct)
    assert result.status == -signal.SIGABRT
    assert_diagnosis(report, "triton-compiler-crash", "kernel either at", "while it was compiled")


def test_torchruns_ranks_with_one_fault_are_one_finding(env):
    env.with_gpus(Card(), Card(), Card())
    launcher = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=3",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    )
    result, report = run_example(env, "stray_context.py", *launcher)
    assert result.status == 0
    assert_diagnosis(
        report, "stray-context", "stray_context.py:8 (ranks 1, 2)", "on cuda:0", severity="warning"
    )


def test_looking_for_contexts_reads_no_files(env):
    """Reading the process's memory map at every look would hold up the program."""
    code = """
import sys, time, clean
opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(details[0]))
time.sleep(0.5)
print(opened, len(sys._current_frames()))
"""
    assert run_code(env.with_gpus(Card(), Card()), code)[0].stdout == "done\n[] 2\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_failure_in_a_multiprocessing_worker(env, method):
    code = f"""
import multiprocessing, sys, torch
def work():
    import cpu_tensor
if __name__ == "__main__":
    worker = multiprocessing.get_context("{method}").Process(target=work, name="trainer")
    worker.start()
    worker.join()
"""
    assert_diagnosis(run_code(env.with_gpus(), code)[1], "cpu-tensor-argument", "(trainer)")


SPAWNED = """
import logging, torch, triton
from kernels import double
def work(rank):
    on_cpu, on_gpu = torch.ones(16), torch.ones(16, device="cuda")
    try:
        double[(1,)](on_cpu, on_gpu, BLOCK=16)
    except ValueError:
        logging.exception("falling back")
    {ending}
if __name__ == "__main__":
    torch.multiprocessing.start_processes(work, start_method="fork")
"""


def test_a_worker_is_blamed_for_its_last_failure_even_inside_the_autotuner(env):
    configs = "[triton.Config({'BLOCK': size}) for size in (8, 16)]"
    timer = "lambda launch, **_: launch()"
    ending = f"triton.autotune({configs}, [], do_bench={timer})(double)[(1,)](on_gpu, on_cpu)"
    _, report = run_code(env.with_gpus(), SPAWNED.format(ending=ending))
    finding = assert_diagnosis(report, "cpu-tensor-argument", "test_program.py:10")
    assert finding["evidence"][1:] == ["target is on the CPU"]


def test_a_worker_is_not_blamed_for_a_failure_that_it_logged_and_survived(env):
    result, report = run_code(env.with_gpus(), SPAWNED.format(ending="open('/missing/data')"))
    assert (result.status, report["findings"]) == (1, [])


def test_a_crash_behind_tee(env):
    command = ["sh", "-c", f"{env.with_gpus().python} {EXAMPLES}/segfault.py | tee /dev/null"]
    result, report = watch(env.folder, command, env.variables)
    assert result.status == 0
    assert_diagnosis(report, *ON_ONE_GPU["segfault.py"])


# Before 3.0, Triton lets this mistake through to its optimiser, which fails without a place.
@pytest.mark.parametrize("triton", tritons("3.1.0", NEWEST_TRITON)[4:])
def test_a_mistake_in_the_kernel_is_placed_and_not_blamed_on_the_environment(env, triton):
    _, report = run_example(env.with_gpus(triton=triton), "kernel_error.py")
    finding = assert_diagnosis(report, *ON_ONE_GPU["kernel_error.py"][:-1])
    assert "environment is not at fault" in finding["why"]


def test_a_mistake_in_a_librarys_helper_names_the_library_and_the_helpers_line(env):
    source = (EXAMPLES / "kernels.py").read_text().replace("rows[:, None]", "rows[:, None, 1]")
    env.with_gpus().write(env.site / "tiles.py", source)
    record_distribution(env.site, "tiles", "1.2", files=["tiles.py"])
    program = (EXAMPLES / "shared_memory.py").read_text().replace("from kernels", "from tiles")
    words = ("kernel matmul (tiles 1.2) at", "test_program.py:7", "tiles.py:15: ")
    assert_diagnosis(run_code(env, program)[1], "kernel-error", *words)


DIRECT = """
import triton, kernels
from triton.backends.compiler import GPUTarget
kinds = dict(source="*fp32", target="*fp32", BLOCK="constexpr")
source = triton.compiler.ASTSource(kernels.double, kinds, dict(BLOCK={block}))
triton.compile(source, target=GPUTarget("cuda", 80, 32))
"""


def test_a_direct_compile_that_fails_names_its_kernel(env):
    _, report = run_code(env.with_gpus(), DIRECT.format(block=96))
    assert_diagnosis(report, "kernel-error", "kernel double at", "kernels.py:9")


def test_a_direct_compile_that_aborts_names_its_kernel(env):
    abort = "import os, triton.backends.nvidia.compiler as c\n"
    abort += "c.CUDABackend.make_ptx = lambda *_: os.abort()\n"
    _, report = run_code(env.with_gpus(), abort + DIRECT.format(block=16))
    assert_diagnosis(report, "triton-compiler-crash", "kernel double at", "while it was compiled")


BAD_ACCESS = """
import torch, kernels
x = torch.ones(4, 16, device="cuda")
kernels.double[(1,)](x, x, BLOCK=16)
kernels.gather[(1,)](x, x, 7, BLOCK=16)
raise RuntimeError("CUDA error: an illegal memory access was encountered")
"""


def test_an_illegal_access_lists_what_ran_since_the_last_good_point_and_is_not_rerun(env):
    script, saved = env.with_gpus().write("work/train.py", BAD_ACCESS), env.folder / "saved.json"
    variables = {**env.variables, "PYTHONPATH": str(EXAMPLES)}
    result = doctor("run", "--cross-check", "-o", saved, env.python, script, variables=variables)
    finding = assert_diagnosis(json.loads(saved.read_text()), "illegal-memory-access")
    assert finding["evidence"][2:] == [f"gather, first launched from {script}:5"]
    command = f"env CUDA_LAUNCH_BLOCKING=1 tritondoctor run -- {env.python} {script}"
    assert finding["fixes"][0]["command"] == command
    assert "skipped gather: it may have made the illegal access" in result.stderr


def test_a_setting_that_stops_torch_compile(stack):
    bad = {"TORCHINDUCTOR_COMPILE_THREADS": "auto"}
    program = (
        f"import os\nos.environ.update({bad})\nimport torch\ntorch.compile(abs)(torch.ones(1))"
    )
    finding = assert_diagnosis(run_code(stack, program)[1], "env-var-invalid", "THREADS=auto")
    assert finding["fixes"][0]["verified"] is True
    assert stack.run("probe", "import", **bad).ids() == ["env-var-invalid"]


def test_pytest_reports_only_the_failure_that_it_did_not_expect(env):
    env.with_gpus().write(env.site / "pytest.pth", str(OWN_PACKAGES))
    code = """
import pytest
def test_expected():
    with pytest.raises(ValueError):
        import cpu_tensor
def test_unexpected():
    import large_grid
def test_last():
    assert True
"""
    env.variables["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    result, report = run_code(env, code, "-m", "pytest", "-p", "no:cacheprovider")
    assert "1 failed, 2 passed" in result.stdout
    assert_diagnosis(report, "launch-config-invalid")


def test_any_other_failure_is_explained_with_this_environments_facts(env):
    result, report = run_example(env.with_gpus(), "cpu_tensor.py", PATH=str(env.work))
    assert result.status == 1
    assert_diagnosis(report, "c-compiler-missing", "Failed to find C compiler")
    assert report["environment"]["python"]["path"] == str(env.python)
