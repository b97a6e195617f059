import json
import os
import subprocess

import pytest
from tritondoctor.probes.checks import cache as cache_entries
from tritondoctor.probes.checks import cache as cache_probe

import tritondoctor

from .support.environment import ROOT

CACHE = ("probe", "cache")


def fill_cache(env):
    """Has the real Triton compile a kernel into the user's own cache."""
    code = (
        "from tritondoctor.probes.checks import sample_kernels as kernels\n"
        "from tritondoctor.probes import triton_api\n"
        "triton_api.compile_for(kernels.total, 80, {'source': '*fp32', 'target': '*fp32'},"
        " {'BLOCK': 128})"
    )
    return subprocess.run(
        [env.python, "-c", code], env=env.variables, cwd=ROOT, capture_output=True, text=True
    )


@pytest.mark.parametrize("where", ["a file/cache", "/proc/none", "dangling", ""])
def test_an_unusable_cache(stack, where):
    stack.write("work/a file", "")
    (stack.work / "dangling").symlink_to("/missing/folder")
    result = stack.run(*CACHE, TRITON_CACHE_DIR=where)
    stack.assert_cured(result, "cache-unwritable", *CACHE, TRITON_CACHE_DIR=where)


@pytest.mark.parametrize(
    ("options", "cause", "error"),
    [
        ("noexec", "cache-noexec", "cannot map a library"),
        ("ro", "cache-unwritable", "Read-only file system"),
        ("size=64k", "cache-unwritable", "No space left"),
    ],
)
def test_a_home_on_a_bad_mount(stack, options, cause, error):
    result = stack.run(*CACHE, prefix=stack.mounted(stack.home, options))
    assert result.ids() == [cause]
    assert error in result.finding(cause)["evidence"][0]
    assert result.finding(cause)["fixes"][0]["verified"] is True


@pytest.mark.parametrize(
    ("options", "cause", "severity"),
    [("noexec", "cache-noexec", "warning"), ("size=64k", "cache-unwritable", "error")],
)
def test_probes_move_out_of_a_bad_temp_folder(stack, options, cause, severity):
    result = stack.run(*CACHE, "c-compiler", prefix=stack.mounted(stack.temp, options))
    assert result.statuses("c-compiler") == ["passed"]
    assert result.ids("error", "warning") == [cause]
    assert result.finding(cause)["severity"] == severity
    assert result.finding(cause)["fixes"][0]["verified"] is True


def test_a_temp_folder_without_a_free_byte_is_not_passed_over(stack):
    fill = ["sh", "-c", 'cat /dev/zero >"$TMPDIR/all" 2>&-; exec "$@"', "sh"]
    prefix = [*stack.mounted(stack.temp, "size=64k"), *fill]
    result = stack.run(*CACHE, prefix=prefix)
    assert result.ids() == ["cache-unwritable"]
    assert result.finding("cache-unwritable")["fixes"][0]["verified"] is True

    source = stack.write("work/a.c", "int main(void) { return 0; }")
    gcc = subprocess.run(
        [*prefix, "gcc", "-c", source], cwd=stack.work, env=stack.variables, capture_output=True
    )
    (finding,) = tritondoctor.explain(gcc.stderr.decode()).findings
    assert (finding.id, finding.fixes[0].command) == ("cache-unwritable", "export TMPDIR=/var/tmp")


@pytest.mark.parametrize(("triton", "breaks"), [("3.2.0", True), ("3.7.1", False)])
def test_emptied_entries_are_a_fault_only_where_triton_fails(env, triton, breaks):
    env.with_torch().with_package("triton", triton)
    assert fill_cache(env).returncode == 0
    files = list(env.home.rglob("*.json"))
    for file in files:
        file.write_text("")
    result = env.run(*CACHE)
    assert all(file.exists() for file in files), "the doctor deleted something"
    assert ("JSONDecodeError" in fill_cache(env).stderr) == breaks
    assert result.ids() == ["cache-corrupt"] * breaks
    if breaks:
        finding = result.finding("cache-corrupt")
        assert str(files[0].parent) in finding["evidence"][0]
        env.assert_cured(result, "cache-corrupt", *CACHE)
        assert not env.after(finding["fixes"][1]["command"], *CACHE).ids()
        assert fill_cache(env).returncode == 0


@pytest.mark.parametrize(("pattern", "size"), [("total.json", 0), ("total.cubin", 1000)])
def test_damage_that_even_a_new_triton_does_not_repair(stack, pattern, size):
    fill_cache(stack)
    os.truncate(next(stack.home.rglob(pattern)), size)
    assert stack.run(*CACHE).ids() == ["cache-corrupt"]


def test_a_library_that_is_cut_short_and_one_that_is_whole(stack):
    library = stack.library("home/.triton/cache/entry/cuda_utils.so", "int x;")
    assert stack.run(*CACHE).ids() == []
    os.truncate(library, 4096)
    assert stack.run(*CACHE).ids() == ["cache-corrupt"]


def test_another_tritons_damage_is_only_a_warning(stack):
    for name, text in {
        "__grp__k.json": "{}",
        "k.json": '{"triton_version": "3.4.0"}',
        "k.cubin": "",
    }.items():
        stack.write(f"home/.triton/cache/entry/{name}", text)
    assert stack.run(*CACHE).finding("cache-corrupt")["severity"] == "warning"


def test_two_cache_faults_are_cured_together(stack):
    stack.write("home/.triton/cache/entry/kernel.cubin", "")
    stack.write("home/.triton/cache/entry/__grp__kernel.json", "{}")
    result = stack.run(*CACHE, TORCHINDUCTOR_CACHE_DIR="/proc/none")
    assert result.ids("error", "warning") == ["cache-corrupt", "cache-unwritable"]
    assert [finding["fixes"][0]["verified"] for finding in result.findings] == [True] * 2


def test_damage_older_than_this_triton_is_only_a_warning(env):
    env.with_torch().with_package("triton", "3.2.0")
    os.utime(env.write("home/.triton/cache/old/kernel.json", "{"), (1e9, 1e9))
    assert env.run(*CACHE).finding("cache-corrupt")["severity"] == "warning"


def test_a_huge_cache_is_read_only_at_its_newest_end(tmp_path):
    for number in range(3 * cache_entries.ENTRIES_READ):
        os.mkdir(f"{tmp_path}/{number}")
    (tmp_path / "77/kernel.cubin").write_bytes(b"")
    (tmp_path / "77/fine.json").write_text(json.dumps({}))
    scan = cache_entries.scan([str(tmp_path)], (3, 6))
    assert scan["entries_read"] <= cache_entries.ENTRIES_READ
    assert [file["path"] for file in scan["damaged"]] == [str(tmp_path / "77/kernel.cubin")]


def test_the_deepest_mount_decides_whether_a_folder_is_on_the_network():
    mounts = "/dev/a / ext4 rw\nsrv:/h /srv/my\\040home nfs4 rw\nnone /srv/my\\040home/x tmpfs rw"
    kinds = [
        cache_probe.network_type(p, mounts)
        for p in ("/srv/my home/a", "/srv/my home/x/y", "/srv/my homes")
    ]
    assert kinds == ["nfs4", None, None]
