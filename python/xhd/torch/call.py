# SPDX-License-Identifier: BSD-3-Clause
"""One call of torch.distributed: the buffers that stand for its tensors, and its MPI requests."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
import torch.distributed as dist
from mpi4py import MPI
from torch import Tensor

from xhd.torch import job
from xhd.torch.communicator import Communicator

MOST_ELEMENTS = 2**31 - 1  # MPI's counts are ints

# For calls that only move data, by the size of an element.
_WORDS = {1: MPI.UINT8_T, 2: MPI.UINT16_T, 4: MPI.UINT32_T, 8: MPI.UINT64_T}
_WORDS[16] = MPI.C_DOUBLE_COMPLEX


class Request(Protocol):
    def Test(self) -> bool: ...


def is_dense(tensor: Tensor) -> bool:
    """Whether the tensor's memory holds its values, in order."""
    return tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


def _joined(tensors: Sequence[Tensor]) -> Tensor | None:
    """One dense tensor over the same memory, if they lie in a row, as the chunks of a tensor do."""
    first = tensors[0]
    if len(tensors) == 1:
        return first if is_dense(first) else None
    storage, count = first.untyped_storage().data_ptr(), 0
    for tensor in tensors:
        place = tensor.untyped_storage().data_ptr(), tensor.storage_offset()
        if not is_dense(tensor) or place != (storage, first.storage_offset() + count):
            return None
        count += tensor.numel()
    return first.detach().as_strided((count,), (1,))


@functools.cache
def _own_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Call:
    def __init__(self, communicator: Communicator, name: str) -> None:
        self.communicator, self.name = communicator, name
        self.requests: list[Request] = []
        # What remains to be done once the requests are complete. The last one runs first.
        self.finishers: list[Callable[[], object]] = []
        self.tensors: list[Tensor] = []
        self.gpu: torch.device | None = None
        self.number = 0  # of its last collective on the communicator
        self.peer: int | None = None  # of a send or a receive
        if reason := job.closed or communicator.failure:
            raise self.error(reason)

    def describe(self, text: str) -> str:
        return f"xhd: {self.name} on group {self.communicator.name}: {text}"

    def error(self, cause: str) -> Exception:
        error: Exception = dist.DistBackendError(self.describe(cause))
        return error

    def take(self, tensors: Sequence[Tensor]) -> None:
        """Checks tensors that travel together, and keeps them until the call ends."""
        for tensor in tensors:
            if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
                raise TypeError(self.describe("it takes no sparse, quantized or nested tensors"))
            if tensor.is_cuda and self.gpu in (None, tensor.device):
                self.gpu = tensor.device
            elif not tensor.is_cpu:
                text = f"tensors must be on the CPU or on one CUDA device, not on {tensor.device}"
                raise TypeError(self.describe(text))
            if tensor.dtype != tensors[0].dtype:
                text = f"the tensors differ in dtype: {tensors[0].dtype} and {tensor.dtype}"
                raise TypeError(self.describe(text))
            if not tensor.data_ptr() and tensor.numel():
                raise TypeError(self.describe(f"this {type(tensor).__name__} has no storage"))
        self.tensors += tensors

    def buffer(
        self,
        tensors: Sequence[Tensor],
        *,
        reads: bool = False,
        writes: bool = False,
        dtype: torch.dtype | None = None,
        device: torch.device | None = None,
        is_copy: bool = False,
    ) -> Tensor:
        """A dense tensor for the elements of all of these, which MPI reads, writes or both.

        It is their own memory where that will do, and else a copy, by default on their device.
        """
        first = tensors[0]
        if not is_copy and dtype in (None, first.dtype) and device in (None, first.device):
            if (joined := _joined(tensors)) is not None:
                return joined
        counts = [tensor.numel() for tensor in tensors]
        copy = first.new_empty(sum(counts), dtype=dtype, device=device)
        self.tensors.append(copy)
        for tensor, part in zip(tensors, copy.split(counts), strict=True):
            # As under other back ends, autograd sees nothing of a call.
            if reads:
                part.view(tensor.shape).copy_(tensor.data)
            if writes:
                self.finishers.append(functools.partial(tensor.data.copy_, part.view(tensor.shape)))
        return copy

    def message(
        self, buffer: Tensor, counts: int | list[int], datatype: MPI.Datatype | None = None
    ) -> list[Any]:
        """mpi4py's words for a buffer, with the count of every block or that of each."""
        if (counts if isinstance(counts, int) else sum(counts)) > MOST_ELEMENTS:
            raise ValueError(self.describe(f"MPI counts at most {MOST_ELEMENTS} elements"))
        size = buffer.element_size()
        memory = MPI.buffer.fromaddress(buffer.data_ptr(), buffer.numel() * size)
        blocks = counts if isinstance(counts, int) else (counts, None)
        return [memory, blocks, _WORDS[size] if datatype is None else datatype]

    def start(self, function: Callable[..., MPI.Request], *arguments: object) -> None:
        """Starts a nonblocking collective, which is given as a method of MPI.Intracomm."""
        try:
            if self.gpu is None:
                request, self.number = self.communicator.start(None, function, *arguments)
            else:
                # The handle of a default stream means that of the current device.
                with torch.cuda.device(self.gpu):
                    stream = torch.cuda.current_stream().cuda_stream
                    request, self.number = self.communicator.start(stream, function, *arguments)
        except MPI.Exception as error:
            raise self.fail(error) from None
        self.requests.append(request)

    @contextlib.contextmanager
    def several(self) -> Iterator[None]:
        """Around the starts of several collectives. Refusing a later one strands the earlier."""
        try:
            yield
        except Exception as error:
            if self.requests:
                self.fail(error)
            raise

    def test(self) -> bool:
        """Whether the call has ended. Its results are then visible to every stream."""
        while self.requests:
            if not self.requests[-1].Test():
                return False
            self.requests.pop()
        if self.finishers and self.gpu is not None:
            with torch.cuda.stream(_own_stream(self.gpu)):
                self._finish()
            _own_stream(self.gpu).synchronize()
        elif self.finishers:
            self._finish()
        self.tensors.clear()
        return True

    def _finish(self) -> None:
        with torch.inference_mode():  # in which any tensor may be written
            while self.finishers:
                self.finishers.pop()()

    def why_stuck(self) -> str | None:
        if reason := job.closed or self.communicator.failure:
            return reason
        if self.peer is not None:
            return self.communicator.why_message_is_stuck(self.peer)
        return self.communicator.why_collective_is_stuck(self.number)

    def fail(self, cause: Exception | str) -> Exception:
        """A failure is final for the group. Returns the exception for the program."""
        if isinstance(cause, MPI.Exception):
            cause = f"{cause}. If the ranks disagree on a call, stderr has xhd's account of it"
        if self.communicator.failure is None:
            self.communicator.failure = f"an earlier {self.name} has failed: {cause}"
        job.abandoned.append(self)
        return self.error(str(cause))
