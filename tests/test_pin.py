import itertools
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

from tritondoctor.compat import table
from tritondoctor.compat.machine import Overrides, machine_for
from tritondoctor.compat.pin import make_pin
from tritondoctor.compat.solver import NoPin, Problem, Wishes
from tritondoctor.model.evidence import Evidence
from tritondoctor.model.libraries import PINNED

from .standin import Card
from .support.environment import DOCTOR, in_front
from .support.machines import alarms, machine
from .support.owners import UV

BROKEN_IMPORT = """import os, time
time.sleep(600 * os.path.exists("hang"))
raise OSError("libcudnn.so.9: cannot open shared object file")
"""
TORCHES = [known.version for known in table.releases("torch")]
LATER_TORCHES = TORCHES[TORCHES.index("2.11.0") :]


def pin(evidence, **wishes):
    return make_pin(Problem(machine_for(evidence), evidence, Wishes(**wishes)))


def from_pypi(version):
    return (
        f"{version}+{table.variant_name(table.find('torch', version).wheels['linux_x86_64'].cuda)}"
    )


@pytest.mark.parametrize(
    ("evidence", "wishes", "expected"),
    [
        (machine(), {}, "torch==2.8.0 triton==3.4.0"),
        (machine("2.2.2+cu121", "2.2.0"), {}, "torch==2.6.0 triton==3.2.0 setuptools"),
        (machine("2.1.2+cu121", "2.1.0"), {}, "torch==2.1.2 triton==2.1.0 numpy<2 setuptools"),
        (machine("2.11.0+cu130", "3.6.0", archs=(70,)), {}, "torch==2.11.0+cu126 triton==3.6.0"),
        (machine("2.6.0+cu124", "3.2.0", archs=(80, 120)), {}, "torch==2.7.1+cu128 triton==3.3.1"),
        (machine("2.7.1+cu126", "3.3.1", archs=(75,)), {}, "torch==2.8.0 triton==3.4.0"),
        (machine(), {"torch": "2.6.0+cu126"}, "torch==2.6.0+cu126 triton==3.2.0 setuptools"),
        (machine(driver="550.54"), {"latest": True}, "torch==2.14.1+cu126 triton==3.8.0"),
        (machine(python="3.10.4"), {"latest": True}, "torch==2.14.1 triton==3.8.0"),
        (
            machine("2.9.0+cu128", "3.5.0", xformers="0.0.33"),
            {},
            "torch==2.9.0 triton==3.5.0 xformers==0.0.33.post1",
        ),
        (
            machine("2.11.0+cu130", "3.6.0", xformers="0.0.35"),
            {},
            "torch==2.11.0 triton==3.6.0 xformers==0.0.36 mslk==1.1.0",
        ),
        (
            machine("2.12.1+cu130", "3.7.1", torchaudio="2.11.1"),
            {},
            "torch==2.12.1 triton==3.7.1 torchaudio==2.11.0",
        ),
        (
            machine("2.13.0+cu126", "3.7.1", driver="550.54"),
            {"companions": ("torchaudio",)},
            "torch==2.13.0+cu126 triton==3.7.1 torchaudio==2.11.0+cu126",
        ),
        (
            machine("2.8.0+cpu", None, system="win32"),
            {},
            "torch==2.8.0+cu128 triton-windows>=3.4,<3.5",
        ),
    ],
)
def test_the_smallest_move(evidence, wishes, expected):
    solved = pin(evidence, **wishes)
    assert " ".join(solved.requirements) == expected
    assert bool(solved.index_url) == ("+" in expected or "mslk" in expected)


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


@settings(max_examples=60)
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


@pytest.mark.parametrize(
    "torch",
    ["2.3.0a0+6ddf5cf85e.nv24.04", "2.9.0.dev20250801+cu128", "2.8.0a0+gitabc123", "2.19.0+cu140"],
)
def test_a_vendors_torch_is_replaced_only_on_request(torch):
    with pytest.raises(NoPin, match="does not replace it unasked"):
        pin(machine(torch))
    assert pin(machine(torch), torch="2.8").requirements[0] == "torch==2.8.0"


def test_insisting_on_a_known_bad_torch_gets_a_warning(env):
    result = env.text(
        "pin", "--torch", "2.2", "--gpu", "A100", "--driver", "550", "--python-version", "3.12"
    )
    lines = [line for line in result.stdout.splitlines() if not line.startswith("#")]
    assert lines == ["torch==2.2.2", "triton==2.2.0", "numpy<2", "setuptools"]
    assert "# WARNING: triton 2.2.0: it launches without a CUDA context" in result.stdout
    assert "autograd" in result.stderr


@pytest.mark.parametrize(
    ("library", "faulty", "sound", "words"),
    [
        ({"bitsandbytes": "0.45.0"}, "2.6", "2.5", "imports triton.ops"),
        ({"fla_core": "0.4.1"}, "2.11", "2.13", "wrong gradients"),
    ],
)
def test_a_known_fault_of_a_library_that_stays_gets_a_warning(library, faulty, sound, words):
    evidence = machine(archs=(90,), **library)
    assert words in " ".join(pin(evidence, torch=faulty).warnings)
    assert words not in " ".join(pin(evidence, torch=sound).warnings)


def test_with_no_gpu_and_no_flags_it_says_what_it_assumed(env):
    result = env.with_driver(nvml_error=9).text("pin")
    assert "# Assumed: no GPU was found" in result.stdout


def test_it_solves_for_every_gpu_that_nvml_lists(env):
    result = env.with_driver(Card(), Card("Tesla V100", 70), driver="550.54.14").run("pin")
    assert result.report["requirements"][0] == "torch==2.14.1+cu126"


def test_when_nothing_works_the_old_file_stays(env):
    old = env.write("work/requirements.txt", "mine\n")
    result = env.text("pin", "--gpu", "V100", "--driver", "470", "-o", old)
    assert (result.status, result.stdout, old.read_text()) == (1, "", "mine\n")
    assert "driver 470 runs CUDA 11 only" in result.stderr
    assert "upgrade the driver to 525.60.13" in result.stderr


def test_a_requirements_file_of_the_users_own_is_kept(env, index):
    env.variables.update(index.variables)
    index.stop()  # It needs no network.
    mine = env.write("work/requirements.txt", "flask==3.0\n")
    assert "requirements.txt.bak" in env.text("pin", "-o", mine).stderr
    assert env.text("pin", "-o", mine).stdout == ""
    assert mine.read_text().startswith("flask==3.0\ntorch==")
    assert [path.read_text() for path in env.work.glob("*.bak*")] == ["flask==3.0\n"]


def test_the_pyproject_form(env):
    tomllib = pytest.importorskip("tomllib")
    flags = (
        "pin",
        "--gpu",
        "7.0",
        "--driver",
        "550",
        "--with",
        "torchvision",
        "--format",
        "pyproject",
    )
    project = tomllib.loads(env.text(*flags).stdout)
    assert project["project"]["dependencies"][0] == "torch==2.14.0+cu126"
    assert set(project["tool"]["uv"]["sources"]) == {"torch", "torchvision"}
    assert project["tool"]["uv"]["index"][0]["url"].endswith("/whl/cu126")
    mine = env.write("work/pyproject.toml", "[project]\n")
    assert (env.text(*flags, "-o", mine).status, mine.read_text()) == (2, "[project]\n")


@pytest.mark.parametrize(
    ("flag", "value", "said"),
    [
        ("--torch", "9.1", "2.16"),
        ("--with", "vllm>>1", "give a requirement"),
        ("--driver", "12.4", "not CUDA's"),
        ("--python-version", "311", "3.12"),
        ("--platform", "solaris", "linux_x86_64"),
    ],
)
def test_a_bad_flag(env, flag, value, said):
    result = env.text("pin", flag, value)
    assert (result.status, result.stdout) == (2, "")
    assert said in result.stderr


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
        problem = Problem(target, Evidence(), Wishes(companions, torch))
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
    # With uv, since pip's settings may cap torch or offer a CPU build of it.
    put_uv_on_path(online)
    online.variables.pop("PIP_FIND_LINKS", None)
    result = online.run("pin", *arguments, UV_NO_CACHE="1")
    assert result.status == 0, result.stderr
    assert "passed import, c-compiler, cache, extensions, compile" in result.report["verification"]
