import pytest
from hypothesis import given
from hypothesis import strategies as st

from tritondoctor.commands.reruns import find_culprits
from tritondoctor.model.evidence import Evidence
from tritondoctor.model.probes import ProbeResult

COMPILE = ("probe", "compile")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRITON_OVERRIDE_ARCH", "sm_90"),
        pytest.param("PTXAS_OPTIONS", "--no-such-flag", marks=pytest.mark.slow),
        ("TRITON_CACHE_MANAGER", "missing.module:Manager"),
    ],
)
def test_a_variable_that_breaks_the_compiler(stack, name, value):
    result = stack.run(*COMPILE, TRITON_PRINT_AUTOTUNING="1", **{name: value})
    assert result.ids() == ["env-var-invalid"]
    assert result.finding("env-var-invalid")["fixes"][0]["command"] == f"unset {name}"
    stack.assert_cured(result, "env-var-invalid", *COMPILE, **{name: value})


def test_a_variable_that_is_on_no_list_is_found_and_its_value_withheld(env):
    env.write(env.site / "torch/__init__.py", "import os\nassert 'SITE_POLICY' not in os.environ\n")
    noise = {f"NOISE_{number}": "1" for number in range(20)}
    result = env.run("probe", "import", SITE_POLICY="private-value", **noise)
    assert "import-failed" not in result.ids()
    assert result.finding("env-var-invalid")["fixes"][0]["command"] == "unset SITE_POLICY"
    assert "private-value" not in result.stdout


def test_a_header_folder_that_breaks_the_c_compiler(stack):
    stack.write("include/stdlib.h", "#error for another system\n")
    result = stack.run("probe", "c-compiler", CPATH=str(stack.folder / "include"))
    assert result.ids() == ["env-var-invalid"]


def test_the_interpreter_is_never_healthy(env):
    result = env.with_gpus().run("check", TRITON_INTERPRET="1")
    assert (result.status, result.report["verdict"]) == (0, "unverified")
    assert result.statuses("launch") == ["skipped"]
    assert result.finding("env-var-invalid")["fixes"][0]["verified"] is True


def test_a_quiet_change_is_a_warning(stack):
    assert stack.run("check", "--quick", TRITON_F32_DEFAULT="ieee").ids("warning") == [
        "env-var-invalid"
    ]
    assert stack.run("check", "--quick", "--fail-on", "warning", DISABLE_MMA_V3="1").status == 1
    assert stack.run("check", "--quick", "--fail-on", "warning", DISABLE_MMA_V3="0").status == 0


@given(st.sets(st.integers(0, 39), max_size=3))
def test_narrowing_finds_exactly_the_variables_at_fault(numbers):
    variables = {f"V{number}": "1" for number in range(40)}
    guilty = {f"V{number}" for number in numbers}
    result = ProbeResult("import", None, "failed")
    found = find_culprits(
        result, Evidence(), variables, lambda steps: guilty <= {s.name for s in steps}, wide=True
    )
    assert {culprit.name for culprit in found} == guilty
