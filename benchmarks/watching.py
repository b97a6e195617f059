"""What `tritondoctor run` costs a program, on a machine with a GPU and 40 GB free on it.

    python benchmarks/watching.py [--rounds 40]

A machine's speed drifts by more than the watcher costs. So plain and watched copies of
`workload.py` all stay alive, on one core, and take short turns in a shuffled order. The control
is a second group of plain copies: its distance from the first is the method's error.
Each copy also runs with the wrapper taken off, which is more exact but sees only the wrapper.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from statistics import median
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


class Copy:
    def __init__(self, group: str) -> None:
        self.group = group
        self.process = subprocess.Popen(
            GROUPS[group], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def ask(self, task: str) -> None:
        print(task, file=self.process.stdin)

    def answer(self) -> Any:
        return json.loads(self.process.stdout.readline() or sys.exit(f"a {self.group} copy died"))

    def settle(self) -> None:
        self.ask("share a core")
        self.pid = self.answer()
        os.kill(self.pid, signal.SIGSTOP)  # Or its watcher's thread would slow the others.

    def measure(self, task: str) -> Any:
        os.kill(self.pid, signal.SIGCONT)
        self.ask(task)
        answer = self.answer()
        os.kill(self.pid, signal.SIGSTOP)
        return answer


def compare(copies: list[Copy], task: str, rounds: int) -> None:
    turns: dict[str, list[list[float]]] = {group: [] for group in GROUPS}
    order = random.Random(0)
    for _ in range(rounds):
        for copy in order.sample(copies, len(copies)):
            turns[copy.group] += copy.measure(task)
    plain = median(on for on, _ in turns["plain"])
    print(f"{task + f': {plain:.1f} us':32}{'against plain':>22}{'against itself':>22}")
    for group, pairs in turns.items():
        added = median(on for on, _ in pairs) - plain, median(on - off for on, off in pairs)
        print(f"  {group:30}", *(f"{a:+10.1f} us {a / plain:+7.1%}" for a in added), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = parser.parse_args().rounds
    copies = [Copy(group) for _ in range(COPIES) for group in GROUPS]
    try:
        for copy in copies:
            copy.ask("CPU-bound step")
        for copy in copies:
            copy.answer()
            copy.settle()
        compare(copies, "CPU-bound step", rounds)
        compare(copies, "launch", rounds // 3 + 1)
        compare(copies, "GPU-bound step", rounds // 10 + 1)
        print(f"peak memory grew by {copies[-1].measure('growth')} KB over 2,000,000 launches")
    finally:
        for copy in copies:
            copy.process.kill()


if __name__ == "__main__":
    main()
