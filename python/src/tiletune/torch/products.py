"""The ways to compute a linear layer. Layers of equal sizes share one Product."""

import math
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tiletune import runtime
from tiletune.model import Matmul
from tiletune.torch import cpu_kernels, packed
from tiletune.torch.problems import DTYPES
from tiletune.torch.source import Source

_TORCH_TYPES = {name: dtype for dtype, name in DTYPES.items()}


class Product(ABC):
    """`layer` is the canonical problem of the plain layer, with any M."""

    name: str
    # Whether the product can apply an activation itself.
    fuses = False
    # The relative error that the product may have, where that is above its type's.
    tolerance = 0.0

    def __init__(self, layer: Matmul, source: Source) -> None:
        self.layer, self.source = layer, source
        self.dtype = _TORCH_TYPES[layer.dtype]
        self._plans: dict[torch.Size, Any] = {}
        self._by_rows: dict[int, Any] = {}

    def __deepcopy__(self, memo: object) -> "Product":
        return self

    @abstractmethod
    def problem(self, rows: int) -> Matmul | None:
        """What there is to tune for this many rows."""

    @abstractmethod
    def hold(self, weight: nn.Parameter) -> Any:
        """What `multiply` needs of a plain weight, which is left as it is."""

    @abstractmethod
    def multiply(self, x: Tensor, held: Any, bias: Tensor | None) -> Tensor:
        """`x` is dense and not empty."""

    def _prepare(self, rows: int) -> Any:
        problem = self.problem(rows)
        return problem and cpu_kernels.prepare(self.source, problem)

    def origin(self, rows: int) -> str:
        """Where the tiling for this many rows comes from."""
        kernel = self.plan(torch.Size((rows, self.layer.k)))[0]
        return str(kernel.answer.source) if kernel else ""

    def plan(self, shape: torch.Size) -> tuple[Any, tuple[int, ...], int]:
        """The kernel, the output's shape and the rows for an input's shape."""
        rows = math.prod(shape[:-1])
        if len(self._plans) >= cpu_kernels.MOST_PREPARED:
            self._plans, self._by_rows = {}, {}
        kernel = self._by_rows.get(rows) or self._by_rows.setdefault(rows, self._prepare(rows))
        plan = self._plans[shape] = kernel, (*shape[:-1], self.layer.n), rows
        return plan


class PackedProduct(Product):
    name = "tiletune"
    fuses = True

    def problem(self, rows: int) -> Matmul:
        return replace(self.layer, m=rows, b_format="packed")

    @property
    def packer(self) -> runtime.Kernel:
        return cpu_kernels.default_kernel(self.problem(1))

    def hold(self, weight: nn.Parameter) -> packed.Packing:
        return packed.Packing(self.packer, weight.data.contiguous(), self.layer.trans_b)

    def multiply(self, x: Tensor, held: packed.Packing, bias: Tensor | None) -> Tensor:
        kernel, shape, _ = self._plans.get(x.shape) or self.plan(x.shape)
        out = x.new_empty(shape)
        kernel.launch(
            x.data_ptr(), held.address, 0 if bias is None else bias.data_ptr(), out.data_ptr()
        )
        return out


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


class Int8Product(Product):
    """Weights with a scale for each channel, and activations with one for each token."""

    name = "tiletune int8"
    fuses = True

    def problem(self, rows: int) -> Matmul:
        return replace(
            self.layer, m=rows, dtype="i8", trans_b=True, b_format="packed", scales="channel,token"
        )

    def hold(self, weight: nn.Parameter) -> tuple[Tensor, Tensor]:
        values, scales = quantize_rows(
            (weight.data if self.layer.trans_b else weight.data.t()).contiguous()
        )
        return packed.pack_copy(cpu_kernels.default_kernel(self.problem(1)), values), scales

    def multiply(self, x: Tensor, held: tuple[Tensor, Tensor], bias: Tensor | None) -> Tensor:
        kernel, shape, _ = self._plans.get(x.shape) or self.plan(x.shape)
        values, scales = quantize_rows(x)
        out = x.new_empty(shape)
        kernel.launch(
            values.data_ptr(),
            held[0].data_ptr(),
            0 if bias is None else bias.data_ptr(),
            out.data_ptr(),
            held[1].data_ptr(),
            scales.data_ptr(),
        )
        return out


class TorchInt8Product(Product):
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

    def hold(self, weight: nn.Parameter) -> Any:
        values = (weight.data if self.layer.trans_b else weight.data.t()).float().contiguous()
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
