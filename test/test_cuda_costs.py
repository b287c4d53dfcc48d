# SPDX-License-Identifier: BSD-3-Clause
"""What a device call costs, in the stand-in driver's operations and in machine code."""

import re
import shutil

from harness import BUILD, MIB, PLACE, TEST_DIR, TRANSPORTS, Case, needs, unsanitized
from sweeps import SweepCase, for_each, path

MOVERS = ["bcast", "allgather", "alltoall"]


def operations(cost):
    return cost["copies"] + cost["launches"]


def through_host(cost):
    return cost["h2d"] + cost["d2h"]


class CostCase(SweepCase):
    own_gpus = True

    def measure(self, calls, ranks, size, node_size=None, **options):
        """One warm call of each collective, on `size` bytes and with default parameters."""
        options = {"layouts": "device", "in_place": 0, "calls": calls} | options
        return self.sweep("costs warm", ranks, node_size, xhd={}, counts=size // 4, **options)

    def costs(self, job, name, ranks):
        """What the one call cost, by rank."""
        costs = sorted(job.facts(f"cost of {name}"), key=lambda cost: cost["rank"])
        self.assertEqual([cost["rank"] for cost in costs], list(range(ranks)))
        return costs

    def assert_between_gpus(self, job, name):
        self.assertEqual(job.of(name).column(TRANSPORTS), {"cuda-ipc"}, name)
        self.assertEqual(job.of(name).column(PLACE), {"reduce-on-device"}, name)


class EightGpus(CostCase):
    def check_allreduce(self, size, most, in_place):
        job = self.measure("allreduce", 8, size, in_place=in_place)
        self.assert_paths(job, path(8, 8, "cuda", "long", on_device=True))
        for cost in self.costs(job, "allreduce", 8):
            self.assertLessEqual(operations(cost), most)
            self.assertEqual((through_host(cost), cost["loads"], cost["ipc_opens"]), (0, 0, 0))
            self.assertEqual(cost["from_peers"] + cost["to_peers"], 2 * size * 7 // 8)

    @for_each({"out_of_place": (0,), "in_place": (1,)})
    def test_an_allreduce_of_1_mib(self, in_place):
        self.check_allreduce(MIB, 4, in_place)

    @unsanitized
    def test_an_allreduce_of_256_mib(self):
        self.check_allreduce(256 * MIB, 60, in_place=1)

    def test_no_other_payload_passes_through_the_host(self):
        job = self.measure(MOVERS, 8, 8 * MIB)
        for name in MOVERS:
            self.assert_between_gpus(job, name)
            self.assertEqual([through_host(cost) for cost in self.costs(job, name, 8)], [0] * 8)


class DerivedTypes(CostCase):
    @for_each({"in_a_node": (2,), "between_nodes": (1,)})
    def test_an_irregular_type_takes_no_copy_for_each_block(self, node_size):
        blocks = 10000  # of two floats on average
        job = self.measure(MOVERS, 2, 8 * blocks, node_size, type="irregular")
        for name in MOVERS:
            self.assertEqual(job.of(name).calls(), 2, name)
            for cost in self.costs(job, name, 2):
                self.assertLessEqual(cost["copies"], 10, name)
                self.assertLessEqual(cost["launches"], blocks // 50, name)

    @for_each({"dense": ("dense", 24 * MIB), "strided": ("strided", 3 * MIB // 8)})
    def test_no_pitch_is_taken_for_granted(self, kind, size):
        strict = {"env": {"FAKE_CUDA_STRICT_PITCH": 1}}
        for ranks, node_size in (3, 1), (4, 2), (3, 3):
            with self.subTest(node_size=node_size):
                job = self.measure(MOVERS, ranks, size + 48, node_size, type=kind, job=strict)
                self.assertEqual([job.of(name).calls() for name in MOVERS], [2] * len(MOVERS))
                if kind == "dense":
                    self.assertEqual(job.notes(), [])
                    self.assertEqual(job.of("allgather").column(PLACE), {"reduce-on-device"})


class Loading(CostCase):
    @for_each({"in_a_node": (2,), "between_nodes": (1,)})
    def test_no_kernel_is_loaded_within_progress(self, node_size):
        options = {"counts": MIB // 4, "layouts": "device", "in_place": 0}
        job = self.sweep("costs first_launches", 2, node_size, xhd={}, **options)
        self.assert_paths(job.of("iallreduce"), path(2, node_size, "cuda", "long", on_device=True))
        waits = job.facts("cost of wait")
        self.assertEqual([cost["loads"] for cost in waits], [0] * 4)
        self.assertTrue(any(cost["launches"] for cost in waits), "no kernel ran within progress")


@needs(lambda: shutil.which("cuobjdump") or shutil.which("micromamba"))
@unsanitized
class MachineCode(Case):
    def dump(self, *options):
        self.cuda_wrapper()  # skips without the CUDA Toolkit
        image = BUILD / "mca/coll/xhd/reduce/device_kernels.fatbin"
        command = [TEST_DIR / "with-cuobjdump", "cuobjdump", *options, image]
        return self.execute(command, timeout=600).stdout

    def test_no_kernel_spills(self):
        usage = re.findall(
            r"Function (\w+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)",
            self.dump("--dump-resource-usage"),
        )
        self.assertIn("xhd_sum_f32", [name for name, _, _ in usage])
        self.assertEqual({name for name, *sizes in usage if sizes != ["0", "0"]}, set())

    def test_kernels_load_and_store_16_bytes(self):
        """The reductions come from one template, so one of each width of element stands for all."""
        names = ["xhd_sum_u8", "xhd_sum_f16", "xhd_sum_f32", "xhd_sum_f64", "xhd_maxloc_f64_f64"]
        _, *parts = re.split(r"Function : (\w+)", self.dump("-sass", "-fun", ",".join(names)))
        self.assertEqual(set(parts[::2]), set(names))
        for name, code in zip(parts[::2], parts[1::2], strict=True):
            loads, stores = (len(re.findall(rf"\b{op}G?\.E\.128", code)) for op in ("LD", "ST"))
            self.assertGreaterEqual(loads, 8, f"{name} loads from each of eight GPUs")
            self.assertGreaterEqual(stores, 1, name)
