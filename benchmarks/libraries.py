"""Times `check` with libraries against plain scripts that import one each and make its call.

    python benchmarks/libraries.py [--rounds 3]

It needs a GPU, and uses those of the libraries below that are installed. Each figure is a median
of whole-process times with empty caches, after one round that warms the bytecode.
"""

from __future__ import annotations

import argparse
import importlib.util
import sys

from speed import DOCTOR, cached_bytecode, medians_of

START = "import torch; x = lambda *shape: torch.randn(shape, device='cuda').half(); "
CALLS = {
    "fla": "import fla.ops, fla.modules; y = fla.modules.L2Norm()(x(8, 64))",
    "liger_kernel": "import liger_kernel.transformers, liger_kernel.ops.swiglu as ops; "
    "y = ops.LigerSiLUMulFunction.apply(x(8, 256), x(8, 256))",
    "sageattention": "import sageattention; y = sageattention.sageattn(*x(3, 1, 2, 128, 128))",
    "cut_cross_entropy": "import cut_cross_entropy as c; "
    "y = c.linear_cross_entropy(x(32, 64), x(128, 64), torch.arange(32).cuda())",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    scripts = {
        name: ([sys.executable, "-c", f"{START}{call}; y.cpu()"], {}, 0)
        for name, call in CALLS.items()
        if importlib.util.find_spec(name)
    }
    check = ([*DOCTOR, "check", "--require-gpu"], {}, 0)
    medians = medians_of({**scripts, "check": check}, parser.parse_args().rounds)
    slowest = max(medians[name] for name in scripts)
    for name, seconds in medians.items():
        print(f"{name:24}{seconds:7.2f} s {seconds / slowest:6.2f} x")


if __name__ == "__main__":
    with cached_bytecode():
        main()
