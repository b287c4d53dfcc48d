# SPDX-License-Identifier: BSD-3-Clause
"""Calls while the program captures a stream into a graph. None may invalidate the capture."""

from harness import MIB, WARM, Case, on_gpu
from sweeps import for_each, path

COUNTS = {"short": (3,), "long": (MIB // 4,)}


@on_gpu
class Capture(Case):
    own_gpus = True
    settings = WARM

    def outcomes(self, scenario, count, *options):
        self.cuda_wrapper()  # skips, before the program is found missing
        words = [scenario, f"counts={count}", "layouts=device", "in_place=0", *options]
        job = self.mpirun(2, [self.program("library/capture"), *words], cuda=True, timeout=30)
        if count > 3:
            self.assert_paths(job, path(2, 2, "cuda", "long", on_device=True))
        return job, [facts["failed"] for facts in job.facts("outcome")]

    def check_error(self, scenario, count, *options):
        job, failed = self.outcomes(scenario, count, *options)
        self.assertEqual(failed, [1, 1])
        self.assertRegex("\n".join(job.errors()), r"rank 1\b.*\bcaptur")

    @for_each(COUNTS)
    def test_of_the_attached_stream_is_an_error(self, count):
        self.check_error("attached", count)

    @for_each(COUNTS)
    def test_of_a_blocking_stream_is_an_error(self, count):
        self.check_error("blocking", count)

    def test_on_one_rank_fails_the_other_too(self):
        self.check_error("attached", MIB // 4, "capturing=1")

    @for_each(COUNTS)
    def test_of_an_unrelated_stream_does_no_harm(self, count):
        job, failed = self.outcomes("unrelated", count)
        self.assertEqual((failed, job.errors(), job.calls()), ([0, 0], [], 3))
