"""The contract: options, exit codes and the forms of output."""

import json
import os
import re
import socket
import subprocess
import sys
from dataclasses import replace

import jsonschema
import pytest

import tritondoctor
from tritondoctor import cli
from tritondoctor.cli.check import SWITCHES
from tritondoctor.model.evidence import Evidence
from tritondoctor.model.probes import PROBES, ProbeResult
from tritondoctor.render.markdown import to_markdown

from .standin import Card, uuid_of
from .support.environment import DOCTOR, ROOT, doctor
from .support.machines import machine, report_of
from .support.terminal import on_terminal

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
QUICK = ("check", "--quick")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("check", "--python", "/missing/python"), "no such file"),
        (("check", "--python", "/usr/share"), "holds no bin/python"),
        (("check", "--python", "/etc/passwd"), "not executable"),
        (("check", "--python", "/bin/true"), "is not a working Python"),
        (("probe", "lunch"), "choose from import, c-compiler"),
        (("check", "--arch", "ampere"), "such as 8.6"),
        (("check", "--ignore", "autograd-thread"), "autograd-thread-context"),
        (("check", "--timeout", "0"), "above 0"),
        (("check", "--timeout", "nan"), "above 0"),
        (("check", "--quick", "--full"), "choose one"),
        (("check", "-o", "/etc/passwd/x.json"), "not a folder"),
        (("check", "--quick", "--device", "99"), "cuda:99 is not visible"),
        (("run",), "needs a command"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, said):
    result = doctor(*arguments)
    assert (result.status, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
    assert said in result.stderr


def test_a_python_that_cannot_start(env):
    env.python = env.script("python", f'PYTHONHOME=/missing exec {env.python} "$@"')
    result = env.text(*QUICK)
    assert result.status == 2
    assert "is a broken Python" in result.stderr


def test_which_interpreter_is_examined(stack):
    own = doctor(
        *QUICK, "--json", variables={**stack.variables, "VIRTUAL_ENV": str(stack.folder / "venv")}
    )
    assert own.report["environment"]["python"]["path"] == sys.executable
    folder = doctor(*QUICK, "--json", "--python", stack.folder / "venv").report["environment"]
    assert folder["python"]["path"] == str(stack.python)
    assert folder["python"]["prefix"] == str(stack.folder / "venv")


def test_start_up_noise_does_not_reach_the_json(stack):
    stack.at_start_up("print('{welcome to the cluster')\n")
    assert stack.run("probe", "c-compiler").statuses("c-compiler") == ["passed"]


def test_require_gpu_without_one(stack):
    assert stack.run(*QUICK).status == 0
    result = stack.run(*QUICK, "--require-gpu")
    assert (result.status, result.report["verdict"]) == (3, "unverified")


def test_probe_lists_and_repeats(stack):
    assert [p["name"] for p in stack.run("probe", "--list").report["probes"]] == list(PROBES)
    assert stack.run("probe", "cache", "--repeat", "3").statuses("cache") == ["passed"] * 3


def test_probe_shows_stages_and_the_whole_error(stack):
    text = stack.text("probe", "c-compiler", CC="/bin/false").stdout
    assert re.search(r"\d\.\d\d s  compile C  <- here", text)
    assert "| Traceback (most recent call last):" in text


def test_saved_reports_fit_the_schema_and_open_whole(env):
    env.with_gpus(Card(), Card("Tesla T4", 75), triton="2.3.1")
    assert env.text("probe", "autograd", "--device", "0", "-o", "reports/{host}.json").status == 1
    (saved,) = (env.work / "reports").iterdir()
    assert saved.name == socket.gethostname() + ".json"
    doctor("explain", "-", "-o", env.work / "explain.json", stdin="Failed to find C compiler")
    doctor("run", "-o", env.work / "run.json", sys.executable, "-c", "import os; os.abort()")
    for path in (saved, *env.work.glob("*.json")):
        data = json.loads(path.read_text())
        jsonschema.validate(data, SCHEMA)
        assert data["findings"]
        assert tritondoctor.load_report(path).to_dict() == data


def test_a_pipe_gets_plain_ascii_in_80_columns_with_whole_commands(env):
    env.with_gpus(Card("NVIDIA GeForce RTX 3090", 86)).write("work/torch.py", "")
    text = env.text("check", LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0").stdout
    assert text.isascii()
    assert "\x1b" not in text
    assert re.search(r"cuda:0  RTX 3090  ok +ok +ok +ok +one GPU", text)
    assert f"mv -n {env.work}/torch.py {env.work}/my_torch.py\n" in text
    assert all(len(line) <= 80 for line in text.splitlines() if str(env.folder) not in line)


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_sees_the_grid_fill_in(stack, no_colour):
    command = [*DOCTOR, "probe", "cache", "c-compiler", "--python", stack.python]
    screen = on_terminal(command, {**stack.variables, "NO_COLOR": no_colour})
    assert screen.split("\r")[0].endswith("venv/bin/python")
    assert screen.index("...") < screen.index("unverified")
    assert bool(re.search(r"\x1b\[(1;)?3\dm", screen)) != bool(no_colour)


def test_markdown_leaves_out_who_and_where(monkeypatch):
    monkeypatch.setenv("HOME", "/data/users/zelda")
    monkeypatch.setenv("LOGNAME", "zelda")
    error = f"OSError: /data/users/zelda/x /scratch/zelda/y on gpu7.lab.example, gpu7, {uuid_of(0)}"
    evidence = replace(
        machine(host="gpu7.lab.example"),
        probes=(ProbeResult("launch", 0, "failed", error=error),),
        variables={"CUDA_VISIBLE_DEVICES": uuid_of(0)[:12]},
    )
    text = to_markdown(report_of(evidence))
    assert "OSError: ~/x /scratch/<user>/y on <host>, <host>, <uuid>" in text
    assert not re.search(f"zelda|gpu7|{uuid_of(0)[4:12]}", text)


def test_reports_hold_no_secret(env):
    env.write(
        env.site / "torch/__init__.py", "import os\nraise OSError(os.environ['TRITON_REMOTE'])"
    )
    secrets = {
        "HF_TOKEN": "s3cret",
        "TRITON_REDIS_PASSWORD": "s3cret",
        "TRITON_REDIS_PASS": "s3cret",
        "MY_SETTING": "s3cret",
        "TRITON_MIRROR": "https://me:a/s3cret@host/x#token=s3cret",
        "CC": "/missing https://me:s3cret@host",
        "TRITON_REMOTE": "redis://me:s3cret@cache/0?auth=s3cret",
    }
    env.write(env.site / "triton/__init__.py", "")
    result = env.run("probe", "import", "c-compiler", **secrets)
    assert "s3cret" not in result.stdout
    assert result.report["environment"]["variables"]["TRITON_REMOTE"] == "redis://***@cache/0?***"


def test_a_closed_pipe_costs_neither_the_file_nor_the_status(env):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*DOCTOR, *QUICK, "--python", env.python, "-o", env.work / "saved.json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
    assert json.loads((env.work / "saved.json").read_text())["verdict"] == "broken"


def test_a_full_stdout_is_a_plain_error_and_does_not_cost_the_file(env):
    result = env.text(*QUICK, "-o", "saved.json", prefix=["sh", "-c", '"$@" >/dev/full', "sh"])
    assert (
        result.stderr == "tritondoctor: cannot write to standard output: No space left on device\n"
    )
    assert result.status == 2
    assert (env.work / "saved.json").exists()


def test_version():
    assert doctor("--version").stdout == f"tritondoctor {tritondoctor.__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("probe au", "autograd"),
        ("explain autog", "autograd-thread-context"),
        ("pin --with x", "xformers"),
        ("check --ignore typo --ignore stray", "stray-context"),
    ],
)
def test_completion(typed, offered):
    asked = {
        "_TRITONDOCTOR_COMPLETE": "complete_bash",
        "COMP_WORDS": f"tritondoctor {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert doctor(variables={**os.environ, **asked}).stdout.split() == [offered]


def test_from_python(stack):
    report = tritondoctor.check(stack.python, probes="cache", ignore="stray-context")
    assert isinstance(report, tritondoctor.Report)
    assert (report.verdict, report.probes[0].name) == ("unverified", "cache")
    assert "cache ok" in str(report)
    page = tritondoctor.explain("<script> Failed to find C compiler")._repr_html_()
    assert "&lt;script&gt;" in page
    assert "c-compiler-missing" in page
    with pytest.raises(tritondoctor.InputError):
        tritondoctor.check("/missing")
    with pytest.raises(tritondoctor.InputError, match="takes text, not PosixPath"):
        tritondoctor.explain(stack.work)


def test_torch_is_not_imported_for_probes_that_do_not_use_it(env):
    env.with_package("triton", "3.7.1")
    env.write(env.site / "torch/__init__.py", "open('imported', 'w')")
    result = env.run("probe", "c-compiler", CC="/missing/gcc")
    assert result.finding("c-compiler-missing")["fixes"][0]["verified"]
    assert not (env.work / "imported").exists()
    env.run("probe", "import")
    assert (env.work / "imported").exists()


@pytest.mark.parametrize("switches", [(), *((one,) for one in SWITCHES), ("--json", "--quick")])
def test_a_switch_means_the_same_with_and_without_the_parser(monkeypatch, switches):
    asked, statuses = [], []

    def check_and_show(request, output):
        asked.append((request, output))
        return report_of(Evidence())

    monkeypatch.setattr(cli.check, "check_and_show", check_and_show)
    for through_the_parser in ((), ("--fail-on", "error")):
        monkeypatch.setattr(sys, "argv", ["tritondoctor", "check", *switches, *through_the_parser])
        with pytest.raises(SystemExit) as ending:
            cli._run()
        statuses.append(ending.value.code)
    assert (asked[0], statuses[0]) == (asked[1], statuses[1])
