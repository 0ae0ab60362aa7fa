"""The ways to run a model that `accelerate` is compared with."""

import warnings

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    """A linear layer whose weight oneDNN has laid out ahead of time, for a given number of rows."""

    def __init__(self, linear: nn.Module, rows: int) -> None:
        super().__init__()
        weight = linear.weight if isinstance(linear, nn.Linear) else linear.weight.t()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), rows)
        self.bias = linear.bias
        # Some models ask a layer's weight for its type.
        self.weight = weight.new_empty(0)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def has_packed_onednn(dtype: torch.dtype) -> bool:
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def with_packed_onednn(model: nn.Module, rows: int) -> nn.Module:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear) or type(child).__name__ == "Conv1D":
                setattr(parent, name, PackedLinear(child, rows))
    return model


def with_dynamic_int8(model: nn.Module) -> nn.Module:
    quantization = torch.ao.quantization
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return quantization.quantize_dynamic(
            model, {nn.Linear: quantization.per_channel_dynamic_qconfig}, inplace=True
        )
