# SPDX-License-Identifier: BSD-3-Clause
"""What the RDMA tests share: one guest that runs all their commands, and xgdr's report.

Starting a job in the emulator takes seconds, so a command runs once, and every test that asks for
it gets the same Job. With XHD_RDMA_REAL=1 the commands run on this machine's own device, and the
tests that rewire the network skip.
"""

import atexit
import os
import re
import shlex
import subprocess
import threading

import harness
import sweeps
from harness import NOT_DIRECT, SANITIZED, TEST_DIR, WARM
from sweeps import SweepCase, for_each

WITH_RDMA = TEST_DIR / "with-rdma"
REAL_DEVICE = os.environ.get("XHD_RDMA_REAL") == "1"
STATS = {"FAKE_CUDA_STATS": 1}

# Open MPI's traffic on xgdr alone, and on shared memory with xgdr loaded but not asked for.
ALONE = {"btl": "self,xgdr"}
SHARED_MEMORY, OBSOLETE = ("sm", "smcuda") if harness.open_mpi_major() >= 5 else ("vader", "sm")
UNASKED = {"btl": f"^ofi,openib,{OBSOLETE},tcp,uct"}
STOCK = {"coll": "^xhd"}

DEFAULT_MCA = ALONE | {
    "coll_xhd_link": "xgdr",
    "btl_xgdr_report": "all",
    "btl_xgdr_max_rails": 1,
    "btl_xgdr_devices": None if REAL_DEVICE else "rxe0",
    # These only save time.
    "odls_base_sigkill_timeout": 0,
    "osc": "rdma",
}
QUICK_START = {
    "HWLOC_PLUGINS_BLACKLIST": "hwloc_gl,hwloc_opencl,hwloc_xml_libxml",
    "PMIX_MCA_gds": "hash",
}
# The emulator translates a library anew for each address, so fixed ones halve a job's start.
SHELL = ["bash"] if REAL_DEVICE else ["setarch", "--addr-no-randomize", "bash"]

# Limits so low that small messages take every protocol.
SMALL_LIMITS = {"eager_limit": 256, "max_send_size": "4k"}

# For jobs with the stand-in driver, whose shim then shows xgdr a very modest device.
SHALLOWEST = {"FAKE_VERBS_DEPTH": 2}
SHORT_WRITES = {"FAKE_VERBS_MAX_MSG_SZ": 1024}

TIMED_OUT = (124, 137)


class Job(harness.Job):
    def so_far(self):
        """Lets test/run show the job as it shows a Process."""
        return self

    def _report(self, kind, rank):
        found = re.findall(rf"^xgdr: rank (\d+): {kind} (.*)$", self.stderr, re.MULTILINE)
        return [text for who, text in found if rank in (None, int(who))]

    def counters(self, name):
        """One of xgdr's counters, for each rank that reported."""
        return [int(re.search(rf"\b{name}=(\d+)", t)[1]) for t in self._report("counters", None)]

    def rails(self, rank):
        """{device: {name: text}} for the rails of one rank."""
        lines = self._report("rail", rank)
        return {line.split(":")[0]: dict(re.findall(r"(\w+)=(\S+)", line)) for line in lines}

    def xgdr_notes(self, rank=None):
        return "\n".join(self._report("note:", rank))

    def xgdr_errors(self, rank=None):
        who = r"\d+" if rank is None else rank
        return re.findall(rf"btl/xgdr: rank {who} .*", self.stderr)

    def total(self, label, name):
        """A counter of the stand-in driver ("fake-cuda") or its shim ("fake-verbs"), summed."""
        return sum(facts[name] for facts in self.facts(label))


class Guest:
    """A shell under test/with-rdma. Each command is answered by its status and output."""

    def __init__(self):
        environment = harness.base_environment() | QUICK_START
        environment.pop("TMPDIR", None)  # the guest's own is much quicker
        self.shell = subprocess.Popen(
            [WITH_RDMA, *SHELL], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.prepared = set()
        self._send("""files=$(mktemp -d); trap 'rm -r "$files"' EXIT; cd "$files" || exit""")
        atexit.register(self.stop)

    def _send(self, line):
        os.write(self.shell.stdin.fileno(), f"{line}\n".encode())

    def run(self, command, timeout):
        # For a guest that is itself stuck. The first command may also wait for downloads.
        watchdog = threading.Timer(timeout + 600, self.shell.terminate)
        watchdog.daemon = True
        watchdog.start()
        # Bash drops the NULs that mpirun's messages may hold, and would warn of each.
        self._send(
            f"{{ timeout --kill-after 5 {timeout} {command}; }} </dev/null >out 2>err; status=$?; "
            '{ out=$(<out) err=$(<err); } 2>/dev/null; printf "%s\\0" $status "$out" "$err"'
        )
        answer = b""
        while answer.count(0) < 3 and (piece := self.shell.stdout.read1()):
            answer += piece
        watchdog.cancel()
        if answer.count(0) < 3:
            return Job(command, TIMED_OUT[0], "", "the guest has ended; see the output above\n")
        status, *outputs = answer.decode(errors="replace").split("\0")[:3]
        return Job(command, int(status), *(text and f"{text}\n" for text in outputs))

    def stop(self):
        self.shell.stdin.close()
        try:
            self.shell.wait(5)
        except subprocess.TimeoutExpired:
            self.shell.terminate()
            self.shell.wait()
        self.shell.stdout.close()


def batch(*scenarios):
    """Makes one test for each scenario, of a method that runs and checks the scenarios it is given.

    They run as one job. If that fails, each test runs its own alone, so that the blame is right;
    the first test then fails anyway, in case the fault needs them together.
    """

    def decorate(method):
        def test(case, scenario):
            try:
                method(case, " ".join(scenarios))
            except AssertionError:
                together = case.last_process
                method(case, scenario)
                if scenario == scenarios[0]:
                    case.last_process = together
                    raise

        return for_each({scenario: (scenario,) for scenario in scenarios})(test)

    return decorate


def xgdr(**parameters):
    return {f"btl_xgdr_{name}": value for name, value in parameters.items()}


def on_ends(first, ranks=2):
    """The rank_env that puts even and odd ranks on the two ends of a cable."""
    return {rank: {"OMPI_MCA_btl_xgdr_devices": f"rxe{first + rank % 2}"} for rank in range(ranks)}


def path(ranks, node_size, memory, length, on_device=False, link="xgdr"):
    return sweeps.path(ranks, node_size, memory, length, on_device).replace("pml", link)


class RdmaCase(SweepCase):
    """A test whose commands run in the guest, with xgdr as their only transport by default."""

    settings = WARM | NOT_DIRECT

    in_guest = True
    _lock = threading.Lock()
    _guest = None
    _jobs = {}
    _preparation = ()

    def prepare(self, *commands):
        """Shell commands that a guest must have run, once, before this test's own."""
        if REAL_DEVICE:
            self.skipTest("changes the network or the host name, which only the guest allows")
        self._preparation += commands

    def cable(self, first, *commands):
        """Asks for the devices rxeN and rxeN+1. Each N has one purpose."""
        self.prepare(shlex.join([str(TEST_DIR / "rdma" / "add-devices"), str(first)]), *commands)

    def _run(self, command, timeout):
        guest = RdmaCase._guest = RdmaCase._guest or Guest()
        for step in self._preparation:
            if step not in guest.prepared:
                script = f"PATH=$PATH:/usr/sbin; {step}"
                self.last_process = guest.run(shlex.join(["sh", "-ec", script]), timeout)
                self.assertEqual(self.last_process.status, 0, "preparing the guest")
                guest.prepared.add(step)
        job = guest.run(command, timeout)
        if job.status in TIMED_OUT:  # ranks may be left spinning
            guest.stop()
            RdmaCase._guest = None
        return job

    def execute(self, command, *, env=None, timeout=120, check=True):
        assignments = [f"{name}={value}" for name, value in (env or {}).items()]
        line = shlex.join(["env", *assignments, *map(str, command)])
        with self._lock:
            if line not in self._jobs:
                self._jobs[line] = self._run(line, timeout * (3 if SANITIZED else 1))
        job = self.last_process = self._jobs[line]
        self.assertNotIn(job.status, TIMED_OUT, "the command did not end")
        self.assert_status(job, check)
        return job

    def mpirun_command(self, ranks, command, *, mca=None, rank_env=None, **job):
        mca = DEFAULT_MCA | (mca or {})
        if rank_env and "OMPI_MCA_btl_xgdr_devices" in rank_env.get(0, {}):
            mca["btl_xgdr_devices"] = None
        return super().mpirun_command(ranks, command, mca=mca, rank_env=rank_env, **job)

    def run_program(self, words, ranks=2, **job):
        """Runs "PROGRAM WORD..." from test/rdma/; takes the keywords of mpirun."""
        program, *arguments = words.split()
        return self.mpirun(ranks, [self.program(f"rdma/{program}"), *arguments], **job)

    def assert_counted(self, job, *names, ranks=2):
        """Every rank reported, without an error, and counted some of each of these."""
        self.assertEqual(job.xgdr_errors(), [])
        for name in "connections", "work_requests", *names:
            counts = job.counters(name)
            self.assertTrue(len(counts) == ranks and all(counts), f"{name} by rank: {counts}")

    def assert_loss_is_named(self, job):
        """Each of two ranks says one thing. One may hear of the other's failure before its own."""
        self.assertRegex("\n".join(job.xgdr_errors()), "went down|lost rank")
        for rank in 0, 1:
            said = re.findall(rf"(?:btl/xgdr|coll/xhd): rank {rank} .*", job.stderr)
            self.assertEqual(len(said), 1, f"messages of rank {rank}")
            self.assertIn(f"rank {1 - rank}", said[0])

    def assert_none_counted(self, job, *names):
        for name in names:
            self.assertEqual(set(job.counters(name)), {0}, name)
