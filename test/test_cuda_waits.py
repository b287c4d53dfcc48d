# SPDX-License-Identifier: BSD-3-Clause
"""What the waits of a device call are for, and the device buffers that peers map."""

from harness import ALGORITHM, NOT_DIRECT, PLACE, TRANSPORTS, WARM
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

    @for_each({"comes_late": (0,), "fails": (1,)})
    def test_an_input_that_is_first_copied_to_the_host_and(self, failing):
        job = self.waits("copied_input", xhd={}, failing=failing)
        self.assertEqual(any("cuMemcpyAsync" in error for error in job.errors()), bool(failing))


class OutOfStep(OperationCase):
    """Each rank has a GPU, and one of them runs its work well after or before the others."""

    own_gpus = True
    settings = WARM

    def run_calls(self, calls, ranks, node_size=None, *, late=None, first=None, **options):
        order, rank = ("one-late", late) if first is None else ("one-first", first)
        driver = {"FAKE_CUDA_ORDER": order, "FAKE_CUDA_SEED": rank} | options.pop("driver", {})
        words = f"collectives {options.pop('scenario', 'each')}"
        options = {"layouts": "device", "in_place": 0, "calls": calls} | options
        job = {"env": driver, "timeout": 60}
        return self.operate(words, ranks, node_size, names=calls, job=job, **options)

    def test_a_block_is_published_and_given_up_only_after_its_copies(self):
        job = self.run_calls(["alltoall"], 3, late=1, counts=[700, 9001], rounds=2)
        self.assertEqual(job.of("alltoall").column(TRANSPORTS), {"cuda-ipc"})

    def test_a_sender_keeps_its_device_buffer_until_the_blocks_are_read(self):
        job = self.run_calls(["scatter"], 3, first=0, scenario="bursts", counts=700)
        self.assertEqual(job.of("scatter").column(TRANSPORTS), {"cuda-ipc"})

    def test_blocks_through_the_host_wait_for_packing_and_unpacking(self):
        job = self.run_calls(["alltoall"], 3, late=1, counts=[2, 3001], shapes="structs", rounds=2)
        self.assertEqual(job.of("alltoall").column(ALGORITHM), {"exchange", "slices"})

    def test_the_cpu_of_a_pair_reduces_only_once_its_operand_has_come(self):
        job = self.run_calls(["scan"], 2, late=1, xhd={}, counts=[4001, 12001], rounds=2)
        self.assert_paths(job.of("scan"), path(2, 2, "cuda", "long"))

    @for_each({"long": (3, 1, 3001, "pairwise"), "short": (4, 2, 2, "exchange+pairwise")})
    def test_blocks_between_nodes_wait_for_packing(self, ranks, node_size, count, algorithm):
        options = {"counts": count, "shapes": "structs", "rounds": 3}
        job = self.run_calls(["alltoall"], ranks, node_size, late=0, **options)
        self.assertEqual(job.of("alltoall").column(ALGORITHM), {algorithm})

    def test_rings_move_only_once_every_rank_has_said_what_it_lacks(self):
        """The late rank's self-tests end long after the others have said no."""
        refused = {"FAKE_CUDA_NO_PEER": "0-1,2-4"}
        job = self.run_calls(["allreduce"], 5, late=4, driver=refused, counts=9001, rounds=3)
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
