# SPDX-License-Identifier: BSD-3-Clause
"""What xhd 0.1.0 wrote, in test/data/, still holds. Those files are never written again."""

import csv
import re

from harness import (
    MEMORY,
    PLACE,
    PLUGIN_DIR,
    TEST_DIR,
    TRANSPORTS,
    on_gpu,
    plugin_environment,
)
from job.cases import BENCH, JobCase
from sweeps import for_each

DATA = TEST_DIR / "data"
REDUCTIONS = ["allreduce", "iallreduce", "reduce", "reduce_scatter", "reduce_scatter_block"]

# The lines under each heading, such as "7 node_size=3".
CHECKSUMS = dict(re.findall(r"(?m)^\[(.*)\]\n((?:\w.*\n)+)", (DATA / "checksums.txt").read_text()))


def variants(headings):
    return {re.sub(r"\W", "_", heading): (heading,) for heading in headings}


class Bits(JobCase):
    def check(self, heading, memory, **settings):
        ranks, *words = heading.split()
        settings |= dict(word.split("=") for word in words)
        program = [self.program("mpi/checksums"), f"layouts={memory}"]
        job = self.mpirun(int(ranks), program, xhd=settings, cuda=memory == "device")
        expected = CHECKSUMS[heading].splitlines()
        self.assertEqual(job.stdout.splitlines(), expected)
        for name in REDUCTIONS:
            self.assertEqual(job.of(name).calls(), len(expected), f"calls of {name} that xhd took")
        used = "+".join(job.column(TRANSPORTS, 0))
        self.assertIn("pml" if "node_size" in settings else "shm", used)
        return job

    @for_each(variants(CHECKSUMS))
    def test_ranks(self, heading):
        self.assertEqual(self.check(heading, "host").column(MEMORY), {"host"})

    @on_gpu
    @for_each(variants(["3", "3 node_size=1"]))
    def test_on_device_ranks(self, heading):
        job = self.check(heading, "device", device_threshold="64k")
        self.assertIn("reduce-on-device", job.column(PLACE))


class Files(JobCase):
    TUNING = DATA / "tuning.conf"

    def test_every_line_of_a_tuning_file_sets_a_parameter(self):
        env = plugin_environment() | {
            "OMPI_MCA_opal_mca_base_component_path": f"{PLUGIN_DIR}:SYSTEM_DEFAULT",
            "OMPI_MCA_mca_base_param_files": self.TUNING,
        }
        words = ["ompi_info", "--parsable", "--param", "coll", "xhd", "--level", 9]
        job = self.execute(words, env=env)
        self.assertCountEqual(
            re.findall(r":param:(coll_xhd_\w+):source:\"?file", job.stdout),
            re.findall(r"(?m)^(\w+)=", self.TUNING.read_text()),
        )

    def test_a_tuning_file_draws_no_warning(self):
        program = [BENCH, "--sizes", "4:1m", "--factor", 512, "-i", 1]
        job = self.mpirun(4, program, xhd={"node_size": 2}, options=["--tune", self.TUNING])
        self.assertIn("shm+pml", job.column(TRANSPORTS))
        self.assertEqual([note for note in job.notes() if "coll_xhd_" in note], [])
        self.assertEqual([line for line in job.stderr.splitlines() if line[:4] != "xhd:"], [])

    def test_the_benchmarks_csv_has_the_same_columns_and_rows(self):
        def without_times(text):
            rows = csv.reader(text.splitlines())
            return [[re.sub(r"^\d+\.\d{3}$", "time", cell) for cell in row] for row in rows]

        job = self.mpirun(2, [BENCH, "-C", "all", "-s", "4:64k", "-f", 128, "-i", 10, "--csv"])
        self.assertGreater(job.calls(), 0)
        expected = without_times((DATA / "bench.csv").read_text())
        # The rows and columns that have been added since come last.
        rows = [row[: len(expected[0])] for row in without_times(job.stdout)]
        self.assertEqual(rows[: len(expected)], expected)
