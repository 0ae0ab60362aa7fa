"""The inputs and references of a matmul and a softmax. They share no code with any kernel."""

import math
from collections.abc import Sequence
from typing import Any

from tiletune.devices import Device
from tiletune.kernels.kernel import Knobs
from tiletune.kernels.tunable import Tunable
from tiletune.model import Matmul, Softmax
from tiletune.worker.arrays import Arrays
from tiletune.worker.case import Arguments, Case
from tiletune.worker.expectation import Expectation, WrongResult, unit_of

# These bytes are NaN in every float type, and -1 in an integer.
_POISON = 0xFF
# The elements on each side of an output, which must stay poisoned.
_GUARD = 1024
# The slope of a leaky ReLU is no part of a problem, so any will do.
_LEAKY_SLOPE = 0.25
# The root mean square of a term of a dot product, whose factors' sizes run from 0.5 to 1.
_TYPICAL_TERM = 7 / 12
# A sum of K terms may be off by this times the root of K, as a share of the terms' norm.
_SUM_ERROR = 8 * 2**-24
# Truncation errs to one side, so its errors add up faster.
_TRUNCATION_FACTOR = 4
# The relative error of a softmax, which allows for a fast exponential and a plain sum.
_SOFTMAX_ERROR = 1e-4
# The smallest f16.
_SMALLEST_HALF = 2**-24


def _activated(module: Any, activation: str, x: Any) -> Any:
    """`module` is NumPy or PyTorch."""
    if activation == "gelu":
        erf = getattr(module, "erf", None) or module.vectorize(math.erf)
        return x * (1 + erf(x / math.sqrt(2))) / 2
    if activation == "gelu_tanh":
        return x * (1 + module.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    if activation == "silu":
        return x * (1 + module.tanh(x / 2)) / 2
    slope = {"relu": 0, "leaky_relu": _LEAKY_SLOPE}.get(activation)
    return x if slope is None else module.where(x > 0, x, x * slope)


class _OperatorCase(Case):
    expectation: Expectation

    def __init__(self, kernel: Tunable, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.kernel = kernel
        self.outputs = {"out"}
        self.options: Arguments = {}

    def make_output(self, shape: Sequence[int], stride: int | None, dtype: str) -> Any:
        padded = (*shape[:-1], stride or shape[-1])
        count = math.prod(padded) + 2 * _GUARD
        with self.arrays.scope():
            self._whole = self.arrays.module.empty(count, dtype=self.arrays.dtype(dtype))
        return self._whole[_GUARD:-_GUARD].reshape(padded)[..., : shape[-1]]

    def poison(self) -> None:
        self.arrays.memory_of(self._whole)[...] = _POISON

    def verify(self, returned: Any) -> None:
        out = self.arguments["out"]
        self.expectation.verify(self.arrays, out)
        # Once the output itself is poisoned again, all of its allocation must be.
        out.view(self.arrays.dtype(f"int{8 * out.itemsize}"))[...] = -1
        if (self.arrays.memory_of(self._whole) != _POISON).any():
            raise WrongResult("memory next to the output was written")

    def expect(self, exact: Any, tolerance: Any) -> None:
        """`tolerance` is beside the output's own rounding."""
        arrays, out = self.arrays, self.arguments["out"]
        if not arrays.is_float(out):
            self.expectation = Expectation("out", arrays.to_device(arrays.cast(exact, "i32")))
            return
        # The expected values are rounded too, to single precision.
        tolerance = tolerance + abs(exact) * (unit_of(out) + 2**-24)
        expected, tolerance = (arrays.to_device(arrays.cast(x, "f32")) for x in (exact, tolerance))
        self.expectation = Expectation("out", expected, tolerance)


class MatmulCase(_OperatorCase):
    def __init__(self, kernel: Tunable, problem: Matmul, arrays: Arrays) -> None:
        super().__init__(kernel, arrays)
        self.problem = p = problem
        self.weights = {"b"}
        batch = (p.batch,) if p.batch > 1 else ()
        a_shape = (p.k, p.m) if p.trans_a else (p.m, p.k)
        b_shape = (p.n, p.k) if p.trans_b else (p.k, p.n)
        self.arguments = {
            "a": self._random((*batch, *a_shape), p.lda, p.dtype),
            "b": self._random(b_shape if p.shared_b else (*batch, *b_shape), p.ldb, p.dtype),
            "out": self.make_output((*batch, p.m, p.n), p.ldc, p.out_dtype or p.dtype),
        }
        if p.bias:
            self.arguments["bias"] = self._random((p.n,), None, p.bias_dtype or p.dtype)
        for name in ("trans_a", "trans_b", "activation"):
            if name in kernel.parameters:
                self.options[name] = getattr(p, name)
        if p.activation == "leaky_relu":
            self.options["slope"] = _LEAKY_SLOPE
        if not p.bias and "bias" in kernel.parameters:
            self.options["bias"] = None

    def _random(self, shape: Sequence[int], stride: int | None, dtype: str) -> Any:
        """No value is near 0, so that any term that is dropped shows."""
        values = self.arrays.uniform((*shape[:-1], stride or shape[-1]))
        values = values / 2 + self.arrays.module.sign(values) / 2
        is_integer = dtype in ("i8", "i32")
        return self.arrays.cast(values * 127 if is_integer else values, dtype)[..., : shape[-1]]

    def launch(self, arguments: Arguments, knobs: Knobs) -> Any:
        a, b, out = arguments["a"], arguments["b"], arguments["out"]
        if self.problem.bias:
            return self.kernel.launch(a, b, out, bias=arguments["bias"], **self.options, **knobs)
        return self.kernel.launch(a, b, out, **self.options, **knobs)

    def prepare(self, device: Device) -> None:
        p, module = self.problem, self.arrays.module
        a, b = (self.arrays.exact(self.arguments[name]) for name in "ab")
        exact = (a.swapaxes(-1, -2) if p.trans_a else a) @ (b.swapaxes(-1, -2) if p.trans_b else b)
        if p.bias:
            exact += self.arrays.exact(self.arguments["bias"])
        exact = _activated(module, p.activation, exact)
        share = self.kernel.tolerance
        if share is None:
            share = (
                _SUM_ERROR
                * math.sqrt(p.k)
                * (1 if device.rounds_to_nearest else _TRUNCATION_FACTOR)
            )
        self.expect(exact, share * _TYPICAL_TERM * math.sqrt(p.k + p.bias))
        self.poison()


class SoftmaxCase(_OperatorCase):
    def __init__(self, kernel: Tunable, problem: Softmax, arrays: Arrays) -> None:
        super().__init__(kernel, arrays)
        shape = tuple(problem.shape)
        # Lines lie around 100 and -100, where a kernel that does not subtract the maximum fails.
        offsets = 100 * arrays.module.sign(arrays.uniform((shape[0], 1, *shape[2:])))
        self.arguments = {
            "x": arrays.cast(4 * arrays.uniform(shape) + offsets, problem.dtype),
            "out": self.make_output(shape, None, problem.out_dtype or problem.dtype),
        }
        if "axis" in kernel.parameters:
            self.options["axis"] = 1

    def launch(self, arguments: Arguments, knobs: Knobs) -> Any:
        return self.kernel.launch(arguments["x"], arguments["out"], **self.options, **knobs)

    def prepare(self, device: Device) -> None:
        # Double precision holds these exponentials as they are.
        powers = self.arrays.module.exp(self.arrays.exact(self.arguments["x"]))
        exact = powers / powers.sum(1)[:, None]
        share = _SOFTMAX_ERROR if self.kernel.tolerance is None else self.kernel.tolerance
        is_half = self.arguments["out"].dtype == self.arrays.dtype("f16")
        self.expect(exact, exact * share + _SMALLEST_HALF * is_half)
        self.poison()
