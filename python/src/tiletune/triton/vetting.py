"""Refuses unlisted knobs that would pass a check on one call, and still be a bad answer."""

import functools
from collections.abc import Callable

from torch import Tensor

from tiletune.kernels.kernel import Knobs
from tiletune.triton.recorded import RecordedKernel
from tiletune.triton.replay import Replay
from tiletune.worker.expectation import WrongResult

# The smallest of these that compiles shows whether a size is a loop's step. A product needs 16.
_TINY_SIZES = (1, 2, 16)


class Vetting:
    def __init__(
        self,
        kernel: RecordedKernel,
        replay: Replay,
        reference: Knobs,
        inputs: list[Tensor],
        attempt: Callable[[Knobs], None],
    ) -> None:
        """`attempt` launches some knobs, and raises WrongResult if their output is wrong."""
        self._kernel, self._replay = kernel, replay
        self._reference, self._attempt = reference, attempt
        self._has_indices = any(not t.is_floating_point() and t.itemsize > 1 for t in inputs)
        self._sizes_grid = functools.cache(self._find_if_it_sizes_grid)
        self._is_a_step = functools.cache(self._find_if_it_is_a_step)

    def admit(self, knobs: Knobs) -> None:
        for name in knobs.keys() & set(self._kernel.arg_names):
            value, listed = knobs[name], [own[name] for own in self._kernel.listed]
            sizes = [size for size in listed if type(size) is int]
            if value in listed or type(value) is not int or not sizes:
                continue
            if name in self._kernel.freed and self._sizes_grid(name):
                raise WrongResult(f"{name} also sizes the caller's grid, so it cannot vary")
            if self._has_indices and value < min(sizes) and not self._is_a_step(name, value):
                raise WrongResult(f"{name} may have to cover a length that is given in a tensor")

    def _is_right(self, name: str, value: int) -> bool | None:
        """None if the reference cannot run with this value."""
        try:
            self._attempt({**self._reference, name: value})
        except Exception as error:
            return False if isinstance(error, WrongResult) else None
        return True

    def _find_if_it_sizes_grid(self, name: str) -> bool:
        """Whether the caller has divided a size by a constant to get its grid.

        A larger value would pass every check there, while most of its programs did nothing.
        """
        value, replay = int(self._reference[name]), self._replay
        if value < 2:
            return False
        sizes = {size for size in replay.arguments.values() if type(size) is int}
        sizes |= {size for tensor in replay.tensors for size in (*tensor.shape, tensor.numel())}
        grid = replay.plan(self._reference)[2]
        return (
            any(-(-size // value) in grid and size > value for size in sizes)
            and replay.plan({**self._reference, name: value // 2})[2] == grid
            and self._is_right(name, value // 2) is False
        )

    def _find_if_it_is_a_step(self, name: str, value: int) -> bool:
        """A size that only happens to cover this call's lengths fails when it is tiny.

        Another call of the same shapes may have longer ones.
        """
        verdicts = (self._is_right(name, size) for size in _TINY_SIZES if size <= value)
        return next((verdict for verdict in verdicts if verdict is not None), False)
