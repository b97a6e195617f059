"""Pins for many machines, pins that `--verify` installs, and pins from the real index."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from tritondoctor.model.evidence import Evidence
from tritondoctor.model.libraries import PINNED
from tritondoctor.packages import table
from tritondoctor.packages.machine import Overrides, machine_for
from tritondoctor.packages.solver import Constraints, NoPin, Problem

from .support.environment import DOCTOR, doctor, in_front
from .support.machines import alarms, machine, make_pin, pin
from .support.owners import UV

BROKEN_IMPORT = """import os, time
time.sleep(600 * os.path.exists("hang"))
raise OSError("libcudnn.so.9: cannot open shared object file")
"""
TORCHES = [known.version for known in table.releases("torch")]
LATER_TORCHES = TORCHES[TORCHES.index("2.11.0") :]


def from_pypi(version):
    return (
        f"{version}+{table.variant_name(table.find('torch', version).wheels['linux_x86_64'].cuda)}"
    )


def installed(solved, **hardware):
    """The machine after `pip install`, built without the solver's own code."""
    exact = dict(r.split("==") for r in solved.requirements if "==" in r)
    torch = exact.pop("torch")
    numpy = "1.26.4" if "numpy<2" in solved.requirements else "2.2.0"
    evidence = machine(
        torch if "+" in torch else from_pypi(torch), numpy=numpy, **exact, **hardware
    )
    packages = []
    for package in evidence.packages:
        known = table.find(package.name, package.version)
        wheel = known.wheel("linux_x86_64") if known and "+" not in package.version else None
        packages.append(replace(package, built_for_cuda=wheel.cuda if wheel else None))
    return replace(evidence, packages=tuple(packages))


@settings(max_examples=20)
@given(
    archs=st.lists(
        st.sampled_from([61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121]), min_size=1, max_size=3
    ),
    driver=st.sampled_from(
        ["470.57.02", "525.60.13", "550.54.14", "570.26", "580.65.06", "595.45.04"]
    ),
    minor=st.integers(8, 15),
    companions=st.sets(st.sampled_from(PINNED)),
    torch=st.sampled_from(TORCHES),
    latest=st.booleans(),
)
def test_each_pin_passes_the_doctors_rules_and_is_a_fixed_point(
    archs, driver, minor, companions, torch, latest
):
    hardware = {"archs": archs, "driver": driver, "python": f"3.{minor}.5"}
    try:
        solved = pin(
            machine(from_pypi(torch), None, **hardware), companions=tuple(companions), latest=latest
        )
    except NoPin as failure:
        assert failure.reasons
        assert failure.hints
        return
    assert companions <= {Requirement(line).name for line in solved.requirements}
    after = installed(solved, **hardware)
    assert alarms(after) == {}
    again = pin(after)
    assert (again.requirements, again.changes) == (solved.requirements, ())


@pytest.fixture
def broken_wheels(env):
    """A folder that an installer takes for its index, holding a torch that cannot be imported."""
    for name, version in (("torch", "2.8.0"), ("triton", "3.4.0")):
        with zipfile.ZipFile(env.work / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                f"{name}/__init__.py",
                BROKEN_IMPORT,
            )
            record = f"{name}-{version}.dist-info"
            wheel.writestr(
                f"{record}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            )
            wheel.writestr(
                f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr(f"{record}/RECORD", "")
    # uv learns of the folder only through pip's setting.
    env.variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(env.work), UV_OFFLINE="1")
    if shutil.disk_usage(env.temp).free < 11 << 30:
        pytest.skip("--verify wants 10 GB free")
    return env


def put_uv_on_path(env):
    """As a link, since the doctor takes its own folder off PATH."""
    (env.folder / "uv").symlink_to(UV)
    env.variables.update(in_front(env, "PATH", env.folder))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_verify_reports_a_set_that_fails_and_cleans_up(broken_wheels, installer):
    env = broken_wheels
    if installer == "uv":
        put_uv_on_path(env)
    result = env.text("pin", "--torch", "2.8", "--verify", "-o", "out.txt")
    assert result.status == 1
    assert "FAILED: cuda-library-missing" in result.stderr
    assert not (env.work / "out.txt").exists()
    assert not list(env.temp.iterdir()) + list(env.site.iterdir())


def test_verify_cleans_up_on_ctrl_c(broken_wheels):
    env = broken_wheels
    env.write("work/hang", "")
    command = [*DOCTOR, "pin", "--torch", "2.8", "--verify", "--python", env.python]
    with subprocess.Popen(
        command, env=env.variables, cwd=env.work, stderr=subprocess.PIPE
    ) as process:
        assert any(b"Running the probes" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not list(env.temp.iterdir())


def pypi_only_pins():
    pins = {}
    choices = [c for n in range(4) for c in itertools.combinations(PINNED, n)]
    for torch, minor, companions in itertools.product(TORCHES, range(8, 16), choices):
        target = machine_for(Evidence(), Overrides(("A100",), "595", f"3.{minor}", "linux_x86_64"))
        problem = Problem(target, Evidence(), Constraints(companions, torch))
        if problem.first_solution() and not (solved := make_pin(problem)).index_url:
            pins[solved.requirements] = f"3.{minor}"
    return pins


@pytest.mark.slow
def test_every_pypi_only_pin_resolves():
    def complaint(requirements, python):
        target = ["--python-version", python, "--python-platform", "x86_64-manylinux_2_28"]
        command = [sys.executable, "-m", "uv", "pip", "compile", "-q", *target, "-"]
        done = subprocess.run(
            command, input="\n".join(requirements), capture_output=True, text=True
        )
        return done.returncode and (requirements, done.stderr)

    pins = pypi_only_pins()
    with ThreadPoolExecutor(6) as pool:
        assert list(filter(None, pool.map(complaint, pins, pins.values()))) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        *(f"--torch {series} --with xformers" for series in ("2.1", "2.6", "2.10")),
        # From here on companions declare ranges, and one of them was untrue.
        *(f"--torch {s}" for s in dict.fromkeys(map(table.series, LATER_TORCHES))),
    ],
)
def test_a_real_install_of_each_era_raises_no_alarm(online, flags):
    arguments = [*flags.split(), "--with", "torchvision,torchaudio", "--verify"]
    # Without pip's settings, which may cap torch or offer a CPU build of it.
    put_uv_on_path(online)
    online.variables.pop("PIP_FIND_LINKS", None)
    result = online.run("pin", *arguments, UV_NO_CACHE="1", PIP_CONFIG_FILE=os.devnull)
    assert result.status == 0, result.stderr
    assert "passed import, c-compiler, cache, extensions, compile" in result.report["verification"]


@pytest.mark.slow
def test_the_real_vllm_xformers_and_flash_attn_for_driver_535():
    platform = ("--python-version", "3.11", "--platform", "linux_x86_64")
    flags = ("--with", "vllm,xformers,flash-attn", "--gpu", "A100", "--driver", "535", *platform)
    lines = doctor("pin", *flags, "--json").report["requirements"]
    versions = dict(line.split("==") for line in lines if "==" in line)
    assert {"xformers", "flash-attn"} <= set(versions)
    assert tuple(map(int, versions["vllm"].split(".")[:2])) >= (0, 11)
