"""Whether the verdict holds steady, and whether an interrupted doctor leaves anything behind.

python benchmarks/stress.py [--runs 50]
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
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable

import pynvml
from speed import cached_bytecode

CHECK = [sys.executable, "-m", "tritondoctor", "check", "--json"]


def outcome(_: int) -> str:
    report = json.loads(subprocess.run(CHECK, capture_output=True).stdout)
    statuses = Counter(probe["status"] for probe in report["probes"])
    return f"{report['verdict']} {[f['id'] for f in report['findings']]} {dict(statuses)}"


def survivors(mark: str) -> list[str]:
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark.encode() in environment.read_bytes():
                found.append(environment.parent.name)
    return found


def gpu_megabytes() -> int:
    return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used >> 20


def wait_until(condition: Callable[[], object], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def interrupt(number: int, delay: float | None) -> str:
    """With no delay, the signal is sent once the probes hold memory on the GPU."""
    idle = gpu_megabytes()
    with tempfile.TemporaryDirectory() as temp:
        with subprocess.Popen(
            CHECK, env={**os.environ, "TMPDIR": temp}, stdout=subprocess.DEVNULL
        ) as doctor:
            wait_until(lambda: not delay and gpu_megabytes() > idle + 400, delay or 60)
            moment = "on the GPU" if gpu_megabytes() > idle + 400 else "off the GPU"
            doctor.send_signal(number)
        wait_until(lambda: not survivors(temp) and gpu_megabytes() <= idle, 5)
        left = f"{len(survivors(temp))} processes, {len(os.listdir(temp))} files"
        return f"{signal.Signals(number).name} {moment}: {left}, {gpu_megabytes() - idle} MB"


def crowded(runs: int) -> Counter[str]:
    busy = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"])
        for _ in os.sched_getaffinity(0)
    ]
    try:
        with ThreadPoolExecutor(8) as pool:
            return Counter(pool.map(outcome, range(runs)))
    finally:
        for process in busy:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    runs = parser.parse_args().runs
    outcome(0)  # warms the bytecode
    start = time.monotonic()
    print("one at a time:", Counter(map(outcome, range(runs))), flush=True)
    typical = (time.monotonic() - start) / runs
    print("eight at once, every core busy:", crowded(runs), flush=True)
    pynvml.nvmlInit()
    moments = random.Random(0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        delays = [None, None, None, *(moments.uniform(0.05, typical) for _ in range(3))]
        print("left behind:", Counter(interrupt(number, delay) for delay in delays), flush=True)


if __name__ == "__main__":
    with cached_bytecode():
        main()
