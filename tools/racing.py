# SPDX-License-Identifier: BSD-3-Clause
"""Runs latency benchmarks in turns and tabulates them, for tools/race and tools/compare."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import statistics
import subprocess
from dataclasses import dataclass, field

ROW = re.compile(r"^[ \t]*(\d+)[ \t,]+(\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?=[\s,]|$)", re.MULTILINE)
BEST_HELP = "tabulate best times, not medians: for machines whose cores move from run to run"
GRACE_SECONDS = 5


class RaceError(Exception):
    """A failure whose text is ready for the user."""


@dataclass
class Runner:
    """One named command and what its runs gave."""

    name: str
    command: str
    expected: list[re.Pattern[str]] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    samples: dict[int, list[float]] = field(default_factory=dict)

    def failure(self, cause: str, output: str) -> RaceError:
        return RaceError(f"{self.name} {cause}\n$ {self.command}\n{output.rstrip()}")

    def execute(self, timeout: float | None) -> tuple[str, str]:
        """Returns the standard output and error of one successful run."""
        with subprocess.Popen(
            self.command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                raise self.failure(f"ran longer than {timeout:g} s", stop(process)) from None
            except KeyboardInterrupt:
                stop(process)
                raise
        if process.returncode != 0:
            raise self.failure(f"failed with exit status {process.returncode}", out + err)
        return out, err

    def run(self, timeout: float | None) -> None:
        out, err = self.execute(timeout)
        found = ROW.findall(out)
        rows = {int(size): float(latency) for size, latency in found}
        if not rows:
            raise self.failure("printed no 'size latency' row", out + err)
        if len(rows) < len(found):
            raise self.failure("printed a size twice", out + err)
        if min(rows.values()) == 0:
            raise self.failure("printed a latency of 0", out + err)
        if self.samples and rows.keys() != self.samples.keys():
            raise self.failure("printed other sizes than in its first round", out + err)
        for size, latency in rows.items():
            self.samples.setdefault(size, []).append(latency)
        self.evidence = []
        for pattern in self.expected:
            lines = [line for line in (out + err).splitlines() if pattern.search(line)]
            if not lines:
                raise self.failure(f"printed no line matching '{pattern.pattern}'", out + err)
            self.evidence += lines


def stop(process: subprocess.Popen[str]) -> str:
    """Ends a command's process group and returns its output. mpirun gets time to end its ranks."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return "".join(process.communicate(timeout=GRACE_SECONDS))
    return ""


def format_size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def format_table(runners: list[Runner], best: bool) -> list[str]:
    """Each runner's median over the rounds, or its best time."""
    all_sizes = [set(runner.samples) for runner in runners]
    sizes = sorted(set.intersection(*all_sizes))
    if not sizes:
        raise RaceError("the commands have no size in common")
    contested = len(runners) > 1
    rows = [["size", *(runner.name for runner in runners), *(["ratio"] if contested else [])]]
    ratios: dict[int, float] = {}
    for size in sizes:
        samples = [runner.samples[size] for runner in runners]
        times = [min(each) if best else statistics.median(each) for each in samples]
        rows.append([format_size(size), *(f"{time:.2f}" for time in times)])
        if contested:
            ratios[size] = min(times[1:]) / times[0]
            rows[-1].append(f"{ratios[size]:.2f}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rounds = len(runners[0].samples[sizes[0]])
    statistic = "best" if best else "median"
    lines = [f"microseconds per call, {statistic} of {rounds} run{'s' if rounds > 1 else ''}"]
    lines += ["   ".join(map(str.rjust, row, widths)) for row in rows]
    if contested:
        worst = min(ratios, key=ratios.__getitem__)
        lines.append(
            f"ratio = fastest other / {runners[0].name}: "
            f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
            f"worst {ratios[worst]:.2f} at {format_size(worst)}"
        )
    if unshared := sorted(set.union(*all_sizes).difference(sizes)):
        lines.append(f"left out, as not all ran them: {', '.join(map(format_size, unshared))}")
    return lines


def race(runners: list[Runner], rounds: int, timeout: float | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for round_index in range(rounds):
        # Rotating the order keeps any one command from always running on a cold machine.
        for turn in range(len(runners)):
            runners[(round_index + turn) % len(runners)].run(timeout)
