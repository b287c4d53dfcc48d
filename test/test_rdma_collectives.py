# SPDX-License-Identifier: BSD-3-Clause
"""Random calls over xgdr: by GPUDirect, by staging, and between groups."""

from harness import TRANSPORTS
from operations import STRESS_KINDS, OperationCase, PropertyCase
from rdma.guest import SHORT_WRITES, SMALL_LIMITS, UNASKED, RdmaCase, xgdr
from sweeps import SMALL


class Stress(RdmaCase, OperationCase):
    def mix(self, ranks, node_size, **job):
        job["mca"] = xgdr(**SMALL_LIMITS) | UNASKED
        job["env"] = SHORT_WRITES
        options = {"seed": ranks, "steps": 250, "largest": 6000, "kinds": STRESS_KINDS}
        job = self.stress(ranks, node_size, xhd=SMALL, job=job, **options)
        self.assert_counted(job, ranks=ranks)
        return job

    def test_one_rank_stages_beside_direct_ones(self):
        faults = {0: {"FAKE_CUDA_FLUSH": "driver"}, 2: {"FAKE_CUDA_GPUDIRECT": "none"}}
        job = self.mix(3, 1, rank_env=faults)
        self.assert_mix_went(job, "host xgdr reduce-on-host")
        self.assertEqual(job.of(None).column(TRANSPORTS) - {"self"}, {"xgdr", "xgdr-staged"})
        self.assertTrue(any(job.counters("direct_bytes")) and any(job.counters("staged_bytes")))

    def test_between_groups(self):
        job = self.mix(4, 2)
        self.assertLessEqual({"shm+xgdr", "cuda-ipc+xgdr"}, job.of(None).column(TRANSPORTS))
        self.assertNotIn("pml", "".join(job.of(None).column(TRANSPORTS)))


class Properties(RdmaCase, PropertyCase):
    ALLTOALLS = ["alltoall", "alltoallv", "alltoallw"]
    BY_PAIRS = [*ALLTOALLS, "gather", "gatherv", "scatter", "scatterv"]

    def over_xgdr(self, processes, node_size, **options):
        job = self.cases(processes, node_size, job={"mca": UNASKED}, ages="warm", **options)
        self.assertEqual(job.xgdr_errors(), [])
        self.assertNotIn("pml", "".join(job.of(None).column(TRANSPORTS)))
        return job

    def test_host_and_device_buffers(self):
        options = {"ranks": [2, 3], "kinds": ["host", "device"], "largest": 5000, "cases": 88}
        job = self.over_xgdr(3, 1, xhd=SMALL, **options)
        self.assert_ran(job, self.BY_PAIRS, "pairwise xgdr", memory="cuda")
        self.assert_ran(job, ["scan", "exscan", "barrier"], "exchange xgdr")

    def test_unequal_groups(self):
        job = self.over_xgdr(5, 2, ranks=5, largest=10_000, cases=55)
        self.assert_ran(job, self.ALLTOALLS, "exchange+bruck shm+xgdr", "slices+pairwise shm+xgdr")

    def test_long_blocks(self):
        options = {"smallest": 150_000, "largest": 300_000, "shapes": "floats", "ops": "sum"}
        job = self.over_xgdr(2, 1, ranks=2, together=1, cases=11, **options)
        self.assert_ran(job, self.BY_PAIRS, "pairwise xgdr")
