# SPDX-License-Identifier: BSD-3-Clause
"""What the test modules share: starting jobs, ending them on time, and reading xhd's report.

A test derives from Case, starts a job with self.mpirun, and asserts on the returned Job which path
ran. A plugin that fails to load leaves a job that succeeds, so the status alone proves nothing.
"""

import contextlib
import functools
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
import unittest
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

TEST_DIR = Path(__file__).resolve().parent
SOURCE = TEST_DIR.parent
BUILD = Path(os.environ.get("XHD_BUILD", SOURCE / "build")).resolve()
PLUGIN_DIR = BUILD / ".libs"
WITH_FAKE_CUDA = TEST_DIR / "with-fake-cuda"
# The variable under which xhd takes a GPU that ranks share for one of each rank's own.
WITH_OWN_UUID = {"LD_AUDIT": BUILD / "test/gpu_check/.libs/own_uuid.so"}

# test/run sets these from its flags before it imports a test module.
REAL_GPU = os.environ.get("XHD_TEST_GPU") == "1"
SANITIZED = os.environ.get("XHD_TEST_SANITIZED") == "1"
SOAK_CALLS = int(os.environ.get("XHD_TEST_SOAK", "0"))
SEED = int(os.environ.get("XHD_TEST_SEED", "1"))

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

DEFAULT_MCA = {
    "coll": "xhd",
    "coll_xhd_report": "all",
    "opal_mca_base_component_path": f"{PLUGIN_DIR}:SYSTEM_DEFAULT",
    "pml": "ob1",
    "btl": "self,vader",
    "btl_tcp_if_include": "lo",
    "oob_tcp_if_include": "lo",
    # Containers often forbid one process to read another's memory.
    "btl_vader_single_copy_mechanism": "none",
    # mpirun knows of its own ranks only, and other jobs may share the cores.
    "mpi_yield_when_idle": 1,
}
OVER_TCP = {"btl": "self,tcp"}
OVER_UCX = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}

COLD_CALLS = 32  # the short calls that a new communicator makes over the PML by default
WARMING_COUNT = 1_050_001  # the floats in one call that counts for all of those

# xhd runs with its default parameters. These are for the tests whose subject is another path.
WARM = {"cold_calls": 0}  # a new communicator sets up shared memory and xgdr at its first call
SOON_WARM = {"cold_calls": 1}  # it does so at its second, while other calls may be in flight
NOT_DIRECT = {"cuda_direct": 0}  # ranks that share a GPU take the path for a GPU each


def _mark(name):
    def decorate(test):
        setattr(test, name, True)
        return test

    return decorate


# Marks for a test or a class of tests.
on_gpu = _mark("on_gpu")  # valid on a real GPU too, so `test/run --gpu` selects it
unsanitized = _mark("unsanitized")  # sanitizers distort its measurement; --sanitized omits it


def needs(condition):
    """Marks a test that is selected only if this function of no arguments holds."""

    def decorate(test):
        test.condition = condition
        return test

    return decorate


needs_mpi_5 = needs(lambda: open_mpi_major() >= 5)
needs_mpi_6 = needs(lambda: open_mpi_major() >= 6)
needs_cuda_aware = needs(lambda: "mpi_built_with_cuda_support:value:true" in _about_open_mpi())
needs_short_float = needs(lambda: re.search("mpi_ext:.*shortfloat", _about_open_mpi()))
# In 6.0.0rc2, coll/sync and monitoring crash with or without xhd.
needs_wrappers = needs(lambda: open_mpi_major() < 6)


@functools.cache
def _about_open_mpi():
    questions = ["--version"], ["--config"], ["--param", "mpi", "all", "--level", "9"]
    return "".join(
        subprocess.check_output(["ompi_info", "--parsable", *words], text=True)
        for words in questions
    )


def open_mpi_major():
    return int(re.search(r"Open MPI v(\d+)", _about_open_mpi())[1])


def xhd_version():
    return re.search(r'XHD_VERSION "(.*)"', (BUILD / "xhd_config.h").read_text())[1]


@functools.cache
def built_with_cuda():
    return "#define XHD_HAVE_CUDA 1" in (BUILD / "xhd_config.h").read_text()


@functools.cache
def asan_library():
    """The AddressSanitizer run time that the plugin was linked with, or None."""
    libraries = subprocess.check_output(["ldd", PLUGIN_DIR / "mca_coll_xhd.so"], text=True)
    found = re.search(r"libasan\S* => (\S+)", libraries)
    return found[1] if found else None


def plugin_environment():
    """What a program that was not built here needs in order to load the plugin."""
    return {"LD_PRELOAD": asan_library()} if SANITIZED else {}


def base_environment():
    environment = dict(
        os.environ,
        XHD_BUILD=str(BUILD),
        OMPI_ALLOW_RUN_AS_ROOT="1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
        UCX_TLS="self,sm",
        # Looking up the names of PCI devices is most of a rank's start-up: a second under ASan.
        HWLOC_COMPONENTS="-pci,-opencl,-gl",
    )
    if SANITIZED:
        # Open MPI leaks from components that it has unloaded, so leaks are off unless a test asks.
        # A real CUDA driver maps memory into the shadow gap.
        environment["ASAN_OPTIONS"] = "detect_leaks=0:protect_shadow_gap=0"
        environment["UBSAN_OPTIONS"] = "halt_on_error=1:print_stacktrace=1"
    return environment


def with_prefix(settings):
    return {f"coll_xhd_{name}": value for name, value in settings.items()}


def with_own_gpu(rank, ranks):
    """The variables that show a rank all of the stand-in driver's GPUs, its own one first."""
    gpus = min(ranks, 16)  # the stand-in has no more
    order = ",".join(str((rank + step) % gpus) for step in range(gpus))
    return {"FAKE_CUDA_DEVICES": gpus, "CUDA_VISIBLE_DEVICES": order}


def with_environment(variables, by_rank):
    """The words that start a rank with these variables. Open MPI 5.0.7 crashes on `A : B`."""

    def assignments(variables):
        return [f"{name}={value}" for name, value in variables.items()]

    if not by_rank:
        return ["env", *assignments(variables)] if variables else []
    cases = "".join(
        f'{rank}) exec env {shlex.join(assignments(variables | own))} "$@";; '
        for rank, own in [*by_rank.items(), ("*", {})]
    )
    return ["sh", "-c", f"case $OMPI_COMM_WORLD_RANK in {cases}esac", "sh"]


class Row(NamedTuple):
    """One line of the report. The path reads like "host slices shm reduce-on-host"."""

    rank: int
    collective: str
    path: str
    calls: int
    bytes: int


class StockRow(NamedTuple):
    """One line of the report about calls that went to Open MPI."""

    rank: int
    collective: str
    calls: int
    reason: str


MEMORY, ALGORITHM, TRANSPORTS, PLACE = range(4)  # the words of a path

_PREFIX = r"^xhd: (?:rank (\d+): )?"
_SECONDS = r"seconds=\d+\.\d{6}"
_ROW = re.compile(rf"(?m){_PREFIX}(\w+) (\S+ \S+ \S+ \S+) calls=(\d+) bytes=(\d+) {_SECONDS}$")
_STOCK_ROW = re.compile(rf"(?m){_PREFIX}open-mpi: (\w+) calls=(\d+) {_SECONDS} \((.*)\)$")
_BACKGROUND = re.compile(_PREFIX + r"progress-thread: calls=(\d+)$", re.MULTILINE)
_NOTE = re.compile(_PREFIX + r"note: (.*)$", re.MULTILINE)


@dataclass
class Job:
    """A finished command and what it printed.

    Open MPI and the programs' own bookkeeping call collectives too, so the report is read for one
    collective at a time: allreduce, or the one that `of` names.
    """

    command: str
    status: int
    stdout: str
    stderr: str
    collective: str = "allreduce"

    def __str__(self):
        return f"$ {self.command}\n{self.stdout}{self.stderr}[exit status {self.status}]"

    def of(self, collective):
        """The same job, with the report's lines of this collective; None keeps every line."""
        return replace(self, collective=collective)

    def rows(self, rank=None):
        """The report's lines, of one rank or of all."""
        rows = [
            Row(int(who or 0), collective, path, int(calls), int(size))
            for who, collective, path, calls, size in _ROW.findall(self.stderr)
            if self.collective in (None, collective)
        ]
        return [row for row in rows if rank in (None, row.rank)]

    def stock_rows(self, rank=None):
        """The lines of all collectives that went to Open MPI."""
        return [
            StockRow(int(who or 0), collective, int(calls), reason)
            for who, collective, calls, reason in _STOCK_ROW.findall(self.stderr)
            if rank in (None, int(who or 0))
        ]

    def paths(self, rank=None):
        return {row.path for row in self.rows(rank)}

    def column(self, word, rank=None):
        """The values that one word of the paths takes, such as all TRANSPORTS."""
        return {path.split()[word] for path in self.paths(rank)}

    def calls(self, rank=0):
        return sum(row.calls for row in self.rows(rank))

    def background_calls(self, rank=None):
        """How many calls the progress thread has finished."""
        found = _BACKGROUND.findall(self.stderr)
        return sum(int(calls) for who, calls in found if rank in (None, int(who or 0)))

    def notes(self, rank=None, of_link=False):
        """Most jobs over links note why xgdr and the progress thread are not used, so those notes
        are left out by default."""
        usual = "xgdr is not", "the progress thread is not used"
        return [
            text
            for who, text in _NOTE.findall(self.stderr)
            if rank in (None, int(who or 0)) and (of_link or not text.startswith(usual))
        ]

    def errors(self):
        return [line for line in self.stderr.splitlines() if "coll/xhd:" in line]

    def facts(self, label):
        """The name=number pairs of every line that starts with `label:`, one dict a line."""
        lines = re.findall(rf"^{re.escape(label)}: (.*)$", self.stdout + self.stderr, re.MULTILINE)
        return [{k: int(v) for k, v in re.findall(r"(\w+)=(-?\d+)", line)} for line in lines]


class Process:
    """A running command in a session of its own, which tells its processes from all others."""

    _started = []
    _stopping = False

    def __init__(self, command, env, scratch, cwd=None):
        if Process._stopping:
            raise RuntimeError("the run was interrupted")
        words = [str(word) for word in command]
        env = {name: str(value) for name, value in env.items()}
        self.command = shlex.join([f"{name}={value}" for name, value in env.items()] + words)
        self._outputs = [Path(scratch, "stdout"), Path(scratch, "stderr")]
        self._last_seen = Job(self.command, None, "", "")
        with self._outputs[0].open("wb") as stdout, self._outputs[1].open("wb") as stderr:
            self._child = subprocess.Popen(
                words,
                # Jobs that share a TMPDIR race to create and remove Open MPI's session folder.
                env=base_environment() | {"TMPDIR": str(scratch)} | env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self._child.pid
        Process._started.append(self)

    @classmethod
    def end_all(cls):
        cls._stopping = True
        for process in cls._started:
            process.end()

    def so_far(self):
        """The Job as it stands; its status is None while the command runs."""
        status = self._child.poll()
        with contextlib.suppress(FileNotFoundError):  # the files go when the test ends
            # Open MPI 5.0.7 ends a warning about cuMemHostRegister with a NUL after the newline.
            stdout, stderr = (
                path.read_text(errors="replace").replace("\n\0", "\n") for path in self._outputs
            )
            self._last_seen = Job(self.command, status, stdout, stderr)
        return self._last_seen

    def wait(self, timeout):
        """Returns the Job. Ends the command and fails the test if it outlasts the timeout."""
        try:
            self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            self.end()
            raise AssertionError(f"still running after {timeout} s") from None
        return self.so_far()

    def members(self):
        """The ids of the command's processes. Ranks leave its process group, not its session."""
        found = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.pid:
                    found.append(pid)
        return found

    def end(self):
        if self._child.poll() is not None:
            return
        self._child.terminate()  # lets mpirun remove its files
        time.sleep(2)
        # The child is not reaped yet, so no other session can have taken its id.
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._child.wait()


class Case(unittest.TestCase):
    """A test that runs commands. On failure test/run shows the last one and its output."""

    maxDiff = None
    last_process = None
    settings = {}  # coll_xhd_ parameters for every job of the class, without the prefix
    # Whether each rank has a GPU of its own, as in most real jobs. Else all share the first.
    own_gpus = False

    def scratch(self):
        """A new folder that is removed when the test ends."""
        folder = tempfile.TemporaryDirectory(prefix="xhd-")
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def program(self, name):
        """The path of a built program, given relative to the build's test folder."""
        path = BUILD / "test" / name
        self.assertTrue(path.exists(), f"{path} is missing: run `make test-programs`")
        return path

    def preloading(self, name, **variables):
        """The variables that load one of the libraries in test/job into a program."""
        libraries = [*plugin_environment().values(), self.program(f"job/.libs/{name}.so")]
        return {"LD_PRELOAD": ":".join(map(str, libraries)), **variables}

    def without_shared_memory(self, ranks):
        """The keywords for a job whose ranks can make no System V segment."""
        return {"rank_env": dict.fromkeys(range(ranks), self.preloading("no_segments"))}

    def cuda_wrapper(self):
        """The words that give a command a CUDA driver: the stand-in, or none under --gpu."""
        if not built_with_cuda():
            self.skipTest("built without the CUDA Toolkit")
        return [] if REAL_GPU else [WITH_FAKE_CUDA]

    def start(self, command, *, env=None, cwd=None):
        """Starts a command, which is ended with the test at the latest."""
        self.last_process = Process(command, env or {}, self.scratch(), cwd)
        self.addCleanup(self.last_process.end)
        return self.last_process

    def execute(self, command, *, env=None, cwd=None, timeout=120, check=True):
        """Runs a command. With check, any status but 0 fails the test."""
        job = self.start(command, env=env, cwd=cwd).wait(timeout * (3 if SANITIZED else 1))
        self.assert_status(job, check)
        return job

    def assert_status(self, job, check):
        self.assertNotRegex(job.stderr, r"ERROR: \w+Sanitizer|: runtime error: ")
        self.assertNotRegex(job.stderr, r"(?m)^(coll/xhd|btl/xgdr|xhd|xgdr):.*\(null\)")
        if check:
            self.assertEqual(job.status, 0, "exit status")

    def mpirun_command(
        self, ranks, command, *, xhd=None, mca=None, rank_env=None, options=(), cuda=False
    ):
        """The words that run `command` on `ranks` ranks under xhd.

        xhd       coll_xhd_ parameters, without the prefix
        mca       other parameters, over DEFAULT_MCA; in both, None removes a default
        rank_env  {rank: {variable: value}}
        options   more words for mpirun
        cuda      whether the job needs a CUDA driver
        """
        settings = DEFAULT_MCA | with_prefix(self.settings) | (mca or {})
        rank_env = rank_env or {}
        if cuda and self.own_gpus and REAL_GPU:  # there may be only one
            rank_env = {r: WITH_OWN_UUID | rank_env.get(r, {}) for r in range(ranks)}
        elif cuda and self.own_gpus:
            rank_env = {r: with_own_gpu(r, ranks) | rank_env.get(r, {}) for r in range(ranks)}
        if open_mpi_major() >= 5:
            # This launcher moves unfinished lines of stderr to stdout, unless it leaves them raw.
            options = [*options, "--output", ":raw"]
            # It refuses loopback, but then it sends nothing over the network on one host.
            if settings["oob_tcp_if_include"] == "lo":
                del settings["oob_tcp_if_include"]
        if open_mpi_major() >= 6:
            # In 6.0.0rc2, btl/sm's fast boxes stall under threads, with or without xhd.
            settings["btl_sm_fbox_max"] = 0
        if "--with-ft" in options:
            # After a rank has died, the last fence of MPI_Finalize may hang, with or without xhd.
            settings["async_mpi_finalize"] = 1
        settings |= with_prefix(xhd or {})
        words = self.cuda_wrapper() if cuda else []
        words += ["mpirun", "--oversubscribe", "--bind-to", "none", *options]
        for name, value in settings.items():
            if value is not None:
                words += ["--mca", name, value]

        variables = {} if Path(command[0]).is_relative_to(BUILD) else plugin_environment()
        return [*words, "-np", ranks, *with_environment(variables, rank_env), *command]

    def mpirun(self, ranks, command, *, env=None, timeout=120, check=True, **job):
        """Runs a job; takes the keywords of mpirun_command and of execute."""
        words = self.mpirun_command(ranks, command, **job)
        return self.execute(words, env=env, timeout=timeout, check=check)

    def assert_paths(self, job, *paths, rank=None):
        """Exactly these paths ran, on one rank or on all ranks taken together."""
        self.assertEqual(job.paths(rank), set(paths), f"paths in the report (rank {rank})")
