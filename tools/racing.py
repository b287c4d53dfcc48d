# SPDX-License-Identifier: BSD-3-Clause
"""Runs latency benchmarks in turns and tabulates them, for tools/compare."""

from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import statistics
import subprocess
from dataclasses import dataclass, field

ROW = re.compile(r"^[ \t]*(\d+)[ \t,]+(\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?=[\s,]|$)", re.MULTILINE)
NO_DISTANCE = re.compile(r"^xhd-bench: cannot keep to --distance \w+: (.*)", re.MULTILINE)
ATTEMPTS = 3  # of a run that loses its distance
GRACE_SECONDS = 5


class RaceError(Exception):
    """A failure whose text is ready for the user."""


class NoDistanceError(RaceError):
    """xhd-bench could not keep the cores at the distance that it was given."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} lost its distance: {cause}; try again, or --distance any")
        self.cause = cause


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

    def execute(self, timeout: float) -> tuple[str, str]:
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
        if process.returncode == 3 and (found := NO_DISTANCE.search(err)):
            raise NoDistanceError(self.name, found[1])
        if process.returncode != 0:
            raise self.failure(f"failed with exit status {process.returncode}", out + err)
        return out, err

    def persevere(self, timeout: float) -> tuple[str, str]:
        for _ in range(ATTEMPTS - 1):
            with contextlib.suppress(NoDistanceError):
                return self.execute(timeout)
        return self.execute(timeout)

    def time(self, size: int, best: bool) -> float:
        return min(self.samples[size]) if best else statistics.median(self.samples[size])

    def run(self, timeout: float) -> None:
        out, err = self.persevere(timeout)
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


def common_sizes(runners: list[Runner]) -> list[int]:
    sizes = sorted(set.intersection(*(set(runner.samples) for runner in runners)))
    if not sizes:
        raise RaceError("the commands have no size in common")
    return sizes


def speedups(runners: list[Runner], best: bool) -> dict[int, float]:
    """Of the first over the fastest other one, by size."""
    first, *others = runners
    return {
        size: min(other.time(size, best) for other in others) / first.time(size, best)
        for size in common_sizes(runners)
    }


def format_table(runners: list[Runner], best: bool) -> list[str]:
    """Each runner's median over the rounds, or its best time."""
    sizes = common_sizes(runners)
    contested = len(runners) > 1
    ratios = speedups(runners, best) if contested else {}
    rows = [["size", *(runner.name for runner in runners), *(["ratio"] if contested else [])]]
    for size in sizes:
        cells = [runner.time(size, best) for runner in runners]
        cells += [ratios[size]] if contested else []
        rows.append([format_size(size), *(f"{cell:.2f}" for cell in cells)])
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
    if unshared := sorted({size for runner in runners for size in runner.samples} - set(sizes)):
        lines.append(f"left out, as not all ran them: {', '.join(map(format_size, unshared))}")
    return lines


def race(runners: list[Runner], rounds: int, timeout: float) -> None:
    for _ in range(rounds):
        # In a fixed order, each would always find the machine as the same other one left it.
        for runner in random.sample(runners, len(runners)):
            runner.run(timeout)
