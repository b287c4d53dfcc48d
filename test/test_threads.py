# SPDX-License-Identifier: BSD-3-Clause
"""The executor under ThreadSanitizer, with threads for ranks (threads/executor.c)."""

from harness import TEST_DIR, Case, unsanitized
from sweeps import for_each

IN_NODE = {"mailboxes", "ring"}
BETWEEN_NODES = {"doubling", "halving", "pairwise"}

# The ranks, the ranks on each host, and the paths that their calls must take.
PLACEMENTS = {
    "pair": (2, 2, IN_NODE | {"single_copy"}),
    "three": (3, 3, IN_NODE),
    "two_levels": (11, 11, IN_NODE),
    "uneven_nodes": (5, 2, IN_NODE | BETWEEN_NODES),
    "one_to_a_node": (6, 1, BETWEEN_NODES),
}


@unsanitized
class Executor(Case):
    def run_threads(self, *arguments, options="", **job):
        # GCC 12's ThreadSanitizer cannot live with the address randomisation of newer kernels.
        program = ["setarch", "--addr-no-randomize", self.program("threads/executor")]
        env = {"TSAN_OPTIONS": f"halt_on_error=1 {options}"}
        return self.execute([*program, *arguments], env=env, **job)

    def assert_taken(self, job, expected):
        (paths,) = job.facts("paths")
        self.assertLessEqual(expected, {path for path, calls in paths.items() if calls > 0})

    @for_each(PLACEMENTS)
    def test_blocking_calls(self, ranks, per_host, paths):
        self.assert_taken(self.run_threads("blocking", ranks, per_host, 2000 // ranks), paths)

    @for_each(PLACEMENTS)
    def test_nonblocking_calls_that_any_thread_completes(self, ranks, per_host, paths):
        self.assert_taken(self.run_threads("nonblocking", ranks, per_host, 400 // ranks), paths)

    @for_each(PLACEMENTS)
    def test_persistent_requests_started_in_any_order(self, ranks, per_host, paths):
        self.assert_taken(self.run_threads("persistent", ranks, per_host, 150 // ranks), paths)

    @for_each(PLACEMENTS)
    def test_a_mismatch_fails_on_every_rank(self, ranks, per_host, paths):
        options = f"suppressions={TEST_DIR / 'threads/mismatch.supp'}" if per_host == 2 else ""
        job = self.run_threads("mismatch", ranks, per_host, 500 // ranks, options=options)
        self.assert_taken(job, paths | {"failed"})

    @for_each(PLACEMENTS)
    def test_any_allocation_may_fail(self, ranks, per_host, _paths):
        job = self.run_threads("out_of_memory", ranks, per_host, 400 // ranks)
        self.assert_taken(job, {"failed"})

    @for_each(
        {
            f"{scenario}_{placement}": (scenario, *PLACEMENTS[placement][:2])
            for scenario in ("nonblocking", "persistent", "mismatch")
            for placement in ("three", "one_to_a_node")
        }
    )
    def test_the_progress_thread_beside(self, scenario, ranks, per_host):
        job = self.run_threads(scenario, ranks, per_host, 180 // ranks, "progress_thread")
        self.assert_taken(job, {"in_background"})

    @for_each({name: PLACEMENTS[name] for name in ("pair", "three", "uneven_nodes")})
    def test_the_progress_thread_below_thread_multiple(self, ranks, per_host, paths):
        job = self.run_threads("single_thread", ranks, per_host, 1500 // ranks, "progress_thread")
        self.assert_taken(job, paths | ({"in_background"} if ranks == per_host else set()))

    def test_checked_arguments_refuse_a_call_on_every_rank(self):
        self.assert_taken(self.run_threads("checked", 3, 3, 200), IN_NODE | {"failed"})

    def test_threads_share_a_communicator_of_one_rank(self):
        (paths,) = self.run_threads("alone", 4, 1, 300).facts("paths")
        self.assertEqual(paths["failed"], 0)

    def test_a_rank_that_only_sends_stays_near_receivers_that_wait_for_another(self):
        (late,) = self.run_threads("late_rank", 5, 1, 600).facts("late")
        self.assertLessEqual(late["lead"], 128)

    def test_a_missing_release_is_noticed(self):
        job = self.run_threads("blocking", 2, 2, 200, "without_release", check=False)
        self.assertIn("ThreadSanitizer: data race", job.stderr)
