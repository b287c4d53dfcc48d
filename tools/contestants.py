# SPDX-License-Identifier: BSD-3-Clause
"""The commands that run xhd and its peers, in one node or on a test network, for tools/compare."""

from __future__ import annotations

import argparse
import copy
import platform
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from libraries import (
    BENCH,
    BUILD,
    WITH_HOSTS,
    Gloo,
    IntelMpi,
    Mpich,
    OpenMpi,
    OpenMpi5,
    OpenMpi6,
    execute,
    is_crowded,
)
from racing import BenchRunner, RaceError, Row, Runner, launch


class Peer(NamedTuple):
    label: str  # in the plot
    library: OpenMpi = OpenMpi()
    settings: dict[str, str] = {}
    # A component runs only these collectives, and would leave the others to the library's default.
    only: tuple[str, ...] = ()


SHARED_MEMORY_FOUR = "allreduce", "barrier", "bcast", "reduce"
PEERS = {
    "default": Peer("Open MPI"),
    "sm": Peer("coll/sm", OpenMpi(), {"coll_sm_priority": "100"}, SHARED_MEMORY_FOUR),
    "ompi5": Peer("Open MPI 5", OpenMpi5()),
    "ucc": Peer("UCC", OpenMpi5(), {"coll_ucc_enable": "1", "coll_ucc_priority": "100"}),
    "mpich": Peer("MPICH", Mpich()),
    "intel": Peer("Intel MPI", IntelMpi()),
    "xhc": Peer("xhc", OpenMpi6(), {"coll_xhc_priority": "100"}, SHARED_MEMORY_FOUR),
    # By default acoll declines fewer than 16 ranks. Where it has no algorithm, this peer is
    # Open MPI 6's default.
    "acoll": Peer(
        "acoll", OpenMpi6(), {"coll_acoll_priority": "100", "coll_acoll_comm_size_thresh": "2"}
    ),
    "off": Peer("xhd without its thread", OpenMpi(), {"coll_xhd_progress": "off"}),
    "floor": Peer("the floor"),
    "tuned": Peer("coll/tuned's algorithms", OpenMpi(), {"coll_tuned_use_dynamic_rules": "1"}),
    "gloo": Peer("Gloo", Gloo()),
}

# The algorithms that coll/tuned can be forced to use on any number of ranks.
TUNED = {
    "allreduce": (3, 4, 5, 6),
    "reduce_scatter_block": (1, 2, 3, 4),
    "reduce_scatter": (1, 2, 3, 4),
    "allgather": (1, 2, 3, 4, 5),
    "allgatherv": (1, 2, 3, 4),
    "alltoall": (1, 2, 3, 4),
    "alltoallv": (1, 2),
    "barrier": (1, 2, 3, 4, 6),
    "bcast": (1, 2, 3, 4, 5, 6, 7, 8, 9),
    "reduce": (1, 2, 3, 4, 5, 6, 7),
    "gather": (1, 2, 3),
    "scatter": (1, 2, 3),
    "scan": (1, 2),
    "exscan": (1, 2),
}


def row_words(options: argparse.Namespace) -> list[str]:
    overlap = ["--overlap", options.overlap] if options.overlap else []
    return ["--sizes", "{}:{}".format(*options.sizes), *overlap]


def list_rows(options: argparse.Namespace, *words: str) -> list[Row]:
    """Those that xhd-bench will print. It refuses bad words here, before anything is installed."""
    listed = execute(BENCH, "--list", *row_words(options), *options.words, *words)
    return [Row(name, int(size)) for name, size in re.findall(r"(\w+):(\d+)", listed)]


def collectives_of(options: argparse.Namespace) -> list[str]:
    if options.osu:
        return [options.osu.name.removeprefix("osu_")]
    return list(dict.fromkeys(row.collective for row in list_rows(options)))


def has_floor(options: argparse.Namespace) -> bool:
    if options.ranks != 2 or is_crowded(2):
        return False
    try:
        return bool(list_rows(options, "--floor"))
    except RaceError:
        return False


def suitable_peers(options: argparse.Namespace) -> list[str]:
    """All that can run this race, except tuned."""
    intel = ["intel"] * (platform.machine() == "x86_64")
    if options.overlap:
        return ["off", "default", "mpich", *intel]
    if options.hosts:
        is_allreduce = not options.osu and collectives_of(options) == ["allreduce"]
        return ["default", *["gloo"] * is_allreduce]
    names = ["default", "sm", "ompi5", "ucc", "mpich"]
    if not options.osu:
        names += [*intel, "xhc", "acoll", *["floor"] * has_floor(options)]
    return names


def launcher_of(library: OpenMpi, options: argparse.Namespace) -> list[str]:
    variables = library.progress_thread if options.overlap else ()
    if not options.hosts:
        return ["env"] * bool(variables) + [*variables, *library.launcher(options.ranks)]
    # xhd's thread may enter the PML only at this level. The other libraries raise it themselves.
    if options.overlap and not variables:
        variables = ("OMPI_MPI_THREAD_LEVEL=3",)
    words = ["env"] * bool(variables) + [*variables, WITH_HOSTS]
    words += ["--rate", f"{options.rate:g}mbit"] if options.rate else []
    words += ["--delay", f"{options.delay:g}"] if options.delay else []
    return [*words, str(len(options.hosts)), *library.launcher_on(options.hosts)]


def runner_for(name: str, peer: Peer, options: argparse.Namespace) -> Runner | None:
    """None if the peer has none of the race's collectives."""
    asked = collectives_of(options)
    own = [each for each in asked if not peer.only or each.removeprefix("dup_") in peer.only]
    if not own:
        return None
    words = launcher_of(peer.library, options)
    words += [word for item in peer.settings.items() for word in ("--mca", *item)]
    if options.osu:
        least, most = options.sizes
        osu = options.osu_mpich if name == "mpich" else options.osu
        words += [str(osu.absolute()), "-T", "mpi_float", "-m", f"{least}:{most}"]
        words += ["-M", str(4 * most + (1 << 29))]
        return Runner(name, shlex.join(words + options.words), own[0])
    # There are so many calls that one interrupt is no large part of a short size's time.
    words += [*peer.library.bench(), *row_words(options), "--iterations", "20000"]
    # The share hidden comes from a difference of times, which takes more calls to settle.
    effort = 3 if options.overlap else 1
    words += ["--time-cap", f"{effort * (0.1 if len(asked) == 1 else 0.02):g}"]
    slowest = options.time == "slowest"
    if name == "gloo":
        return Runner(name, shlex.join(words + ["--slowest"] * slowest + options.words), own[0])
    words += ["--least-calls", str(effort * (1 if options.hosts else 4)), "--csv", *options.words]
    words += ["--floor"] * (name == "floor") + ["--collective", ",".join(own)] * (own != asked)
    rows = [row for row in list_rows(options) if row.collective in own]
    may_fail = name not in ("xhd", "off", "other", "floor")
    return BenchRunner(
        name,
        shlex.join(words),
        is_floor=name == "floor",
        slowest=slowest,
        rows=rows,
        may_fail=may_fail,
    )


def build_of_xhd(folder: Path, **settings: str) -> Peer:
    path = f"{folder.resolve()}/.libs:SYSTEM_DEFAULT"
    return Peer("xhd", OpenMpi(), {"coll": "xhd", "opal_mca_base_component_path": path} | settings)


def tuned_peers(collectives: list[str]) -> dict[str, Peer]:
    """One for each number of an algorithm, which it forces on every collective that has it."""
    known = [name for name in collectives if name in TUNED]
    if not known:
        raise RaceError(f"the peer tuned takes only {', '.join(TUNED)}")
    peers = {}
    for number in sorted({number for name in known for number in TUNED[name]}):
        only = tuple(name for name in known if number in TUNED[name])
        forced = {f"coll_tuned_{name}_algorithm": str(number) for name in only}
        settings = PEERS["tuned"].settings | forced
        peers[f"tuned{number}"] = PEERS["tuned"]._replace(settings=settings, only=only)
    return peers


def built_ins(options: argparse.Namespace) -> list[Runner]:
    """This build of xhd, the other one, and the peers."""
    peers = {"xhd": build_of_xhd(BUILD)}
    peers |= {"other": build_of_xhd(options.against)} if options.against else {}
    for name in options.peers:
        peers |= tuned_peers(collectives_of(options)) if name == "tuned" else {name: PEERS[name]}
    if "off" in peers:
        peers["off"] = build_of_xhd(BUILD, **peers["off"].settings)
    return list(filter(None, (runner_for(*item, options) for item in peers.items())))


def common_gaps(entrants: list[Runner], options: argparse.Namespace) -> str:
    """The value of xhd-bench's --gap. Unless a time was given, one more run finds each row's."""
    if isinstance(options.gap, float):
        return f"{options.gap:g}"
    longest: dict[Row, float] = {}
    for entrant in entrants:
        if options.gap in ("slowest", entrant.name):
            pilot = copy.deepcopy(entrant)
            pilot.command += " --gap 1" + " --fresh" * (options.data != "reused")
            pilot.left_out = entrant.left_out
            pilot.run(options.timeout)
            for row, (overlap,) in pilot.overlaps.items():
                longest[row] = max(longest.get(row, 0), overlap.alone)
    if missing := [row for row in list_rows(options) if row not in longest]:
        name, size = missing[0]
        raise RaceError(f"--gap {options.gap}: that peer failed in {name} at {size} bytes")
    return ",".join(f"{row.collective}:{row.size}={2 * time:g}" for row, time in longest.items())


def report_of(runner: Runner, timeout: float) -> list[str]:
    """Shows by one more run that xhd takes the calls. A timed run would pay for the report."""
    command = f"OMPI_MCA_coll_xhd_report=1 {runner.command}"
    if isinstance(runner, BenchRunner):
        command += " --time-cap 0.001 --least-calls 1"
    outcome = launch(command, timeout)
    runner.require_success(outcome, timeout)
    lines = re.findall(r"(?m)^xhd: \w+ (?:host|cuda) .*", outcome.out + outcome.err)
    if not lines:
        raise runner.failure("took no call, by xhd's report", outcome)
    return lines
