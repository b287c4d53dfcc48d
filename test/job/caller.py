# SPDX-License-Identifier: BSD-3-Clause
"""Calls MPI_Allreduce through mpi4py on NumPy arrays, and prints how often."""

import os

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def keep_first_positive(left, right, _datatype):
    left, right = (np.frombuffer(memory, np.int64) for memory in (left, right))
    np.copyto(right, left, where=left > 0)


def first_positive(inputs):
    chosen = np.where((inputs > 0).any(axis=0), (inputs > 0).argmax(axis=0), len(inputs) - 1)
    return inputs[chosen, np.arange(inputs.shape[1])]


def main():
    user_op = MPI.Op.Create(keep_first_positive, commute=False)
    cases = [
        (np.float64, MPI.SUM, np.add.reduce),
        (np.float32, MPI.MAX, np.maximum.reduce),
        (np.complex128, MPI.PROD, np.multiply.reduce),
        (np.uint8, MPI.SUM, lambda inputs: inputs.sum(axis=0, dtype=np.uint8)),
        (np.bool_, MPI.LXOR, np.logical_xor.reduce),
        (np.int64, user_op, first_positive),
    ]
    calls = 0
    for count in (3, 70001):
        for dtype, op, reduce in cases:
            # Small whole numbers keep every result exact, whatever the order.
            inputs = np.random.default_rng(count).integers(-9, 9, (WORLD.size, count)).astype(dtype)
            own, result = inputs[WORLD.rank].copy(), np.empty(count, dtype)
            WORLD.Allreduce(own, result, op)
            WORLD.Allreduce(MPI.IN_PLACE, own, op)
            np.testing.assert_array_equal(result, reduce(inputs))
            np.testing.assert_array_equal(own, result)
            calls += 2
    user_op.Free()
    os.write(1, f"made: calls={calls}\n".encode())


main()
