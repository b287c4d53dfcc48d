# SPDX-License-Identifier: BSD-3-Clause
"""The shared-memory protocols under ThreadSanitizer, with threads for ranks."""

from harness import Case, unsanitized
from sweeps import for_each


@unsanitized
class Protocols(Case):
    def run_members(self, name, members, calls, **job):
        # GCC 12's ThreadSanitizer cannot live with the address randomisation of newer kernels.
        program = ["setarch", "--addr-no-randomize", self.program(f"threads/{name}")]
        return self.execute(
            [*program, members, calls], env={"TSAN_OPTIONS": "halt_on_error=1"}, **job
        )

    @for_each({"pair": (2, 3000), "three": (3, 1500), "two_levels": (11, 400)})
    def test_no_race(self, members, calls):
        job = self.run_members("node_protocols", members, calls)
        self.assertEqual(job.facts("done"), [{"calls": calls}])

    def test_a_missing_release_is_noticed(self):
        job = self.run_members("without_release", 2, 100, check=False)
        self.assertIn("ThreadSanitizer: data race", job.stderr)
