# SPDX-License-Identifier: BSD-3-Clause
"""Configuring, building and installing from the sources, in fresh folders.

These builds are not the one under test, so the sanitized run has nothing to add to them.
"""

import os
import shutil

from harness import BUILD, SOURCE, unsanitized
from job.cases import OVER_SHM, SCRIPT_ENV, JobCase, command_line

CMAKE_PROJECT = f"""
cmake_minimum_required(VERSION 3.13)
project(caller CXX)
find_package(MPI REQUIRED)
find_package(xhd 99 QUIET)
if(xhd_FOUND)
  message(FATAL_ERROR "xhd claims to be a later release")
endif()
find_package(xhd 0.1 REQUIRED)
add_executable(caller "{SOURCE}/test/library/caller.cc")
target_link_libraries(caller xhd::xhd MPI::MPI_CXX)
"""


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

        project = self.scratch()
        (project / "CMakeLists.txt").write_text(CMAKE_PROJECT)
        self.execute(["cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=project)
        self.execute(["cmake", "--build", "."], cwd=project)
        self.assert_paths(self.mpirun(3, [project / "caller"], mca=mca), OVER_SHM[0])
        self.assertTrue((prefix / "share/man/man7/xhd.7").is_file())

    def open_mpi_without_headers(self, version):
        return self.folder_of({"bin/mpicc": f"case $1 in *version) echo Open MPI {version}; esac"})

    def test_configure_says_what_to_install(self):
        empty = self.scratch()
        other = self.folder_of({"VERSION": "major=3\nminor=1\nrelease=6", "ompi/README": ""})
        tarball = shutil.make_archive(self.scratch() / "openmpi", "bztar", other.parent, other.name)
        messages = {
            f"--with-ompi={empty}": ["mpicc was not found", "libopenmpi-dev"],
            f"--with-ompi={self.open_mpi_without_headers('3.1.6')}": ["3.1.6", "4.1"],
            f"--with-ompi={self.open_mpi_without_headers('4.1.4')}": [
                "no development headers",
                "/v4.1/openmpi-4.1.4.tar.bz2",
                "--with-ompi-source=openmpi-4.1.4.tar.bz2",
            ],
            f"--with-ompi-source={other}": ["it is Open MPI 3.1.6", "give the source of"],
            f"--with-ompi-source={tarball}": ["it is Open MPI 3.1.6"],
            f"--with-ompi-source={empty}": ["not the top of Open MPI's source"],
            f"--with-ompi-source={empty}/none": ["no such folder or file"],
            f"--with-ompi-source={__file__}": ["tar cannot unpack it"],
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

    def test_configure_leaves_a_folder_with_the_name_of_its_copy_alone(self):
        folder = self.folder_of({"ompi-source/VERSION": "the user's"})
        command = [SOURCE / "configure", "--with-ompi-source=ompi-source"]
        job = self.execute(command, cwd=folder, check=False)
        self.assertIn("move that away", job.stderr)
        self.assertIn("the user's", (folder / "ompi-source/VERSION").read_text())

    def test_make_check_finds_a_struct_that_differs(self):
        command = ["make", "-s", "-C", BUILD, "check-layout"]
        self.assertIn("coll/xhd fits Open MPI", self.execute(command).stdout)
        longer = self.preloading("other_version", LONGER_STRUCT="ompi_op_t")
        words = ["exec", "env", *map("=".join, longer.items()), "ompi_info"]
        info = self.folder_of({"info": f'{command_line(words)} "$@"'})
        job = self.execute([*command, f"OMPI_INFO={info}/info"], check=False)
        self.assertNotEqual(job.status, 0)
        self.assert_holds(job.stderr, "has another ompi_op_t", "coll/xhd does not fit")
