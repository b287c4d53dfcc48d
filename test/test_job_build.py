# SPDX-License-Identifier: BSD-3-Clause
"""Configuring, building and installing from the sources, in a fresh build folder.

These builds are not the one under test, so the sanitized run has nothing to add to them.
"""

import shutil

from harness import SOURCE, unsanitized
from job.cases import OVER_SHM, JobCase


@unsanitized
class FreshBuild(JobCase):
    def configure(self, build, *words, check=True):
        return self.execute([SOURCE / "configure", *words], cwd=build, check=check)

    def test_a_build_without_cuda_says_so_installs_and_runs(self):
        build, prefix = self.scratch(), self.scratch()
        job = self.configure(build, f"--prefix={prefix}", "--without-cuda", "CFLAGS=-O0")
        self.assertRegex(job.stdout, "CUDA Toolkit: +no: host buffers only")
        self.execute(["make", "-j2", "install"], cwd=build, timeout=600)
        shutil.rmtree(build)
        self.assertTrue((prefix / "lib/openmpi/mca_coll_xhd.so").is_file())

        bench = [prefix / "bin/xhd-bench", "--sizes", "4:1m", "--factor", 512, "-i", 2]
        mca = {"mca_base_component_path": f"{prefix}/lib/openmpi:SYSTEM_DEFAULT"}
        self.assert_paths(self.mpirun(3, bench, mca=mca), *OVER_SHM)

    def mpicc(self, script):
        """A folder for --with-ompi whose mpicc is this script."""
        path = self.scratch() / "bin" / "mpicc"
        path.parent.mkdir()
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path.parents[1]

    def test_configure_says_what_to_install(self):
        empty = self.scratch()
        too_old = self.mpicc("echo 'mpicc: Open MPI 3.1.6 (Language: C)'")
        no_headers = self.mpicc("case $1 in *version) echo 'mpicc: Open MPI 4.1.4'; esac")
        for option, *messages in (
            (f"--with-ompi={empty}", "mpicc was not found", "libopenmpi-dev"),
            (f"--with-ompi={too_old}", "3.1.6", "4.1"),
            (f"--with-ompi={no_headers}", "no development headers", "libopenmpi-dev"),
            (f"--with-cuda={empty}", "install the CUDA Toolkit", "--without-cuda"),
            (f"--with-hwloc={empty}", "hwloc.h", "libhwloc-dev"),
            (f"--with-rdma-core={empty}", "verbs.h", "libibverbs-dev"),
        ):
            with self.subTest(option):
                job = self.configure(self.scratch(), option, check=False)
                self.assertNotEqual(job.status, 0)
                self.assert_holds(job.stderr, *messages)
