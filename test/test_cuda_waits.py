# SPDX-License-Identifier: BSD-3-Clause
"""What the waits of a device call are for, and the device buffers that peers map."""

from harness import ALGORITHM, MEMORY, NOT_DIRECT, PLACE, TRANSPORTS, WARM
from job.cases import JobCase
from operations import OperationCase
from sweeps import SMALL, for_each, path

ON_GPUS = path(2, 2, "cuda", "long", on_device=True)


class WaitCase(OperationCase):
    settings = WARM | NOT_DIRECT

    def waits(self, scenario, ranks=2, **options):
        options = {"counts": 2062, "layouts": "device", "in_place": 0} | options
        return self.sweep(f"waits {scenario}", ranks, **options)


class Waits(WaitCase):
    def test_a_device_buffer_is_not_used_again_while_a_slow_peer_reads_it(self):
        job = self.waits("slow_peer", 3, counts=[2062, 50000])
        self.assertIn(ON_GPUS, job.of("iallreduce").paths(1))
        self.assert_paths(job, ON_GPUS, rank=0)

    def test_a_gpu_that_finishes_several_phases_between_two_queries(self):
        calls = ["reduce_scatter_block", "allgather", "bcast"]
        job = self.operate(
            "collectives each",
            3,
            names=calls,
            calls=calls,
            counts=3001,
            layouts="device",
            rounds=10,
            job={"env": {"FAKE_CUDA_BURSTS": 1}, "timeout": 60},
        )
        self.assertEqual(job.of("bcast").column(PLACE), {"reduce-on-device"})

    def test_a_rank_that_times_out_waits_for_the_kernel_that_uses_its_buffers(self):
        settings = SMALL | {"cuda_direct": 1, "timeout": "1s", "timeout_action": "fail"}
        job = self.waits("stalled_kernel", xhd=settings, stall_ms=2000)
        # On a busy machine an earlier call may time out, which must end as cleanly.
        self.assertTrue(job.errors())

    @for_each(
        {
            "copy_in_a_ring": ("cuMemcpyAsync", 2, {}),
            "event_in_a_ring": ("cuEventRecord", 2, {}),
            "event_on_a_shared_gpu": ("cuEventRecord", 2, {"cuda_direct": 1}),
            "copy_between_nodes": ("cuMemcpyAsync", 1, {}),
            "last_kernel_between_nodes": ("cuLaunchKernel", 1, {"link_short_size": "4k"}),
        }
    )
    def test_no_wrong_value_and_no_work_is_left_by_a_failed(self, function, node_size, settings):
        options = {"node_size": node_size, "counts": 600, "function": function}
        job = self.waits("each_failure", xhd=SMALL | settings, **options)
        self.assertEqual(job.column(PLACE), {"reduce-on-device"})
        self.assertRegex("\n".join(job.errors()), function)

    @for_each({"kernel": ("cuLaunchKernel",), "event": ("cuEventRecord",)})
    def test_a_fused_round_leaves_no_wrong_value_and_no_work_after_a_failed(self, function):
        options = {"counts": 2062, "layouts": "device@0/device@1", "function": function}
        job = self.waits("each_failure", **options)
        self.assert_paths(job, ON_GPUS)
        self.assertRegex("\n".join(job.errors()), function)

    @for_each({"comes_late": (0,), "fails": (1,)})
    def test_an_input_that_is_first_copied_to_the_host_and(self, failing):
        job = self.waits("copied_input", xhd={}, failing=failing)
        self.assertEqual(any("cuMemcpyAsync" in error for error in job.errors()), bool(failing))


def with_late_rank(rank, **driver):
    return {"env": {"FAKE_CUDA_ORDER": "one-late", "FAKE_CUDA_SEED": rank} | driver, "timeout": 60}


class OutOfStep(WaitCase):
    """Each rank has a GPU, and one of them runs its work well after the others. In a scatter that
    rank only sends or only receives, so no wait for the other direction hides a missing one."""

    own_gpus = True
    settings = WARM

    def run_calls(self, calls, ranks, node_size=None, *, late, driver=None, **options):
        options = {"layouts": "device", "in_place": 0, "calls": calls} | options
        job = with_late_rank(late, **driver or {})
        return self.operate(
            "collectives every_root", ranks, node_size, names=calls, job=job, **options
        )

    def test_a_block_is_published_and_given_up_only_after_its_copies(self):
        job = self.run_calls(["alltoall", "scatter"], 3, late=1, counts=[700, 30001])
        for name in "alltoall", "scatter":
            self.assertEqual(job.of(name).column(TRANSPORTS), {"cuda-ipc"})

    def test_a_sender_keeps_its_device_buffer_until_the_blocks_are_read(self):
        job = self.waits("late_receiver", 3, counts=700, job=with_late_rank(1))
        self.assertEqual(job.of("scatter").column(TRANSPORTS, rank=0), {"cuda-ipc"})

    def test_blocks_through_the_host_wait_for_packing_and_unpacking(self):
        options = {"counts": [2, 3001], "shapes": "structs", "layouts": ["device", "host:device"]}
        job = self.run_calls(["alltoall", "scatter"], 3, late=1, **options)
        self.assertEqual(job.of("scatter").column(ALGORITHM), {"exchange", "slices"})

    def test_a_block_on_a_shared_gpu_is_given_up_only_after_its_copy(self):
        self.own_gpus = False
        job = self.run_calls(["scatter"], 3, late=1, counts=30001)
        self.assertEqual(job.of("scatter").column(TRANSPORTS), {"cuda-ipc"})

    def test_the_own_block_is_packed_again_only_after_the_upload(self):
        options = {"counts": 150000, "shapes": "structs", "layouts": "host:device/host"}
        job = self.run_calls(["scatter"], 2, late=0, xhd={}, **options)
        self.assertEqual(job.of("scatter").column(MEMORY, rank=0), {"cuda"})

    def test_the_cpu_of_a_pair_reduces_only_once_its_operand_has_come(self):
        job = self.run_calls(["scan"], 2, late=1, xhd={}, counts=[4001, 12001])
        self.assert_paths(job.of("scan"), path(2, 2, "cuda", "long"))

    @for_each({"long": ("alltoall", 3001), "short": ("alltoallv", 2)})
    def test_blocks_between_nodes_wait_for_packing(self, name, count):
        job = self.run_calls([name], 3, 1, late=0, counts=count, shapes="structs")
        self.assertEqual(job.of(name).column(ALGORITHM), {"pairwise"})

    def test_rings_move_only_once_every_rank_has_said_what_it_lacks(self):
        """The late rank's self-tests end long after the others have said no."""
        refused = {"FAKE_CUDA_NO_PEER": "0-1,2-4"}
        job = self.run_calls(["allreduce"], 5, late=4, driver=refused, counts=9001)
        self.assert_paths(job, path(5, 5, "cuda", "long", on_device=True))
        self.assertRegex("\n".join(job.notes()), "through a third GPU")


class DeviceBuffers(WaitCase, JobCase):
    def test_failed_calls_do_not_use_them_up(self):
        job = self.waits("after_failures")
        self.assert_paths(job, ON_GPUS)
        self.assertEqual(job.notes(), [])

    def test_communicators_with_different_segment_sizes(self):
        job = self.waits("segment_sizes", counts=1 << 20)
        self.assert_paths(job, ON_GPUS)
        self.assert_calls(job, 2, 7)

    def test_ranks_that_all_have_the_same_pid(self):
        sums = [self.program("mpi/sums"), "random", "counts=9001", "layouts=device"]
        ranks = ["unshare", "--pid", "--fork", "--kill-child", *sums]
        words = self.mpirun_command(3, ranks, xhd=SMALL, mca={"btl": "self,tcp"}, cuda=True)
        job = self.execute([*self.isolating("")[:-1], *words])
        self.assert_paths(job, path(3, 3, "cuda", "long", on_device=True))
