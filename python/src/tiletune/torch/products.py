"""The ways to compute a linear layer. Layers of equal sizes share one Product."""

import functools
import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tiletune import runtime
from tiletune.model import Matmul
from tiletune.torch import cpu_kernels, frozen, packed
from tiletune.torch.problems import DTYPES
from tiletune.torch.source import Source
from tiletune.torch.switching import number_for

_TORCH_TYPES = {name: dtype for dtype, name in DTYPES.items()}
# A subclass of these may give any meaning to a product.
PLAIN_TENSORS = (Tensor, nn.Parameter)
# Inductor's way to allocate, which takes a fifth of the time of `torch.empty`.
_new_output = torch._C._dynamo.guards._empty_strided_cpu


class Product(ABC):
    """`layer` is the canonical problem of the plain layer, with any M."""

    name: str
    # The relative error that the product may have, where that is above its type's.
    tolerance = 0.0
    # Whether the product computes with a form of the weight that it must keep.
    freezes = False

    def __init__(self, layer: Matmul, source: Source, device: torch.device) -> None:
        self.layer, self.source, self.device = layer, source, device
        self.dtype = _TORCH_TYPES[layer.dtype]
        self.number = number_for(self)
        self._weight_shape = (layer.n, layer.k) if layer.trans_b else (layer.k, layer.n)
        # Layers that share a weight may read it in different ways.
        self._form = self._weight_shape, self.dtype, layer.trans_b
        self._threads = torch.get_num_threads()
        self._plans: dict[torch.Size, Any] = {}
        self._by_rows: dict[int, Any] = {}

    @abstractmethod
    def problem(self, rows: int) -> Matmul | None:
        """What there is to tune for this many rows."""

    @abstractmethod
    def hold(self, weight: Tensor) -> Any:
        """What `multiply` needs of a plain weight, which is left as it is."""

    @abstractmethod
    def multiply(self, x: Tensor, held: Any, bias: Tensor | None) -> Tensor:
        """`x` is dense and not empty."""

    def freeze(self, weight: nn.Parameter) -> None:  # noqa: B027
        """Puts a plain weight into the form that suits the product best."""

    def held_of(self, weight: Tensor) -> Any:
        """What `multiply` needs of a weight as it is now, or None if the product cannot take it."""
        if type(weight) not in PLAIN_TENSORS:
            return None
        # Another thread may give the parameter other data, but this tensor keeps its memory.
        weight = weight.data
        return self.hold(weight) if self._takes_weight(weight) else None

    def _takes(self, tensor: Tensor) -> bool:
        return (
            tensor.dtype is self.dtype
            and tensor.layout is torch.strided
            and tensor.device == self.device
            and not (tensor.is_nested or tensor.is_neg())
        )

    def _takes_weight(self, weight: Tensor) -> bool:
        return self._takes(weight) and weight.shape == self._weight_shape

    def run(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
        """The layer's output, or None if the product cannot take these operands."""
        layer = self.layer
        if type(x) not in PLAIN_TENSORS or not self._takes(x) or layer.bias is (bias is None):
            return None
        # A tiling runs on fewer threads than it was chosen for, but would leave more of them idle.
        if torch.get_num_threads() > self._threads:
            self._threads, self._plans, self._by_rows = torch.get_num_threads(), {}, {}
        if x.shape not in self._plans and (x.shape[-1:] != (layer.k,) or x.numel() == 0):
            return None
        if bias is not None:
            if type(bias) not in PLAIN_TENSORS:
                return None
            bias = bias.data
            if not (self._takes(bias) and bias.shape == (layer.n,) and bias.is_contiguous()):
                return None
        held = self.held_of(weight)
        return None if held is None else self.multiply(x.contiguous(), held, bias)

    def _prepare(self, rows: int) -> Any:
        problem = self.problem(rows)
        return problem and cpu_kernels.prepare(self.source, problem)

    def origin(self, rows: int) -> str:
        """Where the tiling for this many rows comes from."""
        kernel = self.plan(torch.Size((rows, self.layer.k)))[0]
        return str(kernel.answer.source) if kernel else ""

    def plan(self, shape: torch.Size) -> tuple[Any, tuple[int, ...], tuple[int, ...]]:
        """The kernel, and the output's shape and strides, for an input's shape."""
        rows = math.prod(shape[:-1])
        if len(self._plans) >= cpu_kernels.MOST_PREPARED:
            self._plans, self._by_rows = {}, {}
        kernel = self._by_rows.get(rows) or self._by_rows.setdefault(rows, self._prepare(rows))
        out = (*shape[:-1], self.layer.n)
        strides = tuple(math.prod(out[axis + 1 :]) for axis in range(len(out)))
        plan = self._plans[shape] = kernel, out, strides
        return plan


class PlainProduct(Product):
    """Reads the weight where it lies."""

    name = "tiletune"

    def problem(self, rows: int) -> Matmul:
        return replace(self.layer, m=rows)

    def hold(self, weight: Tensor) -> Any:
        return weight if weight.is_contiguous() else None

    def multiply(self, x: Tensor, held: Any, bias: Tensor | None) -> Tensor:
        kernel, shape, strides = self._plans.get(x.shape) or self.plan(x.shape)
        out = _new_output(shape, strides, self.dtype)
        kernel.launch(
            x.data_ptr(), held.data_ptr(), 0 if bias is None else bias.data_ptr(), out.data_ptr()
        )
        return out


class PackedProduct(PlainProduct):
    freezes = True

    def problem(self, rows: int) -> Matmul:
        return replace(self.layer, m=rows, b_format="packed")

    @functools.cached_property
    def _packer(self) -> runtime.Kernel:
        return cpu_kernels.default_kernel(self.problem(1))

    def hold(self, weight: Tensor) -> packed.Packing:
        return packed.Packing(self._packer, weight.contiguous(), self.layer.trans_b)

    def freeze(self, weight: nn.Parameter) -> None:
        frozen.pack(weight, self.hold(weight.data), self.source.store.warn)

    def held_of(self, weight: Tensor) -> packed.Packing | None:
        packing = frozen.packing_of(weight)
        return packing if packing and packing.form == self._form else None


def quantize_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    count = rows.numel() // rows.shape[-1]
    values = rows.new_empty((count, rows.shape[-1]), dtype=torch.int8)
    scales = rows.new_empty(count, dtype=torch.float32)
    runtime.quantize_rows(
        DTYPES[rows.dtype],
        rows.data_ptr(),
        count,
        rows.shape[-1],
        values.data_ptr(),
        scales.data_ptr(),
    )
    return values, scales


class _Quantized(Product):
    # A layer whose output is further off than this has outliers that int8 cannot hold.
    tolerance = 0.05
    freezes = True

    def freeze(self, weight: nn.Parameter) -> None:
        frozen.watch(weight, self._hold_if_taken, self.source.store.warn)

    def _hold_if_taken(self, weight: Tensor) -> Any:
        return ((type(self), self._form), self.hold(weight)) if self._takes_weight(weight) else None

    def held_of(self, weight: Tensor) -> Any:
        held = frozen.watched_form_of(weight)
        return held[1] if held and held[0] == (type(self), self._form) else None


class Int8Product(_Quantized):
    """Weights with a scale for each channel, and activations with one for each token."""

    name = "tiletune int8"

    def __init__(
        self, layer: Matmul, source: Source, device: torch.device, full_range: bool = False
    ) -> None:
        """Without `full_range`, tokens may be rounded a little more coarsely, for speed."""
        super().__init__(layer, source, device)
        self._full_range = full_range

    def problem(self, rows: int) -> Matmul:
        return replace(
            self.layer, m=rows, dtype="i8", trans_b=True, b_format="packed", scales="channel,token"
        )

    def hold(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        values, scales = quantize_rows((weight if self.layer.trans_b else weight.t()).contiguous())
        return packed.pack_copy(cpu_kernels.default_kernel(self.problem(1)), values), scales

    def multiply(self, x: Tensor, held: tuple[Tensor, Tensor], bias: Tensor | None) -> Tensor:
        kernel, shape, strides = self._plans.get(x.shape) or self.plan(x.shape)
        out = _new_output(shape, strides, self.dtype)
        kernel.quantize_and_launch(
            self.layer.dtype,
            self._full_range,
            x.data_ptr(),
            held[0].data_ptr(),
            0 if bias is None else bias.data_ptr(),
            out.data_ptr(),
            held[1].data_ptr(),
        )
        return out


class TorchInt8Product(_Quantized):
    """PyTorch's dynamic int8, which has one scale for all tokens and 7 bits for their values."""

    name = "torch int8"

    @staticmethod
    def is_available() -> bool:
        return (
            hasattr(torch.ops.quantized, "linear_dynamic")
            and torch.backends.quantized.engine != "none"
        )

    def problem(self, rows: int) -> None:
        return None

    def hold(self, weight: Tensor) -> Any:
        values = (weight if self.layer.trans_b else weight.t()).float().contiguous()
        scales = (values.abs().amax(1) / 127).clamp_min(torch.finfo(torch.float32).tiny).double()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch calls its quantised tensors deprecated.
            zeros = torch.zeros_like(scales, dtype=torch.long)
            quantized = torch.quantize_per_channel(values, scales, zeros, 0, torch.qint8)
            return torch.ops.quantized.linear_prepack(quantized, None)

    def multiply(self, x: Tensor, held: Any, bias: Tensor | None) -> Tensor:
        out = torch.ops.quantized.linear_dynamic(torch.atleast_2d(x.float()), held, True)
        out = out if bias is None else out.add_(bias)
        return out.to(x.dtype).view(*x.shape[:-1], -1)
