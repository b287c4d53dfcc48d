# SPDX-License-Identifier: BSD-3-Clause
"""Configuring, building and installing from the sources, in fresh folders.

These builds are not the one under test, so the sanitized run has nothing to add to them.
"""

import os
import shutil

from harness import BUILD, SOURCE, unsanitized
from job.cases import OVER_SHM, SCRIPT_ENV, JobCase


@unsanitized
class FreshBuild(JobCase):
    def test_quickstart_without_cuda_says_so_and_its_build_installs(self):
        source, prefix = self.scratch() / "xhd", self.scratch()
        build = source / "build"
        generated = shutil.ignore_patterns(
            ".*", "build*", BUILD.name, "autom4te.cache", "configure"
        )
        shutil.copytree(SOURCE, source, ignore=generated)
        # A test must not install packages.
        mocks = self.folder_of({"dpkg-query": "echo installed", "apt-get": "false"})
        job = self.execute(
            [source / "tools/quickstart", f"--prefix={prefix}", "--without-cuda", "CFLAGS=-O0"],
            env=SCRIPT_ENV | {"XHD_BUILD": "", "PATH": f"{mocks}:{os.environ['PATH']}"},
            cwd="/",
            timeout=600,
        )
        self.assertRegex(job.stdout, "CUDA Toolkit: +no: host buffers only")
        self.assert_holds(job.stdout, *OVER_SHM, "geometric mean", f"{build}/.libs:SYSTEM_DEFAULT")

        self.execute(["make", "install"], cwd=build)
        shutil.rmtree(source)
        self.assertTrue((prefix / "lib/openmpi/mca_coll_xhd.so").is_file())
        bench = [prefix / "bin/xhd-bench", "--sizes", "4:1m", "--factor", 512, "-i", 2]
        mca = {"opal_mca_base_component_path": f"{prefix}/lib/openmpi:SYSTEM_DEFAULT"}
        self.assert_paths(self.mpirun(3, bench, mca=mca), *OVER_SHM)

        # The installed library, from C++ and by the flags of its pkg-config file alone.
        env = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
        flags = self.execute(["pkg-config", "--cflags", "--libs", "xhd"], env=env).stdout.split()
        caller = prefix / "caller"
        self.execute(["mpicxx", SOURCE / "test/library/caller.cc", "-o", caller, *flags])
        self.assert_paths(self.mpirun(3, [caller], mca=mca), OVER_SHM[0])
        module = self.execute(["pkg-config", "--variable=fortran_source", "xhd"], env=env)
        self.assertTrue(os.path.isfile(module.stdout.strip()))

    def open_mpi_without_headers(self, version):
        return self.folder_of({"bin/mpicc": f"case $1 in *version) echo Open MPI {version}; esac"})

    def test_configure_says_what_to_install(self):
        empty = self.scratch()
        messages = {
            f"--with-ompi={empty}": ["mpicc was not found", "libopenmpi-dev"],
            f"--with-ompi={self.open_mpi_without_headers('3.1.6')}": ["3.1.6", "4.1"],
            f"--with-ompi={self.open_mpi_without_headers('4.1.4')}": ["no development headers"],
            f"--with-cuda={empty}": ["install the CUDA Toolkit", "--without-cuda"],
            f"--with-hwloc={empty}": ["hwloc.h", "libhwloc-dev"],
            f"--with-rdma-core={empty}": ["verbs.h", "libibverbs-dev"],
        }
        runs = {
            option: self.start([SOURCE / "configure", option], cwd=self.scratch())
            for option in messages
        }
        for option, run in runs.items():
            with self.subTest(option):
                job = run.wait(timeout=300)
                self.assertNotEqual(job.status, 0)
                self.assert_holds(job.stderr, *messages[option])
