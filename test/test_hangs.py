# SPDX-License-Identifier: BSD-3-Clause
"""coll_xhd_timeout and coll_xhd_check_args, and mismatched calls without them."""

import re

from harness import COLD_CALLS, OVER_TCP, SOON_WARM, WARMING_COUNT
from job.cases import COLD, END_AT_ONCE, OVER_PML, OVER_SHM, ROUTES, JobCase
from operations import OperationCase
from sweeps import SMALL, for_each

# The calls that come before, and the floats in each.
MOMENTS = {
    "first_use": (0, 1),
    "set_up": (COLD_CALLS, 1),
    "short": (COLD_CALLS + 2, 1),
    "first_long": (0, WARMING_COUNT),
    "long": (2, WARMING_COUNT),
}
FAILING = {"timeout": "300ms", "timeout_action": "Fail"}


class Timeout(JobCase):
    def misuse(self, ranks, *words, **job):
        return self.mpirun(ranks, self.job_program("misuse", *words), timeout=30, **job)

    @for_each({f"{m}_{r}": (*MOMENTS[m], ROUTES[r]) for m in MOMENTS for r in ROUTES})
    def test_a_late_rank_is_named(self, earlier, count, route):
        words = ["late", f"earlier={earlier}", f"count={count}", "ms=700"]
        job = self.misuse(2, *words, xhd=route[0] | {"timeout": 0.15})
        waits = re.findall(
            rf'rank 0 on \S+ MPI_Allreduce, call {earlier + 1} on "solver", '
            r"has waited (\S+) s for rank 1, and goes on",
            job.stderr,
        )
        self.assertIn(len(waits), (1, 2, 3), "at doubling intervals")
        short, long = route[1]
        paths = [long] if count > 1 else [COLD, short] if earlier else [COLD]
        self.assert_paths(job, *paths)

    def test_the_programs_own_work_does_not_count(self):
        job = self.misuse(2, "busy", "ms=1500", xhd={"timeout": 1, "timeout_action": "fail"})
        self.assertEqual(job.errors(), [])
        self.assertEqual(job.of("iallreduce").calls(), 1)

    @for_each(
        {name: (*moment, {}) for name, moment in MOMENTS.items()}
        | {"short_pml": (2, 1, {"node_size": 1})}
    )
    def test_an_absent_rank_fails_the_call(self, earlier, count, settings):
        words = ["absent", f"earlier={earlier}", f"count={count}"]
        job = self.misuse(3, *words, xhd=settings | FAILING)
        self.assertRegex(job.stderr, rf'call {earlier + 1} on "solver", .* rank 2, and fails')
        self.assertEqual(job.calls(), earlier)

    def test_a_send_that_cannot_be_taken_back_ends_the_job(self):
        words = ["absent", "earlier=1", "count=70001"]
        job = self.misuse(2, *words, xhd=FAILING | {"node_size": 1}, mca=END_AT_ONCE, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.stderr, r"(?s)for rank 1, and fails.*cannot get its buffer back")

    def test_a_fatal_error_ends_the_job_although_a_send_is_never_taken(self):
        words = ["two_roots", f"earlier={COLD_CALLS + 2}"]
        job = self.misuse(2, *words, xhd={"node_size": 1}, mca=END_AT_ONCE, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.stderr, r"rank 0 .*MPI_Scatter cannot get its buffer back")

    def test_arguments_that_differ_are_shown(self):
        job = self.misuse(3, "disagree", xhd={"check_args": "yes"})
        for rank in range(3):
            found = re.findall(
                rf'rank {rank} on .* "solver": the ranks disagree on (.*)', job.stderr
            )
            self.assertEqual(
                found,
                [
                    "the count: rank 0 has 5 of MPI_INT in all (20 bytes), "
                    "and rank 2 has 7 of MPI_INT in all (28 bytes)",
                    "the datatype: rank 0 has MPI_INT, and rank 2 has MPI_FLOAT",
                    "the root: rank 0 has 0, and rank 2 has 1",
                    "the counts: rank 0 has 1,2,1, and rank 2 has 2,1,1",
                    "the collective: rank 0 has MPI_Reduce, and rank 2 has MPI_Bcast",
                    "the op: rank 0 has MPI_SUM, and rank 2 has MPI_MAX",
                ],
            )
        self.assert_paths(job, COLD, *OVER_SHM)

    @for_each(
        {
            "shm": ({}, {}, "host"),
            "pml": ({"node_size": 1}, {}, "host"),
            "tcp": ({"node_size": 1}, OVER_TCP, "host"),
            "ipc": ({}, {}, "device", True),
            "direct": ({}, {}, "device"),
        }
    )
    def test_other_counts_write_nothing_outside(self, settings, mca, memory, own_gpus=False):
        """Two ranks pass different counts to MPI_Allreduce, which take the same path or not."""
        self.own_gpus = own_gpus
        words = ["overrun", f"count={WARMING_COUNT}", f"memory={memory}"]
        words += ["counts=3,900,200000,5000,5000,200000,100000,200000"]
        job = self.misuse(2, *words, xhd=settings, mca=mca, cuda=memory != "host")
        self.assertIn((OVER_PML if "node_size" in settings else OVER_SHM)[1], job.paths())
        self.assertGreaterEqual(job.stderr.count("another count or datatype"), 4)


class RightPrograms(OperationCase):
    def test_neither_check_nor_timeout_disturbs_them(self):
        settings = (
            SMALL | SOON_WARM | {"check_args": 1, "timeout": "1min", "timeout_action": "fail"}
        )
        job = self.stress(4, 2, xhd=settings, seed=3, steps=400, largest=4000)
        self.assertIn("host exchange shm+pml reduce-on-host", job.paths())
