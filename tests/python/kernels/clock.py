"""Gives a worker a clock that only kernels advance, so that no test depends on real times."""

import time

_now = [0]
time.perf_counter_ns = lambda: _now[0]


def spend(microseconds):
    _now[0] += int(microseconds * 1000)
