# SPDX-License-Identifier: BSD-3-Clause
"""The Work of a call: waiting for it, its timeout, and its future."""

import math
import os
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from xhd.torch import completion
from xhd.torch.call import Call

# A wait looks at the clock and yields its core after so many tests.
TESTS_IN_A_ROW = 32
# The seconds between two looks at whether a call can still end.
CHECK_INTERVAL = 0.05


class Work(dist.Work):  # type: ignore[misc, unused-ignore]
    """Any thread may end the call: one that waits for it, or else the completion thread."""

    clock: int | None = None
    _has_ended = False
    _error: Exception | None = None
    _trigger: "torch.futures.Future[None] | None" = None
    _future: "torch.futures.Future[list[Tensor]] | None" = None
    # The timeout runs from when the program first waits, or asks for the future.
    _deadline = math.inf
    _checked_at = 0.0

    def __init__(self, call: Call, results: list[Tensor], timeout: timedelta | None = None) -> None:
        super().__init__()
        self.call, self._results, self._own_timeout = call, results, timeout
        self._lock = threading.Lock()
        completion.watch(self)

    def _limit(self) -> float:
        seconds = self._own_timeout.total_seconds() if self._own_timeout else 0
        return seconds if seconds > 0 else self.call.communicator.timeout

    def _start_timeout(self) -> None:
        self._deadline = min(self._deadline, time.monotonic() + self._limit())

    def _check(self) -> None:
        now = time.monotonic()
        if not self._checked_at:
            self._checked_at = now
        elif now > self._checked_at + CHECK_INTERVAL:
            self._checked_at = now
            if reason := self.call.why_stuck():
                raise RuntimeError(reason)
            if now > self._deadline:
                raise RuntimeError(f"timed out after {self._limit():g} s")

    def test(self, times: int = 1) -> bool:
        if not self._lock.acquire(blocking=False):
            return False
        try:
            while not self._has_ended and times:
                self._has_ended, times = self.call.test(), times - 1
            if not self._has_ended:
                self._check()
        except Exception as cause:
            self._error, self._has_ended = self.call.fail(cause), True
        finally:
            self._lock.release()
        return self._has_ended

    def resolve(self) -> None:
        completion.pending.pop(self, None)
        with self._lock:
            trigger, self._trigger = self._trigger, None
        if trigger is not None:
            trigger.set_result(None)

    def _await_end(self, timeout: timedelta | None = None) -> None:
        self._start_timeout()
        seconds = timeout.total_seconds() if timeout else 0
        deadline = time.monotonic() + seconds if seconds > 0 else math.inf
        while not self.test(TESTS_IN_A_ROW):
            if time.monotonic() > deadline:
                raise self.call.error(f"wait() timed out after {seconds:g} s, and the call goes on")
            # The peer that this call waits for may itself be waiting for one of our receives.
            for other in list(completion.pending):
                if isinstance(other, Receive):
                    other.test()
            os.sched_yield()

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self.test(TESTS_IN_A_ROW):
            self._await_end(timeout)
        self.resolve()
        if self._error is not None:
            raise self._error
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        if has_ended := self._has_ended or self.test():
            self.resolve()
        return has_ended

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Exception | None:
        return self._error

    def result(self) -> list[Tensor]:
        self.wait()
        return self._results

    def _outcome(self, _: object) -> list[Tensor]:
        if self._error is not None:
            raise self._error
        return self._results

    def get_future(self) -> "torch.futures.Future[list[Tensor]]":
        with self._lock:
            if self._future is None:
                gpus = [] if self.call.gpu is None else [self.call.gpu]
                self._trigger = torch.futures.Future(devices=gpus)
                # C++ code sees a callback's exception, but not one from set_exception().
                self._future = self._trigger.then(self._outcome)
                self.clock = time.pthread_getcpuclockid(threading.get_ident())
                self._start_timeout()
        if completion.is_current_thread():
            self._await_end()  # a callback may wait for this future, which no other thread resolves
        if self._has_ended:
            self.resolve()
        else:
            completion.wake()
        return self._future

    def Test(self) -> bool:
        """Lets another call have this one among its requests."""
        return self.test() and self._outcome(None) is not None


class Receive(Work):
    def source_rank(self) -> int:
        self.wait()
        assert self.call.peer is not None
        return self.call.peer

    _source_rank = source_rank
