# SPDX-License-Identifier: BSD-3-Clause
"""The MPI libraries that tools/compare races: where each comes from, and how it starts a job."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from racing import RaceError

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("XHD_BUILD") or SOURCE / "build").resolve()
BENCH = BUILD / "tools/xhd-bench"
WITH_HOSTS = str(SOURCE / "test/with-hosts")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "xhd").resolve()


def execute(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RaceError(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def is_crowded(ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0))


def hydra_hosts(hosts: list[int]) -> list[str]:
    """Hydra's options for that placement. Intel's ignores a count after a host's name."""
    names = [f"h{host}" for host, ranks in enumerate(hosts, 1) for _ in range(ranks)]
    return ["-ppn", "1", "-hosts", ",".join(names)]


def compile_bench(*compiler: str | Path, libraries: tuple[str, ...] = ()) -> str:
    """xhd-bench for a library with another ABI. It is kept until the sources change."""
    sources = sorted([*SOURCE.glob("tools/bench/*"), *SOURCE.glob("lib/*.[ch]")])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    digest.update(execute(*compiler, "-E", "-dM", "-include", "mpi.h", "-xc", os.devnull).encode())
    program = CACHE / "benchmarks" / f"xhd-bench-{digest.hexdigest()[:16]}"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        draft = program.with_suffix(f".{os.getpid()}")
        flags = "-O2", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{BUILD}", "-ldl", *libraries
        execute(*compiler, *(file for file in sources if file.suffix == ".c"), *flags, "-o", draft)
        draft.replace(program)
    return str(program)


class OpenMpi:
    """The installed one, for which xhd is built."""

    progress_thread: tuple[str, ...] = ()  # the variables that switch it on

    def mpirun(self) -> list[str]:
        return ["mpirun"]

    def launcher(self, ranks: int) -> list[str]:
        crowded = is_crowded(ranks)
        words = [*self.mpirun(), "-np", str(ranks), "--oversubscribe", "--use-hwthread-cpus"]
        words += ["--bind-to", "none" if crowded else "hwthread"]
        return [*words, "--mca", "mpi_yield_when_idle", str(int(crowded))]

    def launcher_on(self, hosts: list[int]) -> list[str]:
        """For a command of test/with-hosts, with so many ranks on each host."""
        slots = ",".join(f"h{host}:{ranks}" for host, ranks in enumerate(hosts, 1))
        words = [*self.mpirun(), "--host", slots, "-np", str(sum(hosts))]
        return [*words, "--bind-to", "none", "--mca", "pml", "ob1", "-x", "GLOO_SOCKET_IFNAME=wire"]

    def bench(self) -> list[str]:
        return [str(BENCH)]


class Packaged(OpenMpi):
    """One that is installed into the cache at first use, by default from conda-forge."""

    packages = ""

    def install(self, prefix: Path) -> None:
        if not shutil.which("micromamba"):
            raise RaceError(f"installing {self.packages} needs micromamba; or choose other --peers")
        names = self.packages.split()
        execute("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *names)

    def prefix(self) -> Path:
        prefix = CACHE / ("peer-" + re.sub(r"\W+", "-", self.packages))
        if not (prefix / "complete").exists():
            print(f"Installing {self.packages} in {prefix}", flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            self.install(prefix)
            (prefix / "complete").touch()
        return prefix

    def mpirun(self) -> list[str]:
        return ["env", f"LD_LIBRARY_PATH={self.prefix()}/lib", f"{self.prefix()}/bin/mpirun"]


class OpenMpi5(Packaged):
    packages = "openmpi=5 ucc ucx"

    def bench(self) -> list[str]:
        """Open MPI 4's persistent collectives have other names."""
        return [compile_bench("env", "OMPI_CC=cc", self.prefix() / "bin/mpicc")]


class OpenMpi6(OpenMpi):
    root = str(SOURCE / "test/with-debian-unstable")

    def mpirun(self) -> list[str]:
        return [self.root, "mpirun"]

    def bench(self) -> list[str]:
        return [compile_bench(self.root, "mpicc")]


class Mpich(Packaged):
    packages = "mpich"
    progress_thread = ("MPIR_CVAR_ASYNC_PROGRESS=1",)

    def launcher(self, ranks: int) -> list[str]:
        binding = "none" if is_crowded(ranks) else "hwthread"
        return [*self.mpirun(), "-np", str(ranks), "-bind-to", binding]

    def launcher_on(self, hosts: list[int]) -> list[str]:
        words = [*self.mpirun(), "-launcher", "rsh", "-launcher-exec", WITH_HOSTS]
        words += [*hydra_hosts(hosts), "-np", str(sum(hosts))]
        # UCX looks for interfaces in /sys, which does not show the hosts' links.
        return ["env", "MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", *words]

    def bench(self) -> list[str]:
        return [compile_bench("env", "MPICH_CC=cc", self.prefix() / "bin/mpicc")]


class IntelMpi(Packaged):
    packages = "impi_rt impi-devel"
    progress_thread = ("I_MPI_ASYNC_PROGRESS=1",)

    def install(self, prefix: Path) -> None:
        execute(sys.executable, "-m", "venv", prefix)
        execute(prefix / "bin/pip", "install", "--quiet", *self.packages.split())

    def hydra(self, ranks: int, unbound: bool, *variables: str) -> list[str]:
        prefix = self.prefix()
        words = ["env", f"LD_LIBRARY_PATH={prefix}/lib", f"I_MPI_ROOT={prefix}", *variables]
        words += ["I_MPI_PIN=0", "I_MPI_THREAD_YIELD=2"] * unbound
        return [*words, f"{prefix}/bin/mpiexec.hydra", "-np", str(ranks)]

    def launcher(self, ranks: int) -> list[str]:
        return self.hydra(ranks, is_crowded(ranks), "I_MPI_FABRICS=shm")

    def launcher_on(self, hosts: list[int]) -> list[str]:
        words = self.hydra(sum(hosts), True, "I_MPI_FABRICS=shm:ofi", "FI_PROVIDER=tcp")
        words += ["-bootstrap", "rsh", "-bootstrap-exec", WITH_HOSTS]
        return [*words, *hydra_hosts(hosts)]

    def bench(self) -> list[str]:
        prefix = self.prefix()
        return [compile_bench("cc", f"-I{prefix}/include", libraries=(f"-L{prefix}/lib", "-lmpi"))]


class Gloo(Packaged):
    """The installed Open MPI only starts its ranks."""

    packages = "pytorch-cpu"

    def bench(self) -> list[str]:
        return [f"{self.prefix()}/bin/python", str(SOURCE / "tools/gloo_bench.py")]
