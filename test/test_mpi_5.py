# SPDX-License-Identifier: BSD-3-Clause
"""What needs Open MPI 5 or 6, or an Open MPI that was built with CUDA."""

from harness import MIB, TRANSPORTS, needs_cuda_aware, needs_mpi_5, needs_mpi_6, needs_short_float
from job.cases import BENCH, COLD, OVER_SHM, ROUTES, JobCase
from rdma.guest import ALONE, STATS, STOCK, UNASKED, RdmaCase
from sweeps import for_each


@needs_mpi_5
class Features(JobCase):
    own_gpus = True

    def run_two_sessions(self, scenario, settings, paths):
        job = self.mpirun(3, self.job_program("mpi_5", scenario), xhd=settings)
        self.assert_paths(job, COLD, *paths)
        self.assertEqual((job.calls(), job.of("iallreduce").calls()), (6, 2))

    @for_each(ROUTES)
    def test_sessions(self, settings, paths):
        self.run_two_sessions("sessions", settings, paths)

    @for_each(ROUTES)
    def test_sessions_in_turn(self, settings, paths):
        self.run_two_sessions("reopening", settings, paths)

    @needs_short_float
    def test_short_floats(self):
        self.assert_paths(self.mpirun(3, self.job_program("mpi_5", "short_floats")), *OVER_SHM)

    @needs_short_float
    def test_short_floats_have_a_device_kernel(self):
        program = self.job_program("mpi_5", "short_floats", "memory=device")
        job = self.mpirun(3, program, xhd={"device_threshold": "2k"}, cuda=True)
        self.assertIn("cuda slices cuda-ipc reduce-on-device", job.paths())


@needs_mpi_6
class LargeCounts(JobCase):
    @for_each(ROUTES)
    def test_past_2_to_the_31_elements(self, settings, _paths):
        job = self.mpirun(2, self.job_program("huge", "large_counts", "mib=8200"), xhd=settings)
        for name in "iallreduce", "reduce_scatter", "bcast":
            self.assertEqual([row.bytes for row in job.of(name).rows()], [8200 * MIB] * 2, name)
        self.assertEqual(job.of(None).column(TRANSPORTS), {"pml" if settings else "shm"})

    @for_each(ROUTES)
    def test_displacements_past_2_to_the_32(self, settings, _paths):
        job = self.mpirun(3, self.job_program("mpi_5", "large_displacements"), xhd=settings)
        for name in "alltoallv", "alltoallw", "allgatherv", "gatherv", "scatterv":
            self.assertEqual(job.of(name).column(TRANSPORTS), {"pml" if settings else "shm"}, name)


@needs_mpi_5
class OverXgdr(RdmaCase):
    def run_two_sessions(self, scenario, mca):
        job = self.mpirun(2, [self.program("job/mpi_5"), scenario], xhd={"node_size": 1}, mca=mca)
        self.assertEqual(job.column(TRANSPORTS), {"xgdr"})
        self.assertEqual(job.calls(), 6)

    def test_sessions(self):
        self.run_two_sessions("sessions", ALONE)

    @for_each({"as_a_btl": (ALONE,), "beside_the_btls": (UNASKED,)})
    def test_sessions_in_turn(self, mca):
        self.run_two_sessions("reopening", mca)


@needs_cuda_aware
class CudaAware(JobCase):
    def test_xhd_takes_device_buffers_ahead_of_coll_cuda(self):
        program = [BENCH, "--memory", "device", "--sizes", "4:4m", "--factor", 1024, "-i", 1]
        mca = {"coll_base_verbose": 10, "accelerator": "cuda"}  # which then must load
        job = self.mpirun(2, program, mca=mca, cuda=True, env={"FAKE_CUDA_DEVICES": 2})
        self.assertRegex(job.stderr, "component available: (cuda|accelerator)")
        self.assert_paths(
            job, "cuda exchange shm reduce-on-host", "cuda slices cuda-ipc reduce-on-device"
        )

    def test_beside_ucc(self):
        mca = {"coll_ucc_enable": 1, "coll_ucc_priority": 99, "coll_base_verbose": 10}
        program = [BENCH, "-C", "all", "-s", "4:1m", "-f", 512, "-i", 2]
        job = self.mpirun(3, program, mca=mca, xhd={"collectives": "^bcast,ibcast"})
        self.assertRegex(job.stderr, r"selecting +ucc, priority +99, Enabled")
        self.assert_paths(job, *OVER_SHM)
        self.assertEqual({row.collective for row in job.stock_rows()}, {"bcast", "ibcast"})


@needs_cuda_aware
class DeviceMessages(RdmaCase):
    LONG = 300_001

    def send(self, pairs, env=None):
        words = f"device_messages send sizes=1,100,5000,{self.LONG} pairs={pairs}"
        job = self.run_program(words, mca=STOCK, cuda=True, env=STATS | (env or {}))
        self.assert_counted(job)
        return job

    @for_each({"plain": ("",), "flush_by_driver": ("driver",), "flush_by_read": ("read",)})
    def test_long_ones_go_by_get(self, flush):
        job = self.send("device:device,host:device,device:host", {"FAKE_CUDA_FLUSH": flush})
        self.assertEqual(job.counters("direct_bytes"), [2 * self.LONG] * 2)
        self.assertLess(max(job.counters("copied_bytes")), self.LONG)

    def test_what_no_nic_can_reach_is_copied(self):
        job = self.send(
            "managed:device,device:managed,device:device", {"FAKE_CUDA_GPUDIRECT": "none"}
        )
        self.assert_none_counted(job, "direct_bytes", "device_registrations")
