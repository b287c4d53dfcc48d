# SPDX-License-Identifier: BSD-3-Clause
"""The random mix of all calls over xgdr: by GPUDirect, by staging, and between groups."""

from harness import TRANSPORTS
from operations import STRESS_KINDS, OperationCase
from rdma.guest import SHORT_WRITES, SMALL_LIMITS, UNASKED, RdmaCase, xgdr


class Stress(RdmaCase, OperationCase):
    def mix(self, ranks, node_size, **job):
        job["mca"] = xgdr(**SMALL_LIMITS) | UNASKED
        job["env"] = SHORT_WRITES
        options = {"seed": ranks, "steps": 250, "largest": 6000, "kinds": STRESS_KINDS}
        job = self.stress(ranks, node_size, job=job, **options)
        self.assert_counted(job, ranks=ranks)
        return job

    def test_one_rank_stages_beside_direct_ones(self):
        faults = {0: {"FAKE_CUDA_FLUSH": "driver"}, 2: {"FAKE_CUDA_GPUDIRECT": "none"}}
        job = self.mix(3, 1, rank_env=faults)
        self.assert_went(job, "host xgdr reduce-on-host")
        self.assertEqual(job.of(None).column(TRANSPORTS) - {"self"}, {"xgdr", "xgdr-staged"})
        self.assertTrue(any(job.counters("direct_bytes")) and any(job.counters("staged_bytes")))

    def test_between_groups(self):
        job = self.mix(4, 2)
        self.assertLessEqual({"shm+xgdr", "cuda-ipc+xgdr"}, job.of(None).column(TRANSPORTS))
        self.assertNotIn("pml", "".join(job.of(None).column(TRANSPORTS)))
