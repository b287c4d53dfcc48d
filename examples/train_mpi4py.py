# SPDX-License-Identifier: BSD-3-Clause
"""Data-parallel training with mpi4py, on arrays of NumPy, CuPy or PyTorch.

Each layer's gradients are summed in float16 while the next layer's are computed. A weight's loss on
one rank is (weight - sample)^2 / 2. With libxhd's folder in LD_LIBRARY_PATH:

    mpirun --mca coll xhd -np 2 python3 train_mpi4py.py [numpy|cupy|torch]
"""

import ctypes
import importlib
import sys
from typing import Any

from mpi4py import MPI

LAYERS, WIDTH, STEPS = 4, 1 << 16, 3

comm = MPI.COMM_WORLD
xhd = ctypes.CDLL("libxhd.so.0")
FLOAT16 = MPI.Datatype.f2py(xhd.xhd_type_float16_f())
SUM = MPI.Op.f2py(xhd.xhd_op_sum_f())


def attach(stream: int) -> None:
    """Collectives wait for this stream, so the program need not."""
    if xhd.xhd_comm_attach_stream_f(comm.py2f(), ctypes.c_void_p(stream)) != MPI.SUCCESS:
        sys.exit("train_mpi4py.py: GPU arrays need xhd: run it with mpirun --mca coll xhd")


def start(name: str) -> tuple[Any, dict[str, Any]]:
    """The array library, and the keywords that put a new array on this rank's GPU."""
    if name not in ("numpy", "cupy", "torch"):
        sys.exit(f"train_mpi4py.py: '{name}' is none of numpy, cupy and torch")
    xp = importlib.import_module(name)
    if name == "cupy":
        xp.cuda.Device(comm.rank % xp.cuda.runtime.getDeviceCount()).use()
        attach(xp.cuda.get_current_stream().ptr)
    elif name == "torch" and xp.cuda.is_available():
        xp.cuda.set_device(comm.rank % xp.cuda.device_count())
        attach(xp.cuda.current_stream().cuda_stream)
        return xp, {"device": "cuda"}
    return xp, {}


def main() -> None:
    xp, where = start(sys.argv[1] if len(sys.argv) > 1 else "numpy")
    ramp = (xp.arange(LAYERS * WIDTH, dtype=xp.float32, **where) % 16).reshape(LAYERS, WIDTH)
    weights = comm.rank + 1 + 0.5 * ramp
    samples = comm.rank + 0.1 * ramp
    gradients = xp.empty_like(weights, dtype=xp.float16)

    comm.Bcast([weights, MPI.FLOAT], root=0)
    for _ in range(STEPS):
        requests = []
        for layer in reversed(range(LAYERS)):
            gradients[layer] = weights[layer] - samples[layer]
            requests.append(comm.Iallreduce(MPI.IN_PLACE, [gradients[layer], FLOAT16], SUM))
        MPI.Request.Waitall(requests)
        weights -= 0.5 / comm.size * xp.asarray(gradients, dtype=xp.float32)

    sys.stdout.write(f"rank {comm.rank}: mean weight {float(weights.mean(dtype=xp.float64)):.7f}\n")


if __name__ == "__main__":
    main()
