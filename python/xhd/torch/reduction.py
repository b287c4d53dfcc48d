# SPDX-License-Identifier: BSD-3-Clause
"""Which MPI datatype and op reduce a tensor."""

import functools
from typing import NamedTuple

import torch
import torch.distributed as dist
from mpi4py import MPI

from xhd import libxhd

_INTEGERS = "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
_SUMS = dict.fromkeys(("SUM", "AVG", "PREMUL_SUM"), MPI.SUM)
_ARITHMETIC = {"PRODUCT": MPI.PROD, "MIN": MPI.MIN, "MAX": MPI.MAX}
_BITWISE = {"BAND": MPI.BAND, "BOR": MPI.BOR, "BXOR": MPI.BXOR}
_LOGICAL = (
    dict.fromkeys(("SUM", "MAX", "BOR"), MPI.LOR)
    | dict.fromkeys(("PRODUCT", "MIN", "BAND"), MPI.LAND)
    | {"BXOR": MPI.LXOR}
)


class Reduction(NamedTuple):
    name: str  # of the ReduceOp
    dtype: torch.dtype  # in which the tensor travels
    datatype: MPI.Datatype
    op: MPI.Op


def _ops_of(dtype: str) -> tuple[MPI.Datatype, dict[str, MPI.Op]]:
    if dtype in ("float32", "float64"):
        return MPI.FLOAT if dtype == "float32" else MPI.DOUBLE, _SUMS | _ARITHMETIC
    if dtype in ("float16", "bfloat16"):
        extremes = {"MIN": libxhd.op("min"), "MAX": libxhd.op("max")}
        return libxhd.datatype(dtype), dict.fromkeys(_SUMS, libxhd.op("sum")) | extremes
    if dtype in ("complex64", "complex128"):
        return MPI.C_FLOAT_COMPLEX if dtype == "complex64" else MPI.C_DOUBLE_COMPLEX, _SUMS
    if dtype in _INTEGERS:
        sums = {"SUM": MPI.SUM, "AVG": MPI.SUM}
        return getattr(MPI, f"{dtype.upper()}_T"), sums | _ARITHMETIC | _BITWISE
    return MPI.UINT8_T, _LOGICAL if dtype == "bool" else {}


@functools.cache
def reduction_of(dtype: torch.dtype, kind: dist.ReduceOp.RedOpType) -> Reduction:
    if kind.name == "PRODUCT" and dtype in (torch.float16, torch.bfloat16):
        return reduction_of(torch.float32, kind)  # xhd has no product of 16-bit floats
    datatype, ops = _ops_of(str(dtype).removeprefix("torch."))
    if kind.name not in ops:
        raise TypeError(f"xhd: ReduceOp.{kind.name} does not take tensors of {dtype}")
    return Reduction(kind.name, dtype, datatype, ops[kind.name])
