"""Interruptions, and surroundings that are hostile."""

import contextlib
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tritondoctor.process.capacity import host_slots

from .support.environment import DOCTOR, Environment

HANGING_TORCH = """
import subprocess, time
subprocess.Popen(["sh", "-c", "trap '' TERM INT; touch started; sleep 600"])
time.sleep(600)
"""


def processes_of(env):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [path.parent.name] * (str(env.home).encode() in path.read_bytes())
    return found


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["during the import", "in a forked probe"])
def test_an_interrupted_doctor_leaves_nothing(env, number, moment):
    env.write(env.site / "torch/__init__.py", HANGING_TORCH if "import" in moment else "")
    env.write(env.site / "xformers/__init__.py", HANGING_TORCH)
    command = [*DOCTOR, "probe", "import", "--python", env.python]
    with subprocess.Popen(
        command, env=env.variables, cwd=env.work, stderr=subprocess.PIPE
    ) as doctor:
        assert eventually((env.work / "started").exists)
        doctor.send_signal(number)
        assert doctor.stderr.read() == b""
    assert doctor.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert eventually(lambda: not processes_of(env) and not list(env.temp.iterdir()))


def test_a_timeout_kills_the_whole_tree(env):
    env.write(env.site / "torch/__init__.py", HANGING_TORCH)
    assert env.run("probe", "import", "--timeout", "1").statuses("import") == ["timeout"]
    assert eventually(lambda: not processes_of(env))


def test_a_slow_import_is_waited_for_and_called_slow(env):
    for step in range(16):
        env.write(env.site / f"torch/part{step}.py", "import time\ntime.sleep(0.5)\n")
    env.write(
        env.site / "torch/__init__.py", "".join(f"from . import part{n}\n" for n in range(16))
    )
    result = env.run("probe", "import", "--timeout", "4")
    assert result.statuses("import") == ["passed"]
    assert "slow-import" in result.ids("note")


def test_a_flood_of_output_is_cut_to_its_tail(env):
    code = "import os\nfor _ in range(30): os.write(2, b'\\xff' * 2**20)\n"
    code += "print('the end', flush=True)\nos.abort()"
    env.write(env.site / "torch/__init__.py", code)
    result = env.run("probe", "import")
    assert "the end" in result.report["probes"][0]["output"]
    assert len(result.stdout) < 300_000


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_with_spaces_and_other_scripts(tmp_path, torches, locale):
    folder = tmp_path / "my \u73af\u5883 [b]'s"
    folder.mkdir()
    env = Environment(folder, torches).with_torch().with_package("triton", "3.7.1")
    result = env.text("check", LC_ALL=locale)
    assert (result.status, result.stderr) == (0, "")
    assert "no fault found" in result.stdout
    assert "[b]'s" in result.stdout


@pytest.mark.parametrize("home", [None, "/proc/missing"])
def test_a_missing_home(stack, home):
    stack.variables.pop("HOME")
    result = stack.run("probe", "cache", "c-compiler", **({"HOME": home} if home else {}))
    assert result.statuses("c-compiler") == ["passed"]
    assert result.ids() == ["cache-unwritable"] * bool(home)


def test_a_working_folder_that_was_deleted(stack):
    result = stack.run("probe", "cache", prefix=["sh", "-c", 'rmdir "$PWD" && exec "$@"', "sh"])
    assert result.statuses("cache") == ["passed"]


JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.mark.parametrize(
    ("membership", "limits", "slots"),
    [
        ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, 40),
        ("0::/", {"memory.max": 6 << 30}, 6),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        (f"0::/{JOB}/step_0/user/task_0", {f"{JOB}/memory.max": 4 << 30}, 4),
        ("9:memory:/slurm/job_7/step_0", {"memory/slurm/job_7/memory.limit_in_bytes": 1 << 29}, 1),
        ("4:cpu:/docker/1", {"cpu/cpu.cfs_quota_us": 2000, "cpu/cpu.cfs_period_us": 1000}, 2),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}, 40),
    ],
)
def test_probes_stay_within_the_limits_of_a_container_or_job(tmp_path, membership, limits, slots):
    files = {f"sys/fs/cgroup/{name}": value for name, value in limits.items()}
    files |= {"proc/self/cgroup": membership, "proc/meminfo": f"MemAvailable: {40 << 20} kB"}
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert host_slots(64, tmp_path) == slots


@pytest.mark.parametrize(
    "arrangement",
    [
        "sys.addaudithook(lambda event, what: event == 'import' and what[0] == 'typer' and stop())",
        "atexit.register(stop)",
    ],
    ids=["while the commands load", "at exit"],
)
def test_ctrl_c_at_either_end_prints_nothing(arrangement):
    code = "import atexit, os, sys\nfrom tritondoctor.__main__ import main\n"
    code += f"def stop(): os.kill(os.getpid(), 2)\n{arrangement}\nmain()"
    done = subprocess.run([sys.executable, "-c", code, "--version"], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")
