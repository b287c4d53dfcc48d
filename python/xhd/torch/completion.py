# SPDX-License-Identifier: BSD-3-Clause
"""The thread that ends the calls that the program does not wait for, and so resolves futures.

xhd's progress thread moves a long call's data, but only a test completes its MPI request. This
thread mostly sleeps between its tests. DistributedDataParallel, however, waits for a future in C++,
where the back end cannot see it. So while the threads that have asked for futures use no CPU time,
this one tests without a pause, as they would in Work.wait().
"""

import os
import threading
import time
from typing import Protocol

# All in seconds.
INTERVAL = 0.004  # between two tests
GLANCE = 0.0005  # between two looks at whether the program has begun to wait for a future
POLLING_TIME = 1.0  # for which the thread tests without a pause while no call ends
DOZING_TIME = 0.2  # without a call, after which it sleeps until it is woken


class Pending(Protocol):
    # The CPU clock of the thread that has asked for the call's future, if one has.
    clock: int | None

    def test(self) -> bool:
        """Whether the call has ended. It never waits."""

    def resolve(self) -> None:
        """Removes a call that has ended from `pending`, and completes its future."""


# In the order of their starts. This keeps their tensors alive.
pending: dict[Pending, None] = {}

_alarm = threading.Event()
_is_asleep = _had_call = _must_stop = False


def watch(call: Pending) -> None:
    """While calls follow one another, a start need not wake the thread."""
    global _had_call
    pending[call] = None
    _had_call = True
    if _is_asleep:
        _alarm.set()


def wake() -> None:
    _alarm.set()


def is_current_thread() -> bool:
    return threading.current_thread() is _thread


def _pause(seconds: float | None) -> None:
    if _alarm.wait(seconds):
        _alarm.clear()


def _await_call() -> None:
    global _is_asleep, _had_call
    deadline = time.monotonic() + DOZING_TIME
    while not (pending or _must_stop):
        if _had_call:
            _had_call, deadline = False, time.monotonic() + DOZING_TIME
        _is_asleep = time.monotonic() > deadline
        if not pending:  # watch() may have read _is_asleep just before
            _pause(None if _is_asleep else INTERVAL)
        _is_asleep = False


def _end_calls() -> bool:
    """A group's collectives end in order. Testing the last first resolves them in that order."""
    ended = [call for call in reversed(list(pending)) if call.test()]
    for call in reversed(ended):
        call.resolve()
    return bool(ended)


def _cpu_time(clock: int) -> int:
    try:
        return time.clock_gettime_ns(clock)
    except OSError:  # its thread has ended
        return 0


def _run() -> None:
    used, tested_at, polls_until = 0, 0.0, 0.0
    while not _must_stop:
        _await_call()
        clocks = {call.clock for call in list(pending)}
        used, used_before = sum(_cpu_time(clock) for clock in clocks if clock is not None), used
        has_futures, now = bool(clocks - {None}), time.monotonic()
        if used != used_before:
            polls_until = now + POLLING_TIME
        is_awaited = has_futures and used == used_before and now < polls_until
        if is_awaited or now >= tested_at + INTERVAL:
            if _end_calls():
                polls_until = now + POLLING_TIME
            tested_at = time.monotonic()
        if is_awaited:
            os.sched_yield()
        else:
            _pause(GLANCE if has_futures and now < polls_until else INTERVAL)


_thread = threading.Thread(target=_run, name="xhd-completion", daemon=True)


def start() -> None:
    _thread.start()


def stop() -> None:
    global _must_stop
    _must_stop = True
    _alarm.set()
    _thread.join()
