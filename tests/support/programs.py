"""What `run` has to say about each example, with stand-ins or on a real GPU."""

import json

from .environment import ROOT, doctor

EXAMPLES = ROOT / "docs/examples"
ON_ONE_GPU = {
    "cpu_tensor.py": (
        "cpu-tensor-argument",
        "kernel double at",
        "cpu_tensor.py:6",
        "target is on the CPU",
    ),
    "kernel_error.py": (
        "kernel-error",
        "kernel double at",
        "kernel_error.py:7",
        "kernels.py:9: ",
        "power of 2",
    ),
    "large_grid.py": (
        "launch-config-invalid",
        "large_grid.py:7",
        "axis 1 is 70,000, over the limit of 65,535",
    ),
    "segfault.py": (
        "native-crash",
        "kernel double at",
        "segfault.py:9",
        "Segmentation fault, during its launch",
    ),
    "shared_memory.py": (
        "shared-memory-exceeded",
        "shared_memory.py:7",
        "a: bfloat16",
        "BLOCK_K=256",
        "num_stages=6",
    ),
}


def watch(folder, command, variables=None, options=()):
    """The run, and the report that it saved."""
    saved = folder / "report.json"
    result = doctor("run", *options, "-o", saved, "--", *command, variables=variables, cwd=ROOT)
    return result, json.loads(saved.read_text())


def assert_diagnosis(report, cause, *words, severity="error"):
    counted = [finding for finding in report["findings"] if finding["severity"] != "note"]
    assert [(f["id"], f["severity"]) for f in counted] == [(cause, severity)], report["findings"]
    evidence = "\n".join(counted[0]["evidence"])
    for word in words:
        assert word in evidence, evidence
    return counted[0]
