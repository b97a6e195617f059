"""Packages that are absent, hidden, doubled, damaged, or that die on import."""

import shutil

import pytest

from .support.downloads import release
from .support.environment import doctor, record_distribution

IMPORT = ("probe", "import")


def test_no_torch_at_all(env):
    result = env.run("check")
    assert (result.status, result.ids()) == (1, ["torch-missing"])
    assert "torch==2.16.0 triton==3.9.0" in result.finding("torch-missing")["fixes"][1]["command"]


@pytest.mark.parametrize(("flavour", "severity"), [("cuda", "error"), ("cpu", "note")])
def test_no_triton(env, flavour, severity):
    finding = env.with_torch(flavour).run("check", "--quick").finding("triton-missing")
    assert finding["severity"] == severity


@pytest.mark.parametrize(
    ("ending", "cause", "status", "said"),
    [
        ("os.abort()", "import-failed", "crashed", "SIGABRT"),
        ("ctypes.string_at(0)", "import-failed", "crashed", "SIGSEGV"),
        ("os._exit(0)", "import-failed", "crashed", "exited with status 0"),
        ("raise SystemExit(0)", "import-failed", "failed", "SystemExit"),
        ("time.sleep(600)", "probe-timeout", "timeout", "deadline"),
    ],
)
def test_a_torch_that_dies_on_import(env, ending, cause, status, said):
    code = f"import ctypes, os, time\nprint('last words', flush=True)\n{ending}\n"
    env.write(env.site / "torch/__init__.py", code)
    result = env.run(*IMPORT, "--timeout", "2" if status == "timeout" else "60")
    assert result.ids()[-1] == cause
    assert result.statuses("import") == [status]
    evidence = " ".join(result.finding(cause)["evidence"])
    assert said in evidence
    assert "last words" in evidence


@pytest.mark.parametrize("name", ["triton.py", "torch.py", "triton/__init__.py"])
def test_a_file_in_the_working_folder_is_named_and_never_run(stack, name):
    path = stack.write(f"work/{name}", "open('ran', 'w')\n")
    result = stack.run(*IMPORT)
    assert result.ids() == ["package-shadowed"]
    assert str(path) in result.finding("package-shadowed")["evidence"][0]
    assert not (stack.work / "ran").exists()
    command = result.finding("package-shadowed")["fixes"][0]["command"]
    assert not stack.after(command, "check", "--quick").ids()


@pytest.mark.parametrize("names", [["random.py"], ["__init__.py", "torch.py"]])
def test_a_name_that_breaks_only_some_scripts_is_a_warning(stack, names):
    for name in names:
        stack.write(f"work/{name}", "")
    assert stack.run("check", "--quick").finding("package-shadowed")["severity"] == "warning"


def test_a_standard_module_replaced_through_pythonpath(stack):
    result = stack.run(*IMPORT, PYTHONPATH=str(stack.write("code/random.py", "").parent))
    assert result.ids() == ["env-var-invalid"]
    assert result.finding("env-var-invalid")["fixes"][0]["command"] == "unset PYTHONPATH"


def test_a_failure_that_does_not_recur_is_a_note(stack):
    code = "import os\nif not os.path.exists('once'):\n    open('once', 'w')\n    os.abort()\n"
    stack.write(stack.site / "xformers/__init__.py", code)
    stack.write(stack.site / "xformers/ops.py", "")
    result = stack.run(*IMPORT)
    assert (result.status, result.ids("note")) == (0, ["intermittent-failure"])


def test_a_bare_folder_hides_nothing(stack):
    (stack.work / "triton").mkdir()
    assert not stack.run("check", "--quick").ids("error", "warning")


def test_files_named_like_the_doctors_own_imports_do_not_break_it(stack):
    for name in ("rich", "typer", "packaging", "pynvml"):
        stack.write(f"work/{name}.py", "raise SystemExit(9)\n")
    assert stack.text("check", "--quick").status == 0


@pytest.mark.parametrize("name", ["triton.py", "triton/__init__.py"])
def test_an_impostor_on_pythonpath(stack, name):
    stack.write(f"my code/{name}", "")
    variables = {"PYTHONPATH": f"/src/hf_text_generation_inference:{stack.folder}/my code"}
    result = stack.run(*IMPORT, "compile", **variables)
    assert result.ids() == ["package-shadowed"]
    assert (
        result.finding("package-shadowed")["fixes"][0]["command"]
        == "export PYTHONPATH=/src/hf_text_generation_inference"
    )
    stack.assert_cured(result, "package-shadowed", *IMPORT, "compile", **variables)


def test_another_version_in_front_is_a_warning_whose_fix_is_not_an_install(stack):
    result = stack.run("check", "--quick", PYTHONPATH=str(release("triton", "3.2.0")))
    assert result.ids("error", "warning") == ["package-shadowed", "torch-triton-mismatch"]
    assert result.finding("torch-triton-mismatch")["fixes"][0]["command"] == "unset PYTHONPATH"


def test_a_fix_that_no_probe_can_test_here_is_not_called_useless(stack):
    result = stack.run("probe", "launch", PYTHONPATH=str(release("triton", "3.2.0")))
    assert result.finding("package-shadowed")["fixes"][0]["verified"] is None


def test_a_broken_copy_in_the_user_site(stack):
    config = stack.folder / "venv/pyvenv.cfg"
    config.write_text(config.read_text().replace("packages = false", "packages = true"))
    user_site = stack.home / ".local" / stack.site.relative_to(stack.folder / "venv")
    stack.write(user_site / "triton/__init__.py", "__version__ = '2.1.0'\nimport triton._C\n")
    # A virtual environment comes before the user site, so install as a system Python would.
    system = stack.folder / "system"
    system.mkdir()
    for entry in stack.site.glob("triton*"):
        entry.rename(system / entry.name)
    stack.at_start_up(f"import sys\nsys.path.append({str(system)!r})\n")
    result = stack.run(*IMPORT)
    assert result.finding("package-shadowed")["fixes"][0]["command"] == "export PYTHONNOUSERSITE=1"
    stack.assert_cured(result, "package-shadowed", *IMPORT)


def test_two_distributions_in_one_folder(stack):
    record_distribution(stack.site, "pytorch-triton", "3.1.0+cf34004b8a")
    record_distribution(stack.site, "tritonclient", "2.50.0")
    finding = stack.run("check", "--quick").finding("triton-duplicate")
    assert finding["severity"] == "warning"
    assert finding["evidence"] == [
        "pytorch-triton 3.1.0+cf34004b8a and triton 3.7.1 are installed into one folder"
    ]
    assert finding["fixes"][0]["command"].endswith("--no-deps triton==3.7.1")


@pytest.mark.parametrize("lost", ["__init__.py", "_C/libtriton.so", "runtime"])
def test_a_half_removed_triton(env, lost):
    env.with_torch().with_own_copy("triton", "3.7.1")
    path = env.site / "triton" / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = env.run(*IMPORT, "compile")
    assert result.ids() == ["triton-duplicate"]
    assert f"is missing its file triton/{lost}" in result.finding("triton-duplicate")["evidence"][0]


def test_no_setuptools_for_a_triton_that_needs_it(env):
    env.with_torch().with_package("triton", "3.2.0")
    for entry in env.site.glob("setuptools*"):
        entry.unlink()
    result = env.run(*IMPORT, "compile")
    assert result.ids() == ["setuptools-missing"]
    assert result.finding("setuptools-missing")["fixes"][0]["command"].endswith(
        "--upgrade setuptools"
    )


def test_damaged_metadata_costs_nothing(stack):
    (record_distribution(stack.site, "torchaudio", "2.11.1") / "METADATA").write_bytes(
        b"\xff\0" * 99
    )
    (stack.site / "nvidia_cublas-x.dist-info").write_text("")
    result = stack.run("check", "--quick")
    packages = {p["name"]: p for p in result.report["environment"]["packages"]}
    assert packages["torchaudio"]["version"] == "2.11.1"
    assert packages["torchaudio"]["metadata_damaged"]
    assert result.ids("error", "warning", "note") == ["metadata-damaged"]


def test_a_triton_whose_internals_moved_is_skipped_with_a_note(env):
    env.with_torch().with_own_copy("triton", "3.7.1")
    entry = env.site / "triton/compiler/__init__.py"
    env.write(entry, entry.read_text() + "\nASTSource = lambda: None\n")
    result = env.run("probe", "compile")
    assert (result.status, result.statuses("compile")) == (0, ["skipped"])
    assert result.ids("error", "warning", "note") == ["probe-unsupported"]


def test_rocm_gets_no_nvidia_alarm(env):
    env.with_torch("rocm").with_package("triton", "3.7.1").with_driver(nvml_error=18)
    result = env.run("probe", "compile", "contexts", "c-compiler")
    assert [p["status"] for p in result.report["probes"]] == ["passed", *["unsupported"] * 2]
    assert result.report["environment"]["selected_devices"] == [0]
    assert not result.ids("error", "warning")


def test_the_doctors_own_packages_are_hidden_from_the_target(env):
    code = "import importlib.util as u\n"
    code += "raise RuntimeError([u.find_spec(n) for n in ('typer', 'job', 'probes')])"
    env.write(env.site / "torch/__init__.py", code)
    result = doctor(*IMPORT, "--json", "--python", env.python, variables=env.variables)
    assert result.report["probes"][0]["error"] == "RuntimeError: [None, None, None]"


def test_records_left_by_removed_packages_are_only_a_note(env):
    env.with_torch()
    for name in ("torchvision-0.1.0", "xformers-0.0.22", "flash_attn-2.8.0"):
        (env.site / f"{name}.dist-info").mkdir()
    record_distribution(env.site, "bitsandbytes", "0.45.1")
    result = env.run("probe", "import", "extensions")
    assert result.ids("error", "warning") == []
    assert len(result.finding("metadata-damaged")["evidence"]) == 4


def test_explain_adds_this_machines_facts_on_request(stack):
    log = stack.write(
        "work/log", "RuntimeError: 0 active drivers ([]). There should only be one.\n"
    )
    assert stack.run("explain", log).ids() == ["torch-cpu-build"]
    assert doctor("explain", log, "--json").ids() == []


def test_an_old_triton_with_no_gpu_gets_one_small_command_and_no_false_trial(env):
    shown = env.with_torch().with_package("triton", "2.3.1").text("check").stdout
    assert shown.count("triton==3.7.1") == 1
    assert not any(words in shown for words in ("uninstall", "torch==", "did not help"))
