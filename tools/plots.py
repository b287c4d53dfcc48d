# SPDX-License-Identifier: BSD-3-Clause
"""Draws the speed-ups of a race with gnuplot, for tools/compare."""

from __future__ import annotations

import re
import statistics
import subprocess
from pathlib import Path

from standings import Heat

COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7"


def by_size(heats: list[Heat]) -> tuple[str, list[str], list[list[str]]]:
    """The commands for the axes, and each heat's style and points."""
    gains = [heat.speedups(heat.collectives()[0]) for heat in heats]
    sizes = [max(row.size, 1) for ratios in gains for row in ratios]
    top = max(1, *(ratio for ratios in gains for ratio in ratios.values()))
    units = "B", "KiB", "MiB", "GiB"
    ticks = ", ".join(f"'{1 << n % 10} {units[n // 10]}' 2.0**{n}" for n in range(2, 33, 4))
    axes = f"""
        set logscale x 2; set xtics ({ticks}); set xrange [{min(sizes) / 1.5}:{max(sizes) * 1.5}]
        set yrange [0:{top * 1.25}]"""
    styles = []
    for heat, ratios in zip(heats, gains, strict=True):
        mean = f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}×"
        title = f"{heat.title()} ({mean})" if heat.title() else mean
        styles.append(f"title '{title}' with linespoints lw 3 pt 7 ps 0.8")
    points = [[f"{max(row.size, 1)} {ratio}" for row, ratio in each.items()] for each in gains]
    return axes, styles, points


def by_collective(heats: list[Heat]) -> tuple[str, list[str], list[list[str]]]:
    """A dot is the geometric mean over the sizes, and its line reaches down to the least."""
    names = heats[0].collectives()
    points: list[list[str]] = [[] for _ in heats]
    top = 1.0
    for index, heat in enumerate(heats):
        for place, name in enumerate(names):
            if ratios := heat.speedups(name).values():
                mean = statistics.geometric_mean(ratios)
                shift = 0.2 * (index - (len(heats) - 1) / 2)
                points[index].append(f"{place + shift} {mean} {min(ratios)} {mean}")
                top = max(top, mean)
    ticks = ", ".join(f"'{name}' {place}" for place, name in enumerate(names))
    axes = f"""
        set xtics ({ticks}) rotate by 35 right; set xrange [-0.7:{len(names) - 0.3}]
        set yrange [0:{top * 1.25}]; set errorbars small
        set ylabel 'mean, down to the least'"""
    return axes, [f"title '{heat.title()}' with yerrorbars lw 2 pt 7" for heat in heats], points


def plot(path: Path, heats: list[Heat], title: list[str]) -> None:
    draw = by_collective if len(heats[0].collectives()) > 1 else by_size
    axes, styles, points = draw(heats)
    curves = [f"'-' {style} lc '{colour}'" for style, colour in zip(styles, COLOURS, strict=False)]
    heading = "\\n".join(re.sub(r"[^\w ,./:=+-]", " ", line) for line in title)
    script = f"""
        set encoding utf8
        set terminal pngcairo size 1000,500 noenhanced font 'sans,13'
        set output '{path.name}'
        set title "{heading}"
        set border 3; set tics nomirror; set grid ytics lt 1 lc '#e4e4e4'
        {axes}
        set format y '%g×'
        set key top left reverse Left
        set label 'equal speed' at graph 0.99, first 1 right offset 0,-0.7 tc 'gray30'
        plot 1 lw 1.5 lc 'gray30' dt 2 notitle, {", ".join(curves)}
    """
    script = "\n".join([script.strip(), *(line for each in points for line in (*each, "e")), ""])
    subprocess.run(["gnuplot"], input=script, encoding="utf-8", cwd=path.parent, check=True)
