# SPDX-License-Identifier: BSD-3-Clause
"""A long job, and set-up with one fault after another. `test/run --soak CALLS` lengthens both."""

import random
import re
from collections import Counter

from harness import (
    KIB,
    MIB,
    NOT_DIRECT,
    SANITIZED,
    SEED,
    SOAK_CALLS,
    SOON_WARM,
    SOURCE,
    TRANSPORTS,
    WARM,
    unsanitized,
)
from job.cases import BENCH, END_AT_ONCE
from operations import ALL, STRESS_KINDS, OperationCase
from rdma.guest import STATS, UNASKED, RdmaCase, xgdr
from sweeps import ROUTES, SMALL, for_each

PHASES = 10

# Pools and caches fill up to their bounds at a random pace. A leak goes on for ever.
LEEWAY = {"private": 6 * MIB, "shared": 2 * MIB, "mappings": 40, "files": 8, "pinned": 4 * MIB}


class Soak(OperationCase):
    settings = NOT_DIRECT

    def soak(self, ranks, node_size, calls, progress="auto", **options):
        options = {"kinds": STRESS_KINDS, "delay": 50} | options
        options |= {"steps": calls, "phases": PHASES, "seed": SEED, "threads": 1, "workers": 2}
        settings = SMALL | SOON_WARM | {"progress": progress}
        job = {"timeout": 120 + calls // 5}
        job = self.stress(ranks, node_size, "soak", xhd=settings, job=job, **options)
        for rank in range(ranks):
            usage = [line for line in job.facts("usage") if line["rank"] == rank]
            self.assertEqual(len(usage), PHASES)
            for name, leeway in LEEWAY.items():
                early = max(line[name] for line in usage[: PHASES // 2])
                if not SANITIZED:  # whose quarantine grows
                    self.assertLessEqual(usage[-1][name], early + leeway, f"{name} of rank {rank}")
        if SOAK_CALLS:
            made = sum(job.of(name).calls() for name in ALL)
            print(f"The progress thread finished {job.background_calls(0)} collectives on rank 0.")
            print(f"That rank made {made} in all, and held after each tenth:")
            for line in job.facts("usage"):
                if line.pop("rank") == 0:
                    sizes = {name: line[name] // KIB for name in ("private", "shared", "pinned")}
                    print(
                        " ", " ".join(f"{name}={value}" for name, value in (line | sizes).items())
                    )
        return job


class OnANode(Soak):
    def test_mix(self):
        job = self.soak(3, 2, SOAK_CALLS or 3000, largest=3000)
        self.assertLessEqual({"shm", "pml", "cuda-ipc"}, job.of(None).column(TRANSPORTS))

    def test_mix_with_the_progress_thread(self):
        job = self.soak(3, 2, SOAK_CALLS or 3000, "thread", largest=3000, delay=2000)
        self.assertLessEqual({"shm", "pml", "cuda-ipc"}, job.of(None).column(TRANSPORTS))
        self.assertGreater(job.background_calls(), 0)


class OverXgdr(Soak, RdmaCase):
    def test_mix(self):
        job = self.soak(2, 1, SOAK_CALLS or 200, largest=1500)
        self.assertLessEqual({"xgdr", "xgdr-staged"}, job.of(None).column(TRANSPORTS))


class Faults(OperationCase):
    settings = WARM | NOT_DIRECT

    def sweep_faults(self, kind, ranks, node_size, *words, **job):
        program = [self.program("job/set_up_faults"), kind, f"node_size={node_size}", *words]
        job = self.mpirun(
            ranks, program, xhd=SMALL | {"node_size": node_size} | job.pop("xhd", {}), **job
        )
        sweeps = job.facts("faults") if job.status == 0 else [{"ended": 1}]
        outcomes = {name: sum(sweep[name] for sweep in sweeps) for name in sweeps[0]}
        if SOAK_CALLS:
            print(f"{self.id()} {words[0]}: {outcomes}")
        return job, outcomes


class SetUpFaults(Faults):
    @unsanitized
    @for_each(
        {
            f"{route}_rank_{victim}": (*ROUTES[route], victim)
            for route in ROUTES
            for victim in (0, 2)
        }
    )
    def test_each_allocation(self, ranks, node_size, victim):
        job, outcomes = self.sweep_faults("allocations", ranks, node_size, f"victim={victim}")
        self.assertGreater(outcomes["failed"], 10)
        self.assertGreater(outcomes["survived"], 0)
        self.assertRegex(job.stderr, f"coll/xhd: rank {victim} .*out of memory")

    @for_each(
        {"ipc": (2, 0, 1), "direct_first": (2, 1, 0), "direct_last": (2, 1, 1), "pml": (1, 0, 1)}
    )
    def test_each_cuda_call(self, node_size, direct, victim):
        job = {"cuda": True, "xhd": {"cuda_direct": direct}}
        table = (SOURCE / "mca/common/xhd/cuda_driver.h").read_text()
        calls = ",".join(f"cu{name}" for name in re.findall(r"X\((\w+), \d+\)", table))
        job, outcomes = self.sweep_faults(
            "cuda", 2, node_size, f"victim={victim}", f"calls={calls}", **job
        )
        hit = set(re.findall(r"fake-cuda fails (\w+)", job.stderr))
        self.assertLessEqual({"cuStreamCreate", "cuMemAlloc", "cuModuleLoadData"}, hit)
        self.assertTrue(outcomes["failed"] and outcomes["survived"], outcomes)

    def test_a_driver_that_lacks_a_function(self):
        job = {"cuda": True, "rank_env": {1: {"FAKE_CUDA_FAIL": "cuGetProcAddress:9"}}}
        bench = [BENCH, "--sizes", 4, "--memory"]
        self.assertEqual(self.mpirun(2, [*bench, "host"], **job).column(TRANSPORTS), {"shm"})
        job = self.mpirun(2, [*bench, "device"], mca=END_AT_ONCE, check=False, **job)
        self.assertRegex(job.stderr, "coll/xhd: rank 1 .*libcuda.so.1 does not offer cu")
        self.assertNotIn("Signal", job.stderr)


class RdmaSetUpFaults(Faults, RdmaCase):
    """A process sets its rails up once, so each fault takes a job. Only --soak runs them all."""

    MCA = UNASKED | {"coll_xhd_link": "auto"} | xgdr(timeout=15, keepalive=1, connect_timeout=2)

    def sums(self, **switches):
        """Eight sums of device memory. The program checks the result of each that succeeds."""
        job = {"mca": self.MCA, "xhd": SMALL | {"node_size": 1}, "cuda": True}
        job |= {"env": STATS | {"FAKE_CUDA_FLUSH": "read"}, "rank_env": {1: switches}}
        return self.run_program("faults sums memory=device", **job)

    def outcome_of(self, verb, number):
        job = self.sums(FAKE_VERBS_FAIL_ONCE=f"{verb}:{number}")
        rounds = [facts["first_failure"] for facts in job.facts("outcome")]
        self.assertEqual(len(rounds), 2)
        if max(rounds) >= 0:
            self.assertTrue(job.xgdr_errors() or job.errors(), "an error without a message")
            return "an error"
        if "fake-verbs fails" not in job.stderr:  # the number of polls and wake-ups varies
            return "not reached"
        return "went on" if "xgdr" in "".join(job.column(TRANSPORTS)) else "took the PML"

    def test_each_verb(self):
        """From the first call of a job to its last."""
        counts = dict(re.findall(r"rank 1 called (\w+) (\d+) times", self.sums().stderr))
        self.assertLessEqual({"ibv_open_device", "ibv_post_send", "ibv_poll_cq"}, set(counts))
        steps = [(verb, n) for verb in sorted(counts) for n in range(1, int(counts[verb]) + 1)]
        if not SOAK_CALLS:
            chance = random.Random(SEED)
            verbs = ["ibv_post_send", "ibv_poll_cq", *chance.sample(sorted(counts), 6)]
            steps = [(verb, chance.randint(1, int(counts[verb]))) for verb in verbs]
        outcomes = Counter(self.outcome_of(*step) for step in steps)
        self.assertLess(outcomes["not reached"], len(steps) / 2)
        if SOAK_CALLS:
            print(f"{self.id()}: {dict(outcomes)}")

    @unsanitized
    def test_each_allocation(self):
        for step in range(1, 1000) if SOAK_CALLS else [1 + SEED * 5 % 12]:
            words = f"only={step}", "memory=device"
            _, outcomes = self.sweep_faults("allocations", 2, 1, *words, mca=self.MCA, cuda=True)
            if not any(outcomes.values()):
                self.assertGreater(step, 12)
                break
