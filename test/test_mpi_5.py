# SPDX-License-Identifier: BSD-3-Clause
"""What needs Open MPI 5, or an Open MPI that was built with CUDA."""

from harness import TRANSPORTS, needs_cuda_aware, needs_mpi_5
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

    def test_short_floats(self):
        self.assert_paths(self.mpirun(3, self.job_program("mpi_5", "short_floats")), *OVER_SHM)

    def test_short_floats_have_a_device_kernel(self):
        program = self.job_program("mpi_5", "short_floats", "memory=device")
        job = self.mpirun(3, program, xhd={"device_threshold": "2k"}, cuda=True)
        self.assertIn("cuda slices cuda-ipc reduce-on-device", job.paths())


@needs_mpi_5
class OverXgdr(RdmaCase):
    def run_two_sessions(self, scenario, mca):
        job = self.mpirun(2, [self.program("job/mpi_5"), scenario], xhd={"node_size": 1}, mca=mca)
        self.assertEqual(job.column(TRANSPORTS), {"xgdr"})
        self.assertEqual(job.calls(), 6)

    def test_sessions(self):
        self.run_two_sessions("sessions", ALONE)

    def test_sessions_in_turn(self):
        """As a BTL, xgdr would read the peer's address before the program has refreshed it."""
        self.run_two_sessions("reopening", UNASKED)


@needs_cuda_aware
class CudaAware(JobCase):
    own_gpus = True

    def test_xhd_takes_device_buffers_ahead_of_coll_cuda(self):
        program = [BENCH, "--memory", "device", "--sizes", "4:4m", "--factor", 1024, "-i", 1]
        job = self.mpirun(2, program, mca={"coll_base_verbose": 10}, cuda=True)
        self.assertRegex(job.stderr, "component available: (cuda|accelerator)")
        self.assert_paths(
            job, "cuda exchange shm reduce-on-host", "cuda slices cuda-ipc reduce-on-device"
        )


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
