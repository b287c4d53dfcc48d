# SPDX-License-Identifier: BSD-3-Clause
"""Callers in Fortran and Python."""

from pathlib import Path

from harness import BUILD
from job.cases import JOB_DIR, ROUTES, UNCUT, JobCase

# Distributions package mpi4py for this interpreter, whichever one comes first in PATH.
SYSTEM_PYTHON = Path("/usr/bin/python3")


class Fortran(JobCase):
    def check(self, binding):
        if 'S["HAVE_FORTRAN_TRUE"]="#"' in (BUILD / "config.status").read_text():
            self.skipTest("configure found no Fortran compiler: install gfortran")
        for route, (settings, paths) in ROUTES.items():
            with self.subTest(route):
                job = self.mpirun(3, self.job_program(binding), xhd=settings)
                self.assert_paths(job, *paths, UNCUT)
                self.assertEqual(job.calls(), 14)

    def test_mpif_h(self):
        self.check("mpif_h")

    def test_use_mpi(self):
        self.check("use_mpi")

    def test_use_mpi_f08(self):
        self.check("use_mpi_f08")


class Python(JobCase):
    def test_mpi4py_with_numpy(self):
        probe = [SYSTEM_PYTHON, "-c", "import mpi4py, numpy"]
        if not SYSTEM_PYTHON.exists() or self.execute(probe, check=False).status != 0:
            self.skipTest("install python3-mpi4py and python3-numpy")
        for route, (settings, paths) in ROUTES.items():
            with self.subTest(route):
                job = self.mpirun(3, [SYSTEM_PYTHON, JOB_DIR / "caller.py"], xhd=settings)
                self.assert_paths(job, *paths, UNCUT)
                self.assertEqual(job.facts("made"), [{"calls": job.calls()}] * 3)
