# SPDX-License-Identifier: BSD-3-Clause
"""The back end's CUDA branch, on the stand-in driver.

No PyTorch runs on that driver. So Tensor below claims to be a CUDA tensor and gives the address of
the driver's memory, and the few functions of torch.cuda that the back end uses are replaced. The
CPU faults on that memory, and a stream's work runs late, so a missing wait gives stale values.
"""

import contextlib
import ctypes
from ctypes import byref, c_size_t, c_void_p

import torch
import torch.distributed as dist
from support import RANK, RANKS, raises, run, same
from torch.distributed import ReduceOp

COUNT = 1 << 16
GPU = torch.device("cuda", 0)
NON_BLOCKING = 1

driver = ctypes.CDLL("libcuda.so.1")


def cu(name, *arguments):
    assert driver[name](*arguments) == 0, name


def made(name, *arguments):
    handle = c_void_p()
    cu(name, byref(handle), *arguments)
    return handle


cu("cuInit", 0)
context = made("cuDevicePrimaryCtxRetain", 0)
cu("cuCtxSetCurrent", context)


class Stream:
    def __init__(self, device=None):
        cu("cuCtxSetCurrent", context)
        self.handle = made("cuStreamCreate", NON_BLOCKING)
        self.cuda_stream = self.handle.value

    def synchronize(self):
        cu("cuStreamSynchronize", self.handle)


streams = [Stream()]


@contextlib.contextmanager
def on_stream(stream):
    cu("cuCtxSetCurrent", context)
    streams.append(stream)
    yield
    streams.pop()


torch.cuda.Stream, torch.cuda.stream = Stream, on_stream
torch.cuda.current_stream = lambda device=None: streams[-1]
torch.cuda.device = lambda device: contextlib.nullcontext()


class Tensor(torch.Tensor):
    """Dense and one-dimensional. Every write is queued in the current stream, behind other work."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda, is_cpu, device = True, False, GPU
    data = property(lambda self: self)

    @staticmethod
    def of(values):
        tensor = torch.empty_like(values).as_subclass(Tensor)
        tensor.address = made("cuMemAlloc_v2", c_size_t(values.nbytes))
        return tensor.copy_(values)

    def data_ptr(self):
        return self.address.value

    def copy_(self, values):
        size, stream = c_size_t(self.nbytes), streams[-1].handle
        twin = made("cuMemAlloc_v2", size)
        cu("cuMemcpyHtoD_v2", twin, c_void_p(values.data_ptr()), size)
        cu("cuStreamSynchronize", None)
        for _ in range(200):
            cu("cuMemsetD8Async", self.address, 0, c_size_t(1), stream)
        cu("cuMemcpyDtoDAsync_v2", self.address, twin, size, stream)
        return self

    def div_(self, divisor, rounding_mode):
        return self.copy_(self.read() / divisor)

    def read(self):
        """Waits for no non-blocking stream, so it shows a result that is still on its way."""
        values = torch.empty(self.shape, dtype=self.dtype)
        cu("cuMemcpyDtoH_v2", c_void_p(values.data_ptr()), self.address, c_size_t(self.nbytes))
        return values

    def new_empty(self, count, dtype, device):
        assert device.type == "cpu", "the back end copies a dense CUDA tensor"
        return torch.empty(count, dtype=self.dtype).as_subclass(HostCopy)


class HostCopy(torch.Tensor):
    def copy_(self, tensor):
        streams[-1].synchronize()
        return super().copy_(tensor.read())


def ramp(rank, dtype=torch.float32):
    return (torch.arange(COUNT) % 7 + rank).to(dtype)


def reductions():
    """Each on a new stream, with a call on the CPU in between, which must leave streams alone."""
    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.int32:
        total = sum(ramp(rank, dtype) for rank in range(RANKS))
        with on_stream(Stream()):
            tensor = Tensor.of(ramp(RANK, dtype))
            dist.all_reduce(tensor)
        same(tensor.read(), total)
        dist.broadcast(total, 0)
    tensor, output = Tensor.of(ramp(RANK).repeat(RANKS)), Tensor.of(ramp(0))
    dist.reduce_scatter_tensor(output, tensor, ReduceOp.AVG)
    same(output.read(), sum(map(ramp, range(RANKS))) / RANKS)


def movements():
    everyone = torch.cat([ramp(rank) for rank in range(RANKS)])
    output = Tensor.of(0 * everyone)
    dist.all_gather_into_tensor(output, Tensor.of(ramp(RANK)))
    same(output.read(), everyone)
    dist.all_to_all_single(output, Tensor.of(everyone))
    same(output.read(), ramp(RANK).repeat(RANKS))

    tensor = Tensor.of(ramp(RANK))
    if RANK < 2:
        (dist.recv if RANK else dist.send)(tensor, 1 - RANK)
        same(tensor.read(), ramp(0))

    tensor.device = torch.device("cuda", 1)
    with raises(TypeError, "on one CUDA device, not on cuda:1"):
        dist.all_gather_into_tensor(output, tensor)


run(globals())
