"""Times ways to do the same work against each other, and compares their outputs."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tiletune.devices import kind_of

_MOST_ROUNDS = 9
_FEWEST_ROUNDS = 3
# Slow work gets no more than the fewest rounds once they have taken this long.
_ENOUGH_SECONDS = 0.3
# More than the caches of most processors hold.
_EVICTED_BYTES = 64 * 2**20


def wait_for(device: torch.device) -> None:
    kind_of(device.type).synchronize(device.index)


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    wait_for(device)
    start = time.perf_counter()
    work()
    wait_for(device)
    return time.perf_counter() - start


class Contest:
    def __init__(self, device: torch.device, weight_bytes: int) -> None:
        """`weight_bytes` is how much a run reads between two calls of one layer."""
        self._device = device
        self._evictor = torch.zeros(min(weight_bytes, _EVICTED_BYTES) // 4, device=device)

    def times(self, ways: Sequence[Callable[[], object]], cold: bool = True) -> list[float]:
        """The median seconds of each way, from interleaved rounds."""
        for way in ways:
            way()
        samples: list[list[float]] = [[] for _ in ways]
        for number in range(_MOST_ROUNDS):
            if number >= _FEWEST_ROUNDS and sum(map(sum, samples)) > _ENOUGH_SECONDS:
                break
            for i in range(len(ways)):
                turn = (number + i) % len(ways)
                if cold:
                    self._evictor.sum()
                samples[turn].append(seconds_of(ways[turn], self._device))
        return [statistics.median(times) for times in samples]


def error_of(out: Tensor, expected: Tensor) -> float:
    """The norm of the difference over the norm of what was expected. NaN if either has one."""
    scale = expected.float().norm().clamp_min(torch.finfo(torch.float32).tiny)
    return float((out.float() - expected.float()).norm() / scale)


def error_by_rows(out: Tensor, expected: Tensor) -> float:
    """Like `error_of`, but a row that is above the median counts no more than the median one."""
    norms = expected.float().norm(dim=-1, keepdim=True)
    scales = norms.clamp_min(norms.median()).clamp_min(torch.finfo(torch.float32).tiny)
    return error_of(out.float() / scales, expected.float() / scales)


def tolerance_of(dtype: torch.dtype) -> float:
    """Two roundings of the output, and room for another order of the sums."""
    return float(max(2 * torch.finfo(dtype).eps, 2e-5))
