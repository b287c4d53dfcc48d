# SPDX-License-Identifier: BSD-3-Clause
"""Runs the cmocka programs: one test for each test/unit/NAME_test in the sources or the build."""

import harness


def program_names():
    # A program that has a source but was not built must not pass unnoticed.
    sources = (harness.TEST_DIR / "unit").glob("*_test.c")
    built = (harness.BUILD / "test/unit").glob("*_test")
    return sorted({path.stem for path in [*sources, *built]})


class Unit(harness.Case):
    def run_program(self, name):
        wrapper = self.cuda_wrapper() if name.startswith("fake_cuda") else []
        # These programs do not start MPI, so any leak is ours.
        env = {"ASAN_OPTIONS": "detect_leaks=1"} if harness.SANITIZED else {}
        job = self.execute([*wrapper, self.program(f"unit/{name}")], env=env, timeout=300)
        self.assertRegex(job.stdout + job.stderr, r"\[  PASSED  \] [1-9]")


for _name in program_names():
    setattr(Unit, f"test_{_name.removesuffix('_test')}", lambda self, n=_name: self.run_program(n))
