# SPDX-License-Identifier: BSD-3-Clause
"""A node with eight GPUs: pairs that refuse each other, bad loads, and ranks out of step."""

from harness import MIB, PLACE
from operations import BLOCKING, PropertyCase
from sweeps import SMALL, for_each
from test_cuda_costs import MOVERS, CostCase, through_host


class RefusedPair(CostCase):
    def test_only_that_pair_is_staged(self):
        size = 2 * MIB
        job = self.measure(
            ["allreduce", *MOVERS], 8, size, job={"env": {"FAKE_CUDA_NO_PEER": "2-5"}}
        )
        self.assertEqual(job.column(PLACE), {"reduce-on-device"})
        self.assertRegex("\n".join(job.notes()), "PEER_ACCESS_UNSUPPORTED")
        for name in "allreduce", *MOVERS:
            staged = [through_host(cost) for cost in self.costs(job, name, 8)]
            self.assertEqual(staged[:2] + staged[3:5] + staged[6:], [0] * 6, name)
            # Rings move to a third GPU. A block between the two goes out and in through the host.
            blocks = 2 * size // 8 if name == "alltoall" else 0
            self.assertEqual((staged[2], staged[5]), (blocks, blocks), name)


class BadLoads(CostCase):
    @for_each({"every_rank": ([0, 1, 2],), "one_rank": ([1],)})
    def test_the_self_test_finds_them_on(self, victims):
        fault = {"rank_env": dict.fromkeys(victims, {"FAKE_CUDA_CORRUPT": "peer-loads"})}
        job = self.measure(["allreduce", *MOVERS], 3, 3 * MIB, job=fault)
        self.assertEqual(job.calls(), 2)
        self.assertRegex("\n".join(job.notes(1)), "self-test")


class SeededCases(PropertyCase):
    own_gpus = True

    @for_each(
        {
            "one_rank_late": ({"FAKE_CUDA_ORDER": "one-late", "FAKE_CUDA_SEED": 3},),
            "one_rank_first": ({"FAKE_CUDA_ORDER": "one-first", "FAKE_CUDA_SEED": 6},),
            "shuffled": ({"FAKE_CUDA_ORDER": "shuffled"},),
            "refused_pairs": ({"FAKE_CUDA_ORDER": "shuffled", "FAKE_CUDA_NO_PEER": "0-7,2-5,2-3"},),
        }
    )
    def test_on_eight_gpus(self, driver):
        names = [name for name in BLOCKING if name != "barrier"]
        options = {"kinds": ["device", "device", "device+4"], "shapes": "floats", "ops": "sum"}
        options |= {"collectives": names, "ranks": 8, "ages": "warm", "cases": 3 * len(names)}
        job = self.cases(8, xhd=SMALL, job={"env": driver}, smallest=600, largest=3000, **options)
        self.assert_ran(job, names, "slices cuda-ipc", memory="cuda")
