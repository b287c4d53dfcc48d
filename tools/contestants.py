# SPDX-License-Identifier: BSD-3-Clause
"""The commands that run xhd and its peers, in one node or on a test network, for tools/compare."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from racing import RaceError, Runner

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("XHD_BUILD") or SOURCE / "build").resolve()
BENCH = BUILD / "tools/xhd-bench"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "xhd")

# Each one's name in the plot, its packages if it is not the installed Open MPI, and its settings.
PEERS = {
    "default": ("Open MPI", "", {}),
    "sm": ("coll/sm", "", {"coll_sm_priority": "100"}),
    "ompi5": ("Open MPI 5", "openmpi=5 ucc ucx", {}),
    "ucc": ("UCC", "openmpi=5 ucc ucx", {"coll_ucc_enable": "1", "coll_ucc_priority": "100"}),
    "mpich": ("MPICH", "mpich", {}),
    "tuned": ("coll/tuned's algorithms", "", {"coll_tuned_use_dynamic_rules": "1"}),
    "gloo": ("Gloo", "pytorch-cpu", {}),
}

# The algorithms that coll/tuned can be forced to use, by its name for the collective.
TUNED = {
    "allreduce": range(3, 7),
    "reduce_scatter_block": range(1, 5),
    "reduce_scatter": range(1, 5),
    "allgather": range(1, 6),
    "bcast": range(1, 10),
    "reduce": range(1, 8),
}


def execute(*command: str | Path, **variables: str) -> None:
    result = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        raise RaceError(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")


def install(packages: str) -> Path:
    prefix = CACHE / ("peer-" + re.sub(r"\W+", "-", packages))
    if not (prefix / "complete").exists():
        if not shutil.which("micromamba"):
            raise RaceError(f"installing {packages} needs micromamba; or give --peers default,sm")
        print(f"Installing {packages} in {prefix}", flush=True)
        shutil.rmtree(prefix, ignore_errors=True)
        execute("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages.split())
        (prefix / "complete").touch()
    return prefix


def collective_of(options: argparse.Namespace) -> str:
    named = re.search(r"(?:^| )(?:-C|--co[a-z]*)[ =]?(\w+)", " ".join(options.words))
    return named[1].lower() if named else "allreduce"


def program_for(name: str, prefix: Path | None, options: argparse.Namespace) -> list[str]:
    least, most = options.sizes
    if options.osu:
        osu = options.osu_mpich if name == "mpich" else options.osu
        memory = str(4 * most + (1 << 29))
        return [str(osu.absolute()), "-T", "mpi_float", "-m", f"{least}:{most}", "-M", memory]
    bench = [str(BENCH)]
    if name == "gloo":
        bench = [f"{prefix}/bin/python", str(SOURCE / "tools/gloo_bench.py")]
    if name == "mpich" and prefix:  # the one with another ABI
        bench = [str(prefix / "xhd-bench")]
        sources = [*SOURCE.glob("tools/bench/*.c"), *SOURCE.glob("lib/*.c")]
        flags = "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{BUILD}", "-ldl", "-o"
        execute(prefix / "bin/mpicc", *sources, *flags, *bench, MPICH_CC="cc")
    # So many calls that one interrupt is no large part of a short size's time.
    calls = "--iterations", "20000", "--time-cap", "0.1"
    return [*bench, "--sizes", f"{least}:{most}", *calls, *["--fresh"] * (not options.stale)]


def launcher_for(name: str, prefix: Path | None, ranks: int) -> list[str]:
    words = ["mpirun"]
    if prefix:
        words = ["env", f"LD_LIBRARY_PATH={prefix}/lib", f"{prefix}/bin/mpirun"]
    crowded = ranks > len(os.sched_getaffinity(0))
    binding = "none" if crowded else "hwthread"
    if name == "mpich":
        return [*words, "-np", str(ranks), "-bind-to", binding]
    words += ["-np", str(ranks), "--oversubscribe", "--use-hwthread-cpus", "--bind-to", binding]
    return [*words, "--mca", "mpi_yield_when_idle", str(int(crowded))]


def launcher_on_hosts(options: argparse.Namespace) -> list[str]:
    words = [str(SOURCE / "test/with-hosts")]
    words += ["--rate", f"{options.rate:g}mbit"] if options.rate else []
    words += ["--delay", f"{options.delay:g}"] if options.delay else []
    hosts = ",".join(f"h{host}:{ranks}" for host, ranks in enumerate(options.hosts, 1))
    words += [str(len(options.hosts)), "mpirun", "--host", hosts, "-np", str(options.ranks)]
    return [*words, "--bind-to", "none", "--mca", "pml", "ob1", "-x", "GLOO_SOCKET_IFNAME=wire"]


def built_in(name: str, options: argparse.Namespace, algorithm: int | None = None) -> Runner:
    """A peer, this build of xhd, or the other one."""
    ours = {
        "coll": "xhd",
        "opal_mca_base_component_path": (
            f"{options.against.resolve() if name == 'other' else BUILD}/.libs:SYSTEM_DEFAULT"
        ),
    }
    _, packages, settings = PEERS.get(name, ("", "", ours))
    prefix = install(packages) if packages else None
    if algorithm:
        settings = settings | {f"coll_tuned_{collective_of(options)}_algorithm": str(algorithm)}
    words = (
        launcher_on_hosts(options) if options.hosts else launcher_for(name, prefix, options.ranks)
    )
    words += [word for item in settings.items() for word in ("--mca", *item)]
    words += program_for(name, prefix, options) + options.words
    return Runner(f"{name}{algorithm or ''}", shlex.join(words))


def report_of(runner: Runner, timeout: float) -> list[str]:
    """Shows by one more run that xhd takes the calls. A timed run would pay for the report."""
    ran_xhd = re.compile(r"^xhd: \w+ (host|cuda) ")
    reporting = Runner(runner.name, f"OMPI_MCA_coll_xhd_report=1 {runner.command}", [ran_xhd])
    reporting.run(timeout)
    return reporting.evidence


def built_ins(names: list[str], options: argparse.Namespace) -> list[Runner]:
    if "tuned" in names and collective_of(options) not in TUNED:
        raise RaceError(f"the peer tuned takes only {', '.join(TUNED)}")
    return [
        built_in(name, options, algorithm)
        for name in names
        for algorithm in (TUNED[collective_of(options)] if name == "tuned" else [None])
    ]
