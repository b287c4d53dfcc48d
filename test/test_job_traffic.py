# SPDX-License-Identifier: BSD-3-Clause
"""Allreduce beside a program's other communication, on every kind of communicator, and crowded."""

import os
import re

from harness import OVER_TCP, OVER_UCX, unsanitized
from job.cases import (
    BENCH,
    COLD,
    COMPARE,
    OVER_BOTH,
    OVER_PML,
    OVER_SHM,
    ROUTES,
    JobCase,
    command_line,
    host_path,
)


class Traffic(JobCase):
    def on_each_route(self, *words, cold=False):
        """With `cold`, the program makes communicators, whose first call is a short one."""
        for route, (settings, paths) in (ROUTES | {"both": ({"node_size": 2}, OVER_BOTH)}).items():
            with self.subTest(route):
                job = self.mpirun(3, self.job_program("traffic", *words), xhd=settings)
                self.assert_paths(job, *paths, *[COLD] * cold, rank=0)

    def test_a_pending_receive_progresses_during_the_call(self):
        self.on_each_route("ssend")

    def test_a_pending_receive_progresses_while_ranks_spin(self):
        program = self.job_program("traffic", "ssend")
        job = self.mpirun(2, program, mca={"mpi_yield_when_idle": 0})
        self.assert_paths(job, *OVER_SHM)

    def test_a_pending_receive_progresses_on_a_rank_that_never_waits(self):
        job = self.mpirun(2, self.job_program("traffic", "straggler"))
        self.assert_paths(job, OVER_SHM[0])

    def test_among_wildcard_receives_and_nonblocking_collectives(self):
        self.on_each_route("wildcard", "nonblocking")

    def test_while_a_communicator_is_being_duplicated(self):
        self.on_each_route("idup", cold=True)

    def test_where_messages_may_overtake(self):
        self.on_each_route("overtaking", cold=True)

    @unsanitized
    def test_a_rank_without_scratch_memory_fails_every_rank(self):
        for name, mca in {"vader": {}, "tcp": OVER_TCP, "ucx": OVER_UCX}.items():
            with self.subTest(name):
                program = self.job_program("traffic", "starved")
                job = self.mpirun(3, program, xhd={"node_size": 1}, mca=mca, timeout=30)
                self.assertRegex("\n".join(job.errors()), r"rank 2 .*scratch memory")
                self.assert_paths(job, *OVER_PML)

    def test_four_threads_on_their_own_duplicates(self):
        self.on_each_route("threads", "threads=1", "rounds=10", cold=True)

    def test_a_request_that_completes_while_open_mpi_retains_its_types(self):
        job = self.mpirun(2, self.job_program("early_completion", "reuse"))
        self.assertEqual([job.of(name).calls(0) for name in ("ialltoallw", "ibcast")], [1, 1])

    def test_links_beside_other_traffic_over_tcp_and_ucx(self):
        program = self.job_program("traffic", "ssend", "wildcard", "nonblocking", "idup")
        for mca in (OVER_TCP, OVER_UCX):
            with self.subTest(mca):
                job = self.mpirun(3, program, xhd={"node_size": 1}, mca=mca)
                self.assert_paths(job, *OVER_PML)


class Communicators(JobCase):
    def test_self(self):
        job = self.mpirun(2, self.job_program("communicators", "self"))
        self.assert_paths(job, host_path("copy", "self"))
        self.assertEqual(job.calls(), 2)

    def test_cartesian(self):
        job = self.mpirun(4, self.job_program("communicators", "cartesian"))
        self.assert_paths(job, COLD, *OVER_SHM)

    def test_an_intercommunicator_is_left_to_the_stock_code(self):
        job = self.mpirun(5, self.job_program("communicators", "inter"))
        self.assert_paths(job, COLD, *OVER_SHM)
        self.assertEqual(job.calls(), 3, "only the calls on the merged communicator")


class Crowding(JobCase):
    @unsanitized
    def test_five_ranks_on_two_cores_keep_up_with_stock(self):
        """A wait that does not yield costs a time slice a call, a hundredfold; noise does not."""
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
        program = [BENCH, "--sizes", "4:64k", "--factor", 16384, "-i", 10000, "--time-cap", 0.4]

        def crowded(coll):
            # mpirun learns of the two cores from the slots, and decides about yielding by itself.
            words = self.mpirun_command(
                5,
                program,
                mca={"coll": coll, "mpi_yield_when_idle": None},
                options=["--host", "localhost:2"],
            )
            return command_line(["taskset", "--cpu-list", cores, *words])

        job = self.execute(
            [
                *(COMPARE, "--rounds", 3),
                *(f"--expect=xhd=rank 0: allreduce {path}" for path in OVER_SHM),
                *(f"xhd={crowded('xhd')}", f"stock={crowded(None)}"),
            ]
        )
        self.assertGreater(float(re.search(r"worst (\S+)", job.stdout)[1]), 0.2)
