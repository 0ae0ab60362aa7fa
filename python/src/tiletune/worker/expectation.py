"""Compares a kernel's output with what it should be."""

from dataclasses import dataclass
from typing import Any

from tiletune.worker.arrays import Arrays

# The spacing of a type's numbers near 1.
_UNITS = {"float64": 2**-52, "float32": 2**-23, "float16": 2**-10, "bfloat16": 2**-7}
# The unit of the 8-bit float types.
_COARSEST_UNIT = 2**-2
# Another order of summing changes an f32 result by far less than this share of a typical element,
# and a dropped or misplaced term by more.
_REORDERING = 1e-4
# A typical element is taken from at most about this many.
_MOST_SAMPLED = 100_000


class WrongResult(Exception):
    pass


def unit_of(array: Any) -> float:
    return _UNITS.get(str(array.dtype).removeprefix("torch."), _COARSEST_UNIT)


def widened(arrays: Arrays, array: Any) -> Any:
    """A float array in at least single precision, in which its differences can be computed."""
    is_narrow = arrays.is_float(array) and array.itemsize < 4
    return arrays.cast(array, "float32") if is_narrow else array


@dataclass
class Expectation:
    label: str
    expected: Any
    tolerance: Any = None  # For each element. None asks for equality.

    def mismatches(self, arrays: Arrays, actual: Any) -> Any:
        actual, expected = widened(arrays, actual), self.expected
        if self.tolerance is None or not arrays.is_float(actual):
            return actual != expected
        wrong = ~(abs(actual - expected) <= self.tolerance)
        if wrong.any():
            wrong &= (actual != expected) & ((actual == actual) | (expected == expected))
        return wrong

    def verify(self, arrays: Arrays, actual: Any) -> None:
        if actual is None or tuple(actual.shape) != tuple(self.expected.shape):
            shape = None if actual is None else tuple(actual.shape)
            raise WrongResult(
                f"{self.label} has the shape {shape}, not {tuple(self.expected.shape)}"
            )
        wrong = self.mismatches(arrays, actual)
        if not wrong.any():
            return
        place = tuple(int(i) for i in arrays.module.argwhere(wrong)[0])
        value = widened(arrays, actual)[place].item()
        raise WrongResult(
            f"{self.label}{list(place)} is {value:.7g}{' (not written?)' * (value != value)}, and "
            f"should be {self.expected[place].item():.7g}; {int(wrong.sum())} wrong in all"
        )


class Unchanged(Expectation):
    """An array that must keep its values. It is compared as it is, since it may be huge."""

    def verify(self, arrays: Arrays, actual: Any) -> None:
        if not arrays.equal(actual, self.expected):
            Expectation(self.label, widened(arrays, self.expected), 0).verify(arrays, actual)


def poison_for(arrays: Arrays, expected: Any, like: Any) -> Any:
    """Values that all differ from the expected ones. Integers are small, to be safe as indices."""
    if arrays.is_float(like):
        return arrays.module.full_like(like, float("nan"))
    return expected == 0 if "bool" in str(like.dtype) else (expected == 1) + 1


def expect_near(
    arrays: Arrays, label: str, expected: Any, like: Any, share: float | None, counted: Any = None
) -> Expectation:
    """An expectation for a kernel whose arithmetic is unknown, and whose output is like `like`.

    An element may be off by `share` of its own size plus a typical one's, and by its own rounding.
    Only the elements that `counted` marks, if it is given, decide what is typical.
    """
    expected = widened(arrays, arrays.clone(arrays.to_device(expected)))
    if not arrays.is_float(like):
        return Expectation(label, expected)
    sizes = abs(expected) * 1.0
    sample = (sizes if counted is None else sizes[counted]).reshape(-1)
    sample = sample[:: len(sample) // _MOST_SAMPLED + 1]
    sample = sample[(sample > 0) & (sample < float("inf"))]
    typical = float(arrays.module.median(sample)) if len(sample) else 0.0
    # A narrow type's intermediate results are rounded too.
    share = max(_REORDERING, unit_of(like)) if share is None else share
    tolerance = (sizes + typical) * share + sizes * unit_of(like)
    return Expectation(label, expected, arrays.module.where(sizes < float("inf"), tolerance, 0))
