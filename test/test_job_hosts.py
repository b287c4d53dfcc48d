# SPDX-License-Identifier: BSD-3-Clause
"""Jobs across two hosts with unequal numbers of ranks, bit for bit against the tree."""

from harness import open_mpi_major
from job.cases import ACROSS, OVER_BOTH, OVER_PML, UNCUT, JobCase, host_path

# With these sizes, 1000 floats are long within a host and short between hosts, and the last count
# takes several segments, the last one partly filled.
SIZES = {"node_short_size": "1k", "link_short_size": "8k", "device_threshold": "64k"}
SIZES |= {"segment_size": "256k", "link_chunk_size": "64k"}
COUNTS = "counts=1,5,1000,20011,150001"
HIERARCHY = (*OVER_BOTH, host_path("slices+exchange", "shm+pml"))

# For each rank, the lowest rank on its host.
GROUPS = {
    (2, 2, "slot"): [0, 0, 2, 2],
    (3, 2, "slot"): [0, 0, 0, 3, 3],
    (3, 2, "node"): [0, 1, 0, 1, 0],
    (4, 1, "slot"): [0, 0, 0, 0, 4],
    (4, 1, "node"): [0, 1, 0, 0, 0],
}


class TwoHosts(JobCase):
    own_gpus = True

    def across(self, placement, command, *, mca=None, xhd=None, cuda=False):
        # Open MPI's series differ in how they map by node when the hosts are unequal.
        hosts = self.scratch() / "hosts"
        hosts.write_text("".join("h2\n" if group else "h1\n" for group in GROUPS[placement]))
        words = self.mpirun_command(
            len(GROUPS[placement]),
            command,
            mca=ACROSS | (mca or {}),
            xhd=SIZES | (xhd or {}),
            options=["--hostfile", hosts, "--map-by", "seq"],
            cuda=cuda,
        )
        return self.execute([*self.on_hosts(2), *words])

    def check(self, placement, *words, **keywords):
        program = self.job_program("placement", "show", COUNTS, *words)
        job = self.across(placement, program, **keywords)
        placed = sorted((line["rank"], line["group"]) for line in job.facts("placed"))
        self.assertEqual(placed, list(enumerate(GROUPS[placement])))
        return job

    def test_by_slot_both_kinds_of_op_take_the_hierarchy(self):
        for placement in ((3, 2, "slot"), (4, 1, "slot")):
            with self.subTest(placement):
                job = self.check(placement, "sum", "ordered")
                self.assert_paths(job, *HIERARCHY, UNCUT, rank=0)

    def test_by_node_only_a_commutative_op_takes_the_hierarchy(self):
        for placement in ((3, 2, "node"), (4, 1, "node")):
            with self.subTest(placement):
                job = self.check(placement, "sum", "ordered")
                self.assert_paths(job, *HIERARCHY, *OVER_PML, rank=0)
                over_pml = sum(row.calls for row in job.rows(0) if row.path in OVER_PML)
                self.assertEqual(2 * over_pml, job.calls())

    def test_reproducible_gives_the_flat_tree(self):
        for placement, paths in (
            ((3, 2, "slot"), OVER_PML),
            ((4, 1, "node"), OVER_PML),
            ((4, 1, "slot"), (*HIERARCHY, UNCUT)),  # here the hosts are subtrees of the flat tree
        ):
            with self.subTest(placement):
                job = self.check(placement, "sum", "ordered", "flat=1", xhd={"reproducible": 1})
                self.assert_paths(job, *paths, rank=0)

    def test_device_buffers(self):
        for placement in ((3, 2, "node"), (4, 1, "slot")):
            with self.subTest(placement):
                job = self.check(placement, "sum", "ordered", "layouts=device", cuda=True)
                self.assertLessEqual(
                    {
                        "cuda exchange shm+pml reduce-on-host",
                        "cuda slices+exchange shm+pml reduce-on-host",
                        "cuda slices+halving-doubling cuda-ipc+pml reduce-on-device",
                    },
                    job.paths(0),
                )

    def test_one_host_on_the_device_and_one_not(self):
        layout = "layouts=device/device/device/host/device"
        job = self.check((3, 2, "slot"), "sum", layout, cuda=True)
        self.assertIn("cuda slices+halving-doubling cuda-ipc+pml reduce-on-device", job.paths(0))
        self.assert_paths(job, *HIERARCHY, rank=3)

    def beside_han(self, han_priority, xhd_priority, counts, **xhd):
        """han works only across hosts, on communicators of its own, which xhd serves too."""
        program = self.job_program("placement", "sum", counts)
        mca = {"coll_han_priority": han_priority, "coll_xhd_priority": xhd_priority}
        return self.across((2, 2, "slot"), program, mca=mca, xhd=xhd)

    def test_above_han(self):
        self.assert_paths(self.beside_han(99, "auto", COUNTS), *HIERARCHY, rank=0)

    def test_above_han_that_sets_itself_up_through_xhd(self):
        job = self.beside_han(99, "auto", COUNTS, collectives="allreduce")
        self.assertLessEqual(set(HIERARCHY), job.paths(0))
        if open_mpi_major() < 5:  # where han reduces on communicators of its own to set itself up
            self.assertGreater(len(job.paths(0)), len(HIERARCHY))

    def test_below_han(self):
        # On longer vectors han's allreduce in Open MPI 4.1.4 corrupts memory, also without xhd.
        job = self.beside_han(100, 90, "counts=1000")
        self.assertIn((OVER_PML if open_mpi_major() < 5 else OVER_BOTH)[0], job.paths(0))
        self.assertLess(sum(row.bytes for row in job.rows(0)), 4000, "only han's own small calls")
