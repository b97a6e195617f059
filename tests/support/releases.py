"""Tiny releases for the local index. `stock` gives them real names, versions and requirements."""

from tritondoctor.packages import table
from tritondoctor.packages.candidates import torch_requirement

COMPILED = "cp39-abi3-manylinux_2_17_x86_64"
VLLM = {
    "0.2.5": ("2023-12-14", ["torch>=2.1.1"]),
    "0.6.3": ("2024-10-14", ["torch==2.4.0"]),
    "0.10.1": ("2025-08-19", ["torch==2.7.1"]),
    "0.11.0": ("2025-10-04", ["torch==2.8.0", "torchvision==0.23.0", "xformers==0.0.32.post1"]),
    "0.19.1": ("2026-04-18", ["torch==2.10.0"]),
    "0.35.0": ("2026-11-20", ["torch==2.14.0"]),
}


def publish(index, name, releases, requires=()):
    for version, code in releases.items():
        index.add(name, version, requires, files={f"{name}/__init__.py": code})


def stock(index):
    for name in ("torch", "triton", "torchvision", "xformers"):
        for known in table.releases(name):
            other = "triton" if name == "torch" else "torch"
            needs = known.requires.get(other) if name == "torch" else torch_requirement(name, known)
            requires = [other + needs] if needs and name != "triton" else []
            requires += ["mslk"] if "mslk" in known.requires else []
            requires += ["sympy>=1.13.3"] if (name, known.version) == ("torch", "2.7.1") else []
            index.add(name, known.version, requires, files={}, tag=COMPILED)
    for version, (published, requires) in VLLM.items():
        index.add("vllm", version, requires, published, files={}, tag=COMPILED)
    for name, version in (("numpy", "1.26.4"), ("numpy", "2.2.0"), ("requests", "2.32.0")):
        index.add(name, version)
    index.add("mslk", "0.0.0")
    index.add("setuptools", "80.0")
    for version in ("0.4.1", "0.6.2"):
        index.add("fla-core", version, ["torch"])
        index.add("flash-linear-attention", version, [f"fla-core=={version}"])
    index.add("flash-linear-attention", "0.3.0", ["torch"])  # It held the kernels itself.
    index.add("picky", "1.0", ["torch<2.7"])
    index.add("rival", "0.1", published="2024-01-01")
    index.add("rival", "1.0", ["torch==2.13.0"])
    index.add("old-text", "1.0", ["torch"], published="2023-01-01")
    index.add("old-text", "2.0", ["torch"])
    index.add("speech", "1.0", ["torch", "old-text==1.0"])
    for version in ("4.9.0.80", "4.10.0.82", "4.10.0.84", "5.1.0.0"):
        index.add("opencv-python", version, ["numpy"])
    for version in ("4.34.1", "5.20.2"):
        index.add("transformers", version, ["numpy"])
    for version in ("0.43.1", "0.45.1", "0.50.0"):
        index.add("bitsandbytes", version, ["torch"])
    index.add("timm", "1.0", ["torch", "torchvision"])
    index.add_source("flash-attn", "2.8.3", ["torch"])
    index.add_source("mamba-ssm", "1.2.0")
    index.add_source("splats", "0.1")
    index.add("splats", "1.0", ["torch"])
    for version in ("1.12", "1.12.1", "1.13.3", "1.14.0"):
        index.add("sympy", version)
