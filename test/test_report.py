# SPDX-License-Identifier: BSD-3-Clause
"""What xhd says of a job: the report's times, the calls that went to Open MPI, and the start."""

import re

from harness import built_with_cuda, open_mpi_major, xhd_version
from job.cases import ACROSS, BENCH, OVER_SHM, JobCase
from operations import BLOCKING
from rdma.guest import UNASKED, RdmaCase
from sweeps import for_each

LEFT_OUT, UNKNOWN = "left out by coll_xhd_collectives", "xhd has no such collective"
TIMED = "allreduce", "ireduce", "neighbor_allgather", "ineighbor_allgather"


def start_line(job):
    (line,) = re.findall(r"coll:xhd: (.*)", job.stderr)
    return line


class Times(JobCase):
    def assert_times(self, job, rows):
        """The program's own clock runs around the report's."""
        for name in TIMED:
            (own,) = job.facts(name)
            (row,) = (row for row in rows if row.collective == name)
            self.assertEqual(row.calls, own["calls"], name)
            seconds = re.search(rf"rank 0: (?:open-mpi: )?{name} .*seconds=(\S+)", job.stderr)[1]
            self.assertTrue(0.5 < float(seconds) * 1e6 / (own["microseconds"] + 1) <= 1, name)

    def test_of_xhd_and_of_what_it_lacks(self):
        job = self.mpirun(3, self.job_program("stock_calls", "late"))
        self.assert_paths(job, OVER_SHM[0])
        self.assert_times(job, job.of(None).rows(0) + job.stock_rows(0))
        self.assertEqual(
            {row.reason for row in job.stock_rows(0) if row.collective in TIMED}, {UNKNOWN}
        )

    def test_of_the_same_job_without_xhd(self):
        job = self.mpirun(3, self.job_program("stock_calls", "late"), xhd={"collectives": "None"})
        self.assertEqual((job.of(None).rows(), job.notes()), ([], []))
        self.assert_times(job, job.stock_rows(0))
        reasons = {
            row.collective: row.reason for row in job.stock_rows(0) if row.collective in TIMED
        }
        self.assertEqual(reasons, dict(zip(TIMED, [LEFT_OUT] * 2 + [UNKNOWN] * 2, strict=True)))


class Stock(JobCase):
    def test_every_collective_that_is_left_out_is_right_and_counted_once(self):
        """Open MPI makes some of them from others."""
        program = [BENCH, "-C", "all", "-s", 4000, "-i", 3, "-w", 1]
        job = self.mpirun(3, program, xhd={"collectives": "none"})
        self.assertEqual(
            {row.collective: row.calls for row in job.stock_rows(1)},
            dict.fromkeys([*BLOCKING, *(f"i{name}" for name in BLOCKING)], 5),
        )

    def test_every_shape_of_parameters(self):
        names = ["allgatherv", "gatherv", "scatterv", "alltoallv", "alltoallw", "scan"]
        settings = {"collectives": "^" + ",".join(names)}
        job = self.mpirun(3, self.job_program("stock_calls", "shapes"), xhd=settings)
        self.assertCountEqual(
            [row[1:] for row in job.stock_rows(2) if row.reason in (LEFT_OUT, UNKNOWN)],
            [(name, 1, LEFT_OUT) for name in names] + [("neighbor_alltoallw", 1, UNKNOWN)],
        )

    def test_an_intercommunicator_where_one_rank_reports(self):
        program = self.job_program("stock_calls", "intercommunicator")
        job = self.mpirun(3, program, rank_env={1: {"OMPI_MCA_coll_xhd_report": 0}})
        self.assertEqual({row.rank for row in job.stock_rows()}, {0, 2})
        self.assertLessEqual(
            {"on an intercommunicator", "Open MPI's own, to make a communicator"},
            {row.reason for row in job.stock_rows(0) if row.collective == "iallreduce"},
        )

    @for_each({"all_report": (1,), "one_reports": (0,)})
    def test_han_may_give_up_on_a_communicator(self, others_report):
        """It does where each host has one rank, and then changes the communicator's table."""
        words = self.mpirun_command(
            4,
            [BENCH, "-C", "all", "-s", 4000, "-i", 2, "-w", 0],
            xhd={"collectives": "none"},
            mca=ACROSS | {"coll_han_priority": 99},
            rank_env={rank: {"OMPI_MCA_coll_xhd_report": others_report} for rank in (1, 2, 3)},
            options=["--host", "h1,h2,h3,h4"],
        )
        job = self.execute([*self.on_hosts(4), *words])
        self.assertEqual({row.calls for row in job.stock_rows(0)}, {3})


class Start(JobCase):
    def verbose(self, **keywords):
        return self.plain_job(3, mca={"coll_base_verbose": 1}, **keywords)

    def test_one_line_has_the_versions_and_the_paths(self):
        version = xhd_version()
        job = self.verbose(xhd={"isa": "baseline", "link": "pml"}, cuda=built_with_cuda())
        self.assert_paths(job, *OVER_SHM)
        self.assert_holds(
            start_line(job),
            f"version {version} for Open MPI {open_mpi_major()}.",
            "baseline kernels; shm on; ",
            "cuda on; cuda-ipc on" if built_with_cuda() else "cuda off (configure found no CUDA",
            "xgdr off (coll_xhd_link is pml)",
        )

    def test_it_says_why_a_path_is_off(self):
        line = start_line(self.verbose(**self.without_shared_memory(3)))
        self.assert_holds(line, "shm off (shmget: ", "cuda-ipc off (", "left out by --mca btl)")

    def test_nothing_is_said_by_default(self):
        job = self.plain_job()
        self.assert_paths(job, *OVER_SHM)
        self.assertNotIn("coll:xhd", job.stderr)


class StartWithRdma(RdmaCase):
    def test_xgdr_is_on_if_it_has_a_port(self):
        for devices, text in ("rxe0", "xgdr on"), ("mlx5_9", "xgdr off ("):
            with self.subTest(devices):
                mca = UNASKED | {"coll_base_verbose": 1, "btl_xgdr_devices": devices}
                job = self.mpirun(2, [BENCH, "-s", 4, "-i", 1], mca=mca)
                self.assertIn(text, start_line(job))
