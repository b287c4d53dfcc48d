# SPDX-License-Identifier: BSD-3-Clause
"""Ranks that take turns on one GPU: one reduces for all, and the default threshold is higher."""

from harness import KIB, MIB, REAL_GPU, on_gpu
from sweeps import SMALL, for_each, path
from test_cuda import COUNTS, STATS, DeviceCase, FailureCase, fail

DIRECT = "cuda direct cuda-ipc reduce-on-device"
ON = SMALL | {"cuda_direct": 1}


class Direct(DeviceCase):
    def assert_direct(self, job, ranks):
        self.assert_paths(job, path(ranks, ranks, "cuda", "short"), DIRECT)
        self.assertEqual(job.notes(), [])

    @on_gpu
    @for_each({ranks: (ranks,) for ranks in ((2, 3) if REAL_GPU else range(2, 9))})
    def test_tree(self, ranks):
        layouts = ["device", "device+4:device/device+12"]
        job = self.sweep("sums random", ranks, xhd=ON, counts=COUNTS, layouts=layouts)
        self.assert_direct(job, ranks)

    @on_gpu
    @for_each({name: (name,) for name in ("default_stream", "no_context", "reset")})
    def test_with(self, scenario):
        self.assert_direct(self.devices(scenario, 2, 2, xhd=ON, threads=1, in_place=0), 2)

    @on_gpu
    def test_freed_buffers_are_not_kept_mapped(self):
        # The stand-in aborts if a buffer is freed while a peer has it open.
        job = self.devices("churn", 2, 2, xhd=ON, counts=4000, in_place=0, rounds=100)
        self.assert_calls(job, 2, 100)
        self.assert_took(job, DIRECT)

    @on_gpu
    def test_threads(self):
        job = self.devices("threads", 2, 2, xhd=ON, counts=9001, rounds=6, threads=1)
        self.assert_took(job, DIRECT)

    def test_one_launch_and_no_copy(self):
        job = self.devices("sum", 4, 4, xhd=ON, counts=[9001] * 5, in_place=0, job=STATS)
        self.assert_paths(job, DIRECT)
        stats = job.facts("fake-cuda")
        self.assertEqual(sorted(each["launches"] for each in stats), [1, 1, 1, 1 + 5])
        self.assertEqual([each["bytes_d2d"] for each in stats], [0] * 4)

    def assert_slices(self, job, ranks, why):
        self.assert_short_and_long(job, ranks, ranks, "cuda", on_device=True)
        self.assertEqual([why in note for note in job.notes(0)], [True] if why else [])

    @on_gpu
    def test_memory_that_peers_cannot_map(self):
        layouts = ["device/pool", "device/device:managed", "device/vmm:device"]
        self.assert_slices(
            self.devices("sum", 2, 2, xhd=ON, layouts=layouts, in_place=0), 2, "cannot be mapped"
        )

    # The calls before these are for xhd's own buffers.
    @for_each({"export": (2, "cuIpcGetMemHandle", 2), "open": (0, "cuIpcOpenMemHandle", 5)})
    def test_failed(self, victim, function, first):
        faulty = {"rank_env": {victim: fail(f"{function}:{first}")}}
        self.assert_slices(self.devices("sum", 3, 3, xhd=ON, job=faulty), 3, function)

    @for_each({"two_gpus": (3, "device@0/device@0/device@1"), "nine_ranks": (9, "device")})
    def test_not_for(self, ranks, layouts):
        self.assert_slices(self.devices("sum", ranks, ranks, xhd=ON, layouts=layouts), ranks, "")

    def test_not_with_mps(self):
        job = self.devices("sum", 2, 2, xhd=ON, job={"env": {"FAKE_CUDA_MPS": 1}})
        self.assert_slices(job, 2, "")


class DirectFailures(FailureCase):
    @for_each({"launch": ("cuLaunchKernel",), "event": ("cuEventQuery",)})
    def test_failed(self, function):
        self.check(function, 20, 3, 3, 0, xhd=ON, counts=2062)


class DefaultThreshold(DeviceCase):
    def assert_switch(self, threshold, long_path, layouts, direct=1, mps=0):
        counts = [threshold // 4 - 1, threshold // 4]
        three = {"env": {"FAKE_CUDA_DEVICES": 3, "FAKE_CUDA_MPS": mps}}
        settings = {"cuda_direct": direct}
        job = self.devices(
            "sum", 3, 3, xhd=settings, counts=counts, layouts=layouts, in_place=0, job=three
        )
        self.assertEqual(
            {(row.path, row.bytes) for row in job.rows()},
            {(path(3, 3, "cuda", "long"), threshold - 4), (long_path, threshold)},
        )

    def test_of_direct(self):
        self.assert_switch(3 * 128 * KIB, DIRECT, "device")

    @for_each(
        {
            "one_gpu": ("device", 3 * MIB, 0),
            "one_gpu_whose_memory_cannot_be_mapped": ("pool", 3 * MIB),
            "two_of_three_share": ("device@0/device@1/device@1", 2 * MIB),
            "a_gpu_each": ("device@0/device@1/device@2", 64 * KIB),
            "one_gpu_with_mps": ("device", 64 * KIB, 1, 1),
        }
    )
    def test_of_slices_on(self, layouts, threshold, *rest):
        self.assert_switch(threshold, path(3, 3, "cuda", "long", on_device=True), layouts, *rest)
