"""Finds a model's linear layers from its weights, without running it."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor, nn

# Modules whose weights have two or three dimensions, and yet are never multiplied as matrices.
_NOT_PRODUCTS = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm, nn.modules.conv._ConvNd)
# Parts of the names of bare weights that are tables, scales or states, not factors of a product.
_NOT_FACTORS = ("bias", "embed", "token", "position", "norm", "a_log", "time_", "x_", "sinks")


@dataclass(frozen=True)
class Linear:
    name: str
    k: int
    n: int
    bias: bool
    trans_b: bool = True
    experts: int = 1  # How many such weights share the tokens.
    batch: int = 1  # How many such weights each take every token.


def _is_expert(name: str, module: nn.Module) -> bool:
    return "expert" in f"{name} {type(module).__name__}".lower()


def _stacked(name: str, leaf: str, module: nn.Module, weight: Tensor, width: int) -> Linear:
    """The experts that one three-dimensional weight holds, as [E, N, K] or as [E, K, N]."""
    experts, rows, columns = weight.shape
    takes_width = "down" not in leaf and "w2" not in leaf and "output" not in name
    if (rows == width) == (columns == width):
        is_kn = bool(getattr(module, "is_transposed", False))
    else:
        is_kn = (rows == width) == takes_width
    k, n = (rows, columns) if is_kn else (columns, rows)
    bias = getattr(module, f"{leaf}_bias", None) is not None
    return Linear(f"{name}.{leaf}", k, n, bias, trans_b=not is_kn, experts=experts)


def _siblings(name: str, model: nn.Module) -> int:
    """How many experts the list has that a layer's expert stands in; 1 if it is in none."""
    path = name.split(".")
    if "experts" not in path[:-1]:
        return 1
    experts = model.get_submodule(".".join(path[: path.index("experts") + 1]))
    return len(experts) if isinstance(experts, nn.ModuleList | nn.ModuleDict) else 1


def linears_of(model: nn.Module, width: int, unknown: list[str]) -> Iterator[Linear]:
    """Yields every linear layer, and adds to `unknown` the other weights that may be multiplied.

    `width` is the size of the hidden state, which tells how stacked experts lie.
    """
    for name, module in model.named_modules():
        bias = getattr(module, "bias", None) is not None
        if isinstance(module, nn.Linear):
            groups = getattr(module, "n_groups", 1)
            n, k = module.weight.shape
            yield Linear(name, k, n // groups, bias, experts=_siblings(name, model), batch=groups)
        elif type(module).__name__ == "Conv1D":  # GPT-2's linear layer, stored [K, N].
            k, n = module.weight.shape
            yield Linear(name, k, n, bias, trans_b=False)
        elif isinstance(module, nn.MultiheadAttention) and module.in_proj_weight is not None:
            n, k = module.in_proj_weight.shape
            yield Linear(f"{name}.in_proj", k, n, module.in_proj_bias is not None)
        elif not isinstance(module, _NOT_PRODUCTS) and "Embedding" not in type(module).__name__:
            for leaf, weight in module.named_parameters(recurse=False):
                if sum(size > 1 for size in weight.shape) < 2:
                    continue
                if any(part in leaf.lower() for part in _NOT_FACTORS):
                    continue
                if weight.ndim == 3 and _is_expert(name, module):
                    yield _stacked(name, leaf, module, weight, width)
                elif weight.ndim == 2 and leaf == "weight" and weight.shape[1] == width:
                    is_added = bias and "Router" in type(module).__name__
                    yield Linear(name, width, weight.shape[0], is_added)
                else:
                    unknown.append(f"{name}.{leaf}")
