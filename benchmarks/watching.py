"""What `tritondoctor run` costs a program, on a machine with a GPU and 40 GB free on it.

    python benchmarks/watching.py [--batches 5]

A machine's speed drifts, and one process differs from the next, by more than the watcher costs.
So a batch of plain and watched copies of `workload.py` stays alive on one core, taking short turns
in a shuffled order, and the batches are averaged. The control is a second group of plain copies.
Each copy also runs with the wrapper taken off, which is more exact but sees only the wrapper.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

PLAIN = [sys.executable, str(Path(__file__).with_name("workload.py"))]
WATCHED = [sys.executable, "-m", "tritondoctor", "run", "--", *PLAIN]
GROUPS = {
    "plain": PLAIN,
    "control": PLAIN,
    "watched": WATCHED,
    "watched, 8 GPUs": [*WATCHED, "--as-on-eight-gpus"],
}
COPIES = 4
ROUNDS = {"CPU-bound step": 8, "launch": 3, "GPU-bound step": 1}
Samples = dict[str, list[list[float]]]  # group -> times with the wrapper on and off


class Copy:
    def __init__(self, group: str) -> None:
        self.group = group
        self.process = subprocess.Popen(
            GROUPS[group], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.ask("share a core")

    def ask(self, task: str) -> None:
        print(task, file=self.process.stdin)

    def answer(self) -> Any:
        return json.loads(self.process.stdout.readline() or sys.exit(f"a {self.group} copy died"))

    def settle(self) -> None:
        self.pid = self.answer()
        os.kill(self.pid, signal.SIGSTOP)  # Or its watcher's thread would slow the others.

    def measure(self, task: str) -> Any:
        os.kill(self.pid, signal.SIGCONT)
        self.ask(task)
        answer = self.answer()
        os.kill(self.pid, signal.SIGSTOP)
        return answer


@contextlib.contextmanager
def fresh_copies() -> Iterator[list[Copy]]:
    copies = [Copy(group) for group in shuffled(list(GROUPS) * COPIES)]
    try:
        for copy in copies:
            copy.settle()
        yield copies
    finally:
        for copy in copies:
            copy.process.kill()
            copy.process.wait()


def shuffled(items: list[Any]) -> list[Any]:
    return random.sample(items, len(items))


def take_turns(copies: list[Copy], task: str) -> Samples:
    samples: Samples = {group: [] for group in GROUPS}
    for _ in range(ROUNDS[task]):
        for copy in shuffled(copies):
            samples[copy.group] += copy.measure(task)
    return samples


def show(task: str, batches: list[Samples]) -> None:
    """Means over the batches, with their standard errors."""
    plain = [median(on for on, _ in batch["plain"]) for batch in batches]
    print(f"{task + f': {mean(plain):.1f} us':30}{'against plain':>29}{'against itself':>29}")
    for group in list(GROUPS)[1:]:
        whole = [median(on for on, _ in batch[group]) / p - 1 for batch, p in zip(batches, plain)]
        own = [median(on - off for on, off in batch[group]) / p for batch, p in zip(batches, plain)]
        cells = (
            f"{mean(s) * mean(plain):+10.1f} us {mean(s):+6.1%} +-{stdev(s) / len(s) ** 0.5:5.1%}"
            for s in (whole, own)
        )
        print(f"  {group:28}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=5, choices=range(2, 21), metavar="2..20")
    results: dict[str, list[Samples]] = {task: [] for task in ROUNDS}
    for batch in range(parser.parse_args().batches):
        with fresh_copies() as copies:
            for task in ROUNDS:
                results[task].append(take_turns(copies, task))
            if not batch:
                growth = next(c for c in copies if "8" in c.group).measure("growth")
                print(f"peak memory grew by {growth} KB over 2,000,000 launches", flush=True)
        print(f"after batch {batch + 1}", flush=True)
        for task, batches in results.items() if batch else ():
            show(task, batches)


if __name__ == "__main__":
    main()
