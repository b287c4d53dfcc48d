# SPDX-License-Identifier: BSD-3-Clause
"""The tables and the CSV file of a race, for tools/compare."""

from __future__ import annotations

import csv
import itertools
import statistics
from dataclasses import dataclass
from pathlib import Path

from racing import Overlap, RaceError, Row, Runner

DISTANCES = {"near": "cores near each other", "far": "cores far apart", "any": ""}
DATA = {"fresh": "fresh data", "reused": "reused buffers", "": ""}


def format_size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size and size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def align(rows: list[list[str]], gap: str = "   ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [gap.join(map(str.rjust, row, widths)).rstrip() for row in rows]


def cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


@dataclass
class Heat:
    """The runners at one distance and on one kind of data. Ratios are of the first runner."""

    distance: str
    data: str
    runners: list[Runner]
    best: bool  # a runner's time is its best, and not its median

    def title(self) -> str:
        return ", ".join(filter(None, (DATA[self.data], DISTANCES[self.distance])))

    def time(self, runner: Runner, row: Row) -> float | None:
        if row not in runner.samples or row in runner.left_out:
            return None
        return min(runner.samples[row]) if self.best else statistics.median(runner.samples[row])

    def overlap(self, runner: Runner, row: Row) -> Overlap | None:
        """The median of each figure."""
        if row not in runner.overlaps or row in runner.left_out:
            return None
        return Overlap(*map(statistics.median, zip(*runner.overlaps[row], strict=True)))

    def rivals(self) -> list[Runner]:
        return [runner for runner in self.runners[1:] if not runner.is_floor]

    def floor(self) -> Runner | None:
        return next((runner for runner in self.runners if runner.is_floor), None)

    def fastest(self, row: Row) -> Runner | None:
        finishers = [runner for runner in self.rivals() if self.time(runner, row)]
        return min(finishers, key=lambda runner: self.time(runner, row) or 0, default=None)

    def collectives(self) -> list[str]:
        return list(dict.fromkeys(row.collective for row in self.runners[0].samples))

    def rows(self, collective: str) -> list[Row]:
        return sorted(row for row in self.runners[0].samples if row.collective == collective)

    def speedups(self, collective: str, runner: Runner | None = None) -> dict[Row, float]:
        """Over the fastest rival, at each size that has one."""
        ratios = {}
        for row in self.rows(collective):
            rival, own = self.fastest(row), self.time(runner or self.runners[0], row)
            if rival and own:
                ratios[row] = (self.time(rival, row) or 0) / own
        return ratios

    def require_overlap(self) -> None:
        if self.rivals() and not any(map(self.speedups, self.collectives())):
            raise RaceError("the commands have no size in common")

    def statistic(self) -> str:
        counts = {
            len(samples)
            for runner in self.runners
            for row, samples in runner.samples.items()
            if row not in runner.left_out
        }
        rounds = " to ".join(map(str, sorted({min(counts), max(counts)})))
        runs = f"{'best' if self.best else 'median'} of {rounds} run{'s' * (rounds != '1')}"
        return "slowest rank, " * self.runners[0].slowest + runs


def format_table(heat: Heat, collective: str) -> list[str]:
    """The times of one collective by size."""
    rows, ratios = heat.rows(collective), heat.speedups(collective)
    runners = [runner for runner in heat.runners if any(row in runner.samples for row in rows)]
    cells = [["size", *(runner.name for runner in runners), *["ratio"] * bool(ratios)]]
    for row in rows:
        times = [heat.time(runner, row) for runner in runners] + [ratios.get(row)] * bool(ratios)
        cells.append([format_size(row.size), *map(cell, times)])
    span = "for start, gap and wait" if runners[0].overlaps else "per call"
    lines = [f"microseconds {span}, {heat.statistic()}", *align(cells)]
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        lines.append(
            f"ratio = fastest other / {runners[0].name}: "
            f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
            f"worst {ratios[worst]:.2f} at {format_size(worst.size)}"
        )
    others = {row for runner in runners for row in runner.samples if row.collective == collective}
    if unshared := sorted(others - set(rows)):
        sizes = ", ".join(format_size(row.size) for row in unshared)
        lines.append(f"left out, as {runners[0].name} did not run them: {sizes}")
    return lines + (format_overlaps(heat, runners, rows) if runners[0].overlaps else [])


def format_overlaps(heat: Heat, runners: list[Runner], rows: list[Row]) -> list[str]:
    lines = []
    for figure, form, title in (
        ("hidden", ".0%", "share of the call that is hidden"),
        ("alone", ".2f", "microseconds for the call alone"),
        ("gap", ".2f", "microseconds for the gap alone"),
    ):
        cells = [["size", *(runner.name for runner in runners)]]
        for row in rows:
            medians = (heat.overlap(runner, row) for runner in runners)
            figures = (format(getattr(each, figure), form) if each else "-" for each in medians)
            cells.append([format_size(row.size), *figures])
        lines += ["", f"{title}, median", *align(cells)]
    return lines


def summarize(heat: Heat, collective: str) -> list[str]:
    ratios, floor = heat.speedups(collective), heat.floor()
    cells = ["-"] * 4
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        rival = heat.fastest(worst)
        cells = [cell(statistics.geometric_mean(ratios.values())), cell(ratios[worst])]
        cells += [format_size(worst.size), rival.name if rival else "-"]
    if floor:
        limits = heat.speedups(collective, floor).values()
        cells.append(cell(statistics.geometric_mean(limits) if limits else None))
    return cells


def format_summary(heats: list[Heat]) -> list[str]:
    """One line for each collective, with these heats side by side."""
    first = heats[0]
    names = ["", "collective", *first.collectives()]
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    for heat in heats:
        heading = ["mean", "least", "at", "against", *["floor"] * bool(heat.floor())]
        lines = align([heading, *(summarize(heat, name) for name in names[2:])], "  ")
        columns.append([DATA[heat.data].ljust(len(lines[0])), *lines])
    legend = f"fastest other / {first.runners[0].name}, {first.statistic()}"
    legend += ": geometric mean and least over the sizes"
    legend += "; the same mean for the floor" * bool(first.floor())
    return [legend, *(" | ".join(parts).rstrip() for parts in zip(*columns, strict=True))]


def format_absences(runners: list[Runner]) -> list[str]:
    lines = []
    for runner in runners:
        rows = sorted((row.collective, cause, row.size) for row, cause in runner.left_out.items())
        for (collective, cause), group in itertools.groupby(rows, key=lambda row: row[:2]):
            sizes = ", ".join(format_size(row[2]) for row in group)
            lines.append(f"left out: {runner.name} {cause} in {collective} at {sizes}")
    return lines


def least_traffic(collective: str, hosts: list[int]) -> float:
    """What the busiest link must carry in one direction, in units of the benchmark's size."""
    ranks = sum(hosts)
    name = collective.removeprefix("i").removesuffix("_init").removesuffix("_block").rstrip("vw")
    return {
        "allreduce": 2 * (len(hosts) - 1) / len(hosts),
        "reduce_scatter": 1 - min(hosts) / ranks,
        "allgather": ranks - min(hosts),
        "alltoall": max(own * (ranks - own) for own in hosts),
        **dict.fromkeys(("reduce", "bcast", "scan", "exscan"), 1),
        **dict.fromkeys(("gather", "scatter"), ranks - hosts[0]),
    }.get(name, 0)


def format_bound(heat: Heat, collective: str, hosts: list[int], megabits: float) -> list[str]:
    """The bound is the time in which the busiest link carries the least that it must."""
    row = heat.rows(collective)[-1]
    bound = least_traffic(collective, hosts) * row.size * 8 / megabits
    times = {runner.name: heat.time(runner, row) for runner in heat.runners}
    shares = ", ".join(f"{name} {bound / time:.0%}" for name, time in times.items() if time)
    line = f"{collective}: share of the links' bound of {bound:.0f} at {format_size(row.size)}"
    return [f"{line}: {shares}"] if bound else []


def spread(samples: list[float]) -> list[str]:
    return [f"{value:.3f}" for value in (statistics.median(samples), min(samples), max(samples))]


def write_csv(path: Path, heats: list[Heat]) -> None:
    """A speed-up is of the first, in the same round; `fastest` is the best rival at each size."""
    figures = [f"{kind}_{of}" for of in ("us", "speedup") for kind in ("median", "min", "max")]
    with path.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        overlap = ["alone_us", "gap_us", "hidden"] if heats[0].runners[0].overlaps else []
        table.writerow(["name", "bytes", *figures, "collective", "data", *overlap])
        for heat in heats:
            for row, own in heat.runners[0].samples.items():
                named = [(each.name, each) for each in heat.runners]
                for name, runner in [*named, ("fastest", heat.fastest(row))]:
                    if runner and heat.time(runner, row):
                        times = runner.samples[row]
                        ratios = [theirs / ours for theirs, ours in zip(times, own, strict=False)]
                        cells = [*spread(times), *spread(ratios), row.collective, heat.data]
                        cells += [f"{figure:.3f}" for figure in heat.overlap(runner, row) or ()]
                        table.writerow([name, row.size, *cells])
