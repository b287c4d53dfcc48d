# SPDX-License-Identifier: BSD-3-Clause
"""Device buffers in MPI_Reduce_local, and in the collectives that xhd leaves to Open MPI."""

from harness import Case, needs_cuda_aware, on_gpu, unsanitized
from sweeps import for_each

STAGED = "; device buffers staged through host memory"
NOT_CUDA_AWARE = {"opal_cuda_support": 0}

TO_ALL = ["allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw"]
NEIGHBORHOOD = [f"neighbor_{name}" for name in TO_ALL]
ROOTED = ["bcast", "scatter", "scatterv", "gather", "gatherv", "reduce"]
REDUCTIONS = ["reduce", "allreduce", "reduce_scatter", "reduce_scatter_block"]

ON_DEVICE, ON_HOST = "cuda local self reduce-on-device", "cuda local self reduce-on-host"


def in_each_form(names, trials, blocking=True):
    """The calls of so many trials. A trial starts its persistent request twice."""
    forms = {"i{}": trials, "{}_init": 2 * trials} | ({"{}": trials} if blocking else {})
    return {form.format(name): calls for name in names for form, calls in forms.items()}


EVERY_CALL = in_each_form(TO_ALL + NEIGHBORHOOD + ROOTED + REDUCTIONS, 2)


class DeviceCase(Case):
    def setUp(self):
        self.cuda_wrapper()  # skips the test in a build that lacks its program


class StagingCase(DeviceCase):
    def run_program(self, words, mca=NOT_CUDA_AWARE, **job):
        program = [self.program("mpi/staging"), *words.split()]
        return self.mpirun(3, program, mca=mca, cuda=True, timeout=60, **job)

    def staged(self, job, rank):
        rows = job.stock_rows(rank)
        return {row.collective: row.calls for row in rows if row.reason.endswith(STAGED)}


class Staged(StagingCase):
    @on_gpu
    def test_every_call_on_device(self):
        job = self.run_program("intercommunicator line")
        self.assertEqual(self.staged(job, 2), EVERY_CALL)
        # In one of the two trials, rank 0 passes MPI_PROC_NULL as the root.
        self.assertEqual(self.staged(job, 0), EVERY_CALL | in_each_form(ROOTED, 1))

    def test_ranks_and_buffers_differ_in_memory(self):
        words = "intercommunicator line send=host,pool,device@1 receive=host,host,vmm+4"
        job = self.run_program(words, rank_env={1: {"OMPI_MCA_coll_xhd_report": 0}})
        self.assertEqual((self.staged(job, 0), self.staged(job, 2)), ({}, EVERY_CALL))
        self.assertIn("ineighbor_alltoallw", [row.collective for row in job.stock_rows(0)])

    def test_a_graph_with_absent_neighbors_under_threads(self):
        job = self.run_program("graph threads=1")
        self.assertEqual(self.staged(job, 1), in_each_form(NEIGHBORHOOD, 2, blocking=False))
        self.assertEqual(self.staged(job, 2), in_each_form(NEIGHBORHOOD[:2], 2, blocking=False))

    def test_absolute_addresses_in_both_kinds_of_memory(self):
        job = self.run_program("bottom")
        self.assertEqual(
            [self.staged(job, rank) for rank in range(3)], [{"ineighbor_alltoallw": 1}] * 2 + [{}]
        )

    @unsanitized
    def test_memory_stays_flat(self):
        job = self.run_program("repeated late=0")
        self.assertEqual(self.staged(job, 1), in_each_form(["neighbor_alltoall"], 300))

    def test_a_failed_copy_is_an_error(self):
        job = self.run_program("line", env={"FAKE_CUDA_FAIL": "cuMemcpyAsync"}, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.errors()[0], "neighbor_allgather cannot stage .* cuMemcpyAsync gave")


@needs_cuda_aware
class CudaAware(StagingCase):
    def test_only_reductions_are_staged(self):
        job = self.run_program("intercommunicator line late=0", mca={"accelerator": "cuda"})
        self.assertEqual(self.staged(job, 2), in_each_form(REDUCTIONS, 2))


class ReduceLocal(DeviceCase):
    def reduce(self, words, **job):
        program = [self.program("mpi/reduce_local"), *words.split()]
        return self.mpirun(1, program, cuda=True, timeout=60, **job).of("reduce_local")

    def calls_by_path(self, job):
        return {row.path: row.calls for row in job.rows()}

    @on_gpu
    def test_on_one_gpu(self):
        job = self.reduce("sum pairs user_op sum in=device+8")
        self.assertEqual(self.calls_by_path(job), {ON_DEVICE: 2, ON_HOST: 2})

    @for_each(
        {
            "input_on_the_host": ("in=host", {ON_DEVICE: 1, ON_HOST: 2}),
            "input_on_another_gpu": ("inout=device@1", {ON_DEVICE: 1, ON_HOST: 2}),
            "output_on_the_host": ("inout=host", {ON_HOST: 3}),
            "none_on_a_gpu": ("in=host inout=pinned", {}),
        }
    )
    def test_in_several_segments_with(self, places, paths):
        job = self.reduce(f"sum pairs user_op count=50001 {places}", xhd={"segment_size": "64k"})
        self.assertEqual(self.calls_by_path(job), paths)

    def test_an_input_that_goes_to_the_gpu_in_pieces(self):
        self.assert_paths(self.reduce("sum in=host count=1200001"), ON_DEVICE)

    def test_threads_at_once(self):
        job = self.reduce("sum threads threads=1")
        self.assertEqual(self.calls_by_path(job), {ON_DEVICE: 9})

    def test_kernels_that_fail_their_self_test_are_not_used(self):
        job = self.reduce("sum", env={"FAKE_CUDA_CORRUPT": "launch"})
        self.assert_paths(job, ON_HOST)
        self.assertRegex(job.notes()[0], "self-test")

    def test_a_failed_copy_is_an_error(self):
        job = self.reduce("sum inout=host", env={"FAKE_CUDA_FAIL": "cuMemcpyAsync"}, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.errors()[0], "MPI_Reduce_local has failed .* cuMemcpyAsync gave")
