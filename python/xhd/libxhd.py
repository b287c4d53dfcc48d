# SPDX-License-Identifier: BSD-3-Clause
"""libxhd, for mpi4py's handles. xhd.h states the contracts. Importing this module starts MPI."""

import ctypes
import functools
import re
from pathlib import Path

from mpi4py import MPI

NAME = "libxhd.so.0"


class NotSelectedError(RuntimeError):
    def __init__(self) -> None:
        library = re.split(r"[,\n\0]", MPI.Get_library_version())[0]
        super().__init__(
            "xhd: this job has not selected xhd: start it with `mpirun --mca coll xhd`. "
            f"xhd must be installed for the MPI that mpi4py uses, which is {library}"
        )


@functools.cache
def _library() -> ctypes.CDLL:
    """The loader's libxhd, or else the one that was built or installed with the running plugin."""
    plugin = re.search(r"(/.*)/mca_coll_xhd\.so", Path("/proc/self/maps").read_text())
    if plugin is None:
        raise NotSelectedError
    failures = []
    for folder in "", f"{plugin[1]}/", f"{plugin[1]}/../", "/usr/local/lib/":
        try:
            return ctypes.CDLL(folder + NAME)
        except OSError as error:
            failures.append(error)
    raise RuntimeError(f"xhd: add the folder of {NAME} to LD_LIBRARY_PATH ({failures[0]})")


def datatype(name: str) -> MPI.Datatype:
    """float16 or bfloat16."""
    return MPI.Datatype.f2py(_library()[f"xhd_type_{name}_f"]())


def op(name: str) -> MPI.Op:
    """The sum, min or max of 16-bit floats."""
    return MPI.Op.f2py(_library()[f"xhd_op_{name}_f"]())


def set_stream(comm: MPI.Comm, stream: int | None) -> None:
    """Attaches a CUDA stream, or detaches it. Raises unless xhd serves the communicator."""
    if stream is None:
        status = _library().xhd_comm_detach_stream_f(comm.py2f())
    else:
        status = _library().xhd_comm_attach_stream_f(comm.py2f(), ctypes.c_void_p(stream))
    if status != MPI.SUCCESS:
        raise NotSelectedError
