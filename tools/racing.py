# SPDX-License-Identifier: BSD-3-Clause
"""Runs latency benchmarks in turns and keeps their times, for tools/compare."""

from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

ROW = re.compile(r"^[ \t]*(\d+)[ \t,]+(\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?=[\s,]|$)", re.MULTILINE)
CSV_HEADING = "bytes,latency_us,"
CSV_ROW = re.compile(
    r"^(\d+),([\d.]+),[\d.]+,([\d.]+),\d+,(ok|WRONG),(\w+),[^,]+,[^,\n]+"
    r"(?:,(\d+)|((?:,-?[\d.]+){4}))?\n",
    re.MULTILINE,
)
NO_DISTANCE = re.compile(r"^xhd-bench: cannot keep to --distance \w+: (.*)", re.MULTILINE)
ATTEMPTS = 3  # of a run that loses its distance
GRACE_SECONDS = 5
# A cache line takes 30 to 60 ns between cores that share a cache, and 150 or more between others.
FAR_NANOSECONDS = 110


class RaceError(Exception):
    """A failure whose text is ready for the user."""


class NoDistanceError(RaceError):
    """xhd-bench could not keep the cores at the distance that it was given."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} lost its distance: {cause}; try again, or --distance any")
        self.cause = cause


class Row(NamedTuple):
    collective: str  # empty if the command is the user's own
    size: int


class Overlap(NamedTuple):
    """What xhd-bench --overlap gives beside the total time."""

    alone: float
    gap: float
    hidden: float


class Outcome(NamedTuple):
    command: str
    status: int | None  # None if the command fell silent and was stopped
    out: str
    err: str

    def lost_distance(self) -> str:
        found = NO_DISTANCE.search(self.err)
        return found[1] if found and self.status == 3 else ""


def stop(process: subprocess.Popen[str]) -> tuple[str, str]:
    """Ends a command's process group and returns its output. mpirun gets time to end its ranks."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=GRACE_SECONDS)
    return "", ""


def launch(command: str, timeout: float) -> Outcome:
    """Runs a shell command until it ends, or prints nothing in one period of `timeout`."""
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        printed = 0
        while True:
            try:
                out, err = process.communicate(timeout=timeout)
                return Outcome(command, process.returncode, out, err)
            except subprocess.TimeoutExpired as expired:
                if len(expired.output or b"") == printed:
                    return Outcome(command, None, *stop(process))
                printed = len(expired.output)
            except KeyboardInterrupt:
                stop(process)
                raise


@dataclass
class Runner:
    """One named command that prints rows of size and latency, and what its runs gave."""

    name: str
    command: str
    collective: str = ""
    expected: list[re.Pattern[str]] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    samples: dict[Row, list[float]] = field(default_factory=dict)
    overlaps: dict[Row, list[Overlap]] = field(default_factory=dict)  # if samples are totals
    left_out: dict[Row, str] = field(default_factory=dict)  # with the cause
    is_floor: bool = False  # a yardstick, and no rival
    slowest: bool = False  # a time is the slowest rank's, and not the mean over the ranks

    def failure(self, cause: str, outcome: Outcome) -> RaceError:
        output = (outcome.out + outcome.err).rstrip()
        return RaceError(f"{self.name} {cause}\n$ {outcome.command}\n{output}")

    def require_success(self, outcome: Outcome, timeout: float) -> None:
        if cause := outcome.lost_distance():
            raise NoDistanceError(self.name, cause)
        if outcome.status is None:
            raise self.failure(f"printed nothing for {timeout:g} s", outcome)
        if outcome.status != 0:
            raise self.failure(f"failed with exit status {outcome.status}", outcome)

    def run(self, timeout: float) -> None:
        for _ in range(ATTEMPTS):
            outcome = launch(self.command, timeout)
            if not outcome.lost_distance():
                break
        self.require_success(outcome, timeout)
        found = ROW.findall(outcome.out)
        rows = {Row(self.collective, int(size)): float(latency) for size, latency in found}
        if not rows:
            raise self.failure("printed no 'size latency' row", outcome)
        if len(rows) < len(found):
            raise self.failure("printed a size twice", outcome)
        if min(rows.values()) == 0:
            raise self.failure("printed a latency of 0", outcome)
        if self.samples and rows.keys() != self.samples.keys():
            raise self.failure("printed other sizes than in its first round", outcome)
        for row, latency in rows.items():
            self.samples.setdefault(row, []).append(latency)
        self.evidence = []
        for pattern in self.expected:
            lines = list(filter(pattern.search, (outcome.out + outcome.err).splitlines()))
            if not lines:
                raise self.failure(f"printed no line matching '{pattern.pattern}'", outcome)
            self.evidence += lines


@dataclass
class BenchRunner(Runner):
    """xhd-bench --csv, whose rows are known beforehand. One launch times them all, and after a
    mishap another one goes on with those that are left."""

    rows: list[Row] = field(default_factory=list)
    may_fail: bool = False  # at some rows, which are then left out
    lines: dict[Row, list[int]] = field(default_factory=dict)  # each sample's measured distance

    def run(self, timeout: float) -> None:
        self.run_rows(self.rows, timeout)

    def run_rows(self, rows: list[Row], timeout: float) -> None:
        pending = [row for row in self.rows if row in rows and row not in self.left_out]
        losses = 0
        while pending:
            skipped = [f"{row.collective}:{row.size}" for row in self.rows if row not in pending]
            skip = f" --skip {','.join(skipped)}" if skipped else ""
            outcome = launch(self.command + skip, timeout)
            printed = self.record(outcome.out)
            pending = [row for row in pending if row not in printed]
            if outcome.lost_distance():
                losses = 1 if printed else losses + 1
                if losses < ATTEMPTS:
                    continue
            if not self.may_fail or outcome.lost_distance() or CSV_HEADING not in outcome.out:
                self.require_success(outcome, timeout)
            if pending and outcome.status == 0:
                raise self.failure("printed too few rows", outcome)
            if pending:
                self.left_out[pending.pop(0)] = "hung" if outcome.status is None else "crashed"

    def record(self, out: str) -> set[Row]:
        printed = set()
        for size, mean, most, check, collective, line, overlap in CSV_ROW.findall(out):
            printed.add(row := Row(collective, int(size)))
            sample = float(most if self.slowest else mean)
            if overlap:
                gap, mean_total, most_total, hidden = map(float, overlap.split(",")[1:])
                self.overlaps.setdefault(row, []).append(Overlap(sample, gap, hidden))
                sample = most_total if self.slowest else mean_total
            self.samples.setdefault(row, []).append(sample)
            self.lines.setdefault(row, []).append(int(line or 0))
            if check != "ok":
                self.left_out[row] = "gave a wrong result"
        return printed

    def at(self, distance: str) -> BenchRunner:
        """The same runner with only the samples that were taken at that distance."""
        view = replace(self, samples={}, lines={})
        for row in self.rows:
            for sample, line in zip(
                self.samples.get(row, []), self.lines.get(row, []), strict=True
            ):
                if distance_of(line) == distance:
                    view.samples.setdefault(row, []).append(sample)
                    view.lines.setdefault(row, []).append(line)
        return view

    def lacking(self, distances: list[str], rounds: int) -> list[Row]:
        """Each row once for every sample that it still needs."""
        return [
            row
            for view in map(self.at, distances)
            for row in self.rows
            for _ in range(len(view.samples.get(row, [])), rounds)
            if row not in self.left_out
        ]

    def distances(self) -> set[str]:
        return {distance_of(line) for lines in self.lines.values() for line in lines}


def distance_of(nanoseconds: int) -> str:
    return "far" if nanoseconds >= FAR_NANOSECONDS else "near"


def race(runners: list[Runner], rounds: int, timeout: float) -> None:
    for _ in range(rounds):
        # In a fixed order, each would always find the machine as the same other one left it.
        for runner in random.sample(runners, len(runners)):
            runner.run(timeout)


def race_while_moving(
    runners: list[BenchRunner], wanted: list[str], rounds: int, timeout: float, patience: float
) -> list[str]:
    """Cores cannot be made to move, so the runners take turns until each row has its rounds at each
    wanted distance, or no such sample has come for `patience` seconds. If none is wanted, it is
    those that the cores are seen at. Returns the distances."""

    def distances() -> list[str]:
        seen = set().union(*(runner.distances() for runner in runners))
        return wanted or sorted(seen, reverse=True) or ["near"]

    deadline = time.monotonic() + patience
    while needy := [runner for runner in runners if runner.lacking(distances(), rounds)]:
        for runner in random.sample(needy, len(needy)):
            before = runner.lacking(wanted or ["near", "far"], rounds)
            runner.run_rows(runner.lacking(distances(), rounds), timeout)
            if runner.lacking(wanted or ["near", "far"], rounds) != before:
                deadline = time.monotonic() + patience
        if time.monotonic() > deadline:
            break
    return distances()
