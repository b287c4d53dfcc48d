# SPDX-License-Identifier: BSD-3-Clause
# Spack gives a recipe its names by the star import alone, and is not there for the linters.
# ruff: noqa: F403, F405
# mypy: disable-error-code="import-not-found, name-defined, misc, untyped-decorator"

from pathlib import Path

from spack.package import *


class Xhd(AutotoolsPackage):
    """Faster collectives for Open MPI, on host and CUDA buffers: mpirun --mca coll xhd."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[4].as_uri()
    version("main", branch="main")

    variant("cuda", default=False, description="Take device buffers")
    variant("rdma", default=True, description="Build btl/xgdr, for InfiniBand and RoCE")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    for tool in "autoconf", "automake", "libtool", "pkgconfig":
        depends_on(tool, type="build")
    depends_on("openmpi@4.1:6.0")
    depends_on("hwloc")
    depends_on("cuda@11.4:", when="+cuda", type="build")
    depends_on("rdma-core@35:", when="+rdma")
    depends_on("python@3.10:", type="run")

    @property
    def ompi_tarball(self) -> str:
        return str(Path(self.stage.path, "openmpi.tar"))

    @run_before("configure")
    def fetch_ompi_source(self) -> None:
        """Spack's Open MPI has no development headers, but its recipe knows its source."""
        with self.spec["openmpi"].package.stage as stage:
            stage.fetch()
            stage.check()
            copy(stage.archive_file, self.ompi_tarball)

    def configure_args(self) -> list[str]:
        spec = self.spec
        return [
            f"--with-ompi={spec['openmpi'].prefix}",
            f"--with-ompi-source={self.ompi_tarball}",
            f"--with-hwloc={spec['hwloc'].prefix}",
            f"--with-cuda={spec['cuda'].prefix if '+cuda' in spec else 'no'}",
            f"--with-rdma-core={spec['rdma-core'].prefix if '+rdma' in spec else 'no'}",
        ]

    def setup_run_environment(self, env: "EnvironmentModifications") -> None:
        for folder in "SYSTEM_DEFAULT", self.prefix.lib.openmpi:
            env.prepend_path("OMPI_MCA_opal_mca_base_component_path", folder)
