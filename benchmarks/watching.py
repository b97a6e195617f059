"""What `tritondoctor run` costs a program, on a machine with a GPU and 60 GB free on it.

    python benchmarks/watching.py [--rounds 25]

A machine's speed drifts by more than the watcher costs. So plain and watched copies of
`workload.py` all stay alive, on the same cores, and take short turns in a shuffled order. The
control is a second group of plain copies: its distance from the first is the method's error.
"""

from __future__ import annotations

import argparse
import random
import subprocess
import sys
from pathlib import Path
from statistics import median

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

    def answer(self) -> float:
        return float(self.process.stdout.readline() or sys.exit(f"a {self.group} copy died"))

    def measure(self, task: str) -> float:
        self.ask(task)
        return self.answer()


def compare(copies: list[Copy], task: str, rounds: int) -> None:
    times: dict[Copy, list[float]] = {copy: [] for copy in copies}
    order = random.Random(0)
    for _ in range(rounds):
        for copy in order.sample(copies, len(copies)):
            times[copy].append(copy.measure(task))
    medians = {g: [median(times[copy]) for copy in copies if copy.group == g] for g in GROUPS}
    plain = median(medians["plain"])
    print(f"{task}, in microseconds", flush=True)
    for group, each in medians.items():
        middle = median(each)
        change = f"{middle - plain:+8.1f} {middle / plain - 1:+7.1%}"
        print(f"  {group:16}{middle:9.1f} {change}   copies:", *(f"{t:.1f}" for t in each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25)
    rounds = parser.parse_args().rounds
    copies = [Copy(group) for _ in range(COPIES) for group in GROUPS]
    for copy in copies:
        copy.ask("GPU-bound step")
    for copy in copies:
        copy.answer()
        copy.measure("share cores")
    for task in ("CPU-bound step", "launch", "GPU-bound step"):
        compare(copies, task, rounds)
    print(f"peak memory grew by {copies[-1].measure('growth'):.0f} KB over 2,000,000 launches")
    for copy in copies:
        copy.process.stdin.close()
    for copy in copies:
        copy.process.wait()


if __name__ == "__main__":
    main()
