"""What may run each of a model's layers, and what there is to tune for that."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tiletune.kernels.tunable import Tunable
from tiletune.model import Matmul, Problem
from tiletune.torch import softmax
from tiletune.torch.checking import survives_int8
from tiletune.torch.products import (
    Int8Product,
    PackedProduct,
    PlainProduct,
    Product,
    TorchInt8Product,
)
from tiletune.torch.source import Source
from tiletune.torch.survey import SeenLayer, Survey
from tiletune.torch.user_product import UserProduct

# With few rows a layer takes as long as with this many, since it only reads its weights.
_FEWEST_COSTLY_ROWS = 16
# About how many multiply-adds take as long as one element of a softmax.
_SOFTMAX_COST = 64
# The weight of a problem that is tuned only because other inputs might call for it.
_SPARE_SHARE = 0.01


@dataclass(eq=False)
class Group:
    """Layers with the same problem and the same calls."""

    # The products that may run the layers, tiletune's first.
    products: list[Product]
    # What runs a layer whose weight has been thawed.
    thawed: list[Product]
    freezes: bool
    note: str
    # Whether int8 spoils a layer depends on the input, so a bundle has tilings for both outcomes.
    spare: Product | None
    # What takes the first product's place in a layer where that is no more exact than its rivals.
    finer: Product | None = None
    layers: list[SeenLayer] = field(default_factory=list)


class Plan:
    def __init__(
        self, survey: Survey, source: Source, kernel: Tunable | None, freeze: bool, quantize: bool
    ) -> None:
        self._source, self._kernel = source, kernel
        self._freeze, self._quantize = freeze, quantize
        self._products: dict[object, Product] = {}
        groups: dict[object, Group] = {}
        for layer in survey.layers.values():
            layer.obstacle = layer.obstacle or self._obstacle_to(layer)
            if not layer.obstacle:
                group = self._group_for(layer)
                key = group.products[0], group.freezes, group.note, frozenset(layer.rows.items())
                groups.setdefault(key, group).layers.append(layer)
        self.groups = list(groups.values())
        self.hosts = list(survey.hosts.values()) if kernel is None else []

    def _obstacle_to(self, layer: SeenLayer) -> str:
        weight = layer.module.weight
        device = "cpu" if self._kernel is None else self._kernel.device_kind.torch_type
        if not layer.rows:
            return "it did not run"
        if weight.device.type != device:
            return f"it is on {weight.device.type}, and the kernel on {device}"
        if not (weight.is_contiguous() or self._kernel or (self._freeze and not layer.stays_plain)):
            return "its weight is not contiguous"
        return ""

    def _product(self, kind: Any, layer: SeenLayer, *more: object) -> Product:
        problem: Matmul = layer.problem
        device: torch.device = layer.module.weight.device
        key = kind, problem, device, more
        if key not in self._products:
            self._products[key] = kind(problem, self._source, device, *more)
        return self._products[key]

    def _group_for(self, layer: SeenLayer) -> Group:
        freezes = self._freeze and not layer.stays_plain
        note = f"not frozen: {layer.stays_plain}" if self._freeze and not freezes else ""
        if self._kernel is not None:
            product = self._product(UserProduct, layer, self._kernel)
            if isinstance(product, UserProduct) and product.needs_transposing and not self._freeze:
                note = "each call transposes the weight; see freeze="
            return Group([product], [], freezes and not layer.is_tied, note, None)
        plain, packed, int8 = (
            self._product(kind, layer) for kind in (PlainProduct, PackedProduct, Int8Product)
        )
        if not freezes:
            return Group([plain], [], False, note, None)
        if not self._quantize:
            return Group([packed], [plain], True, "", None)
        if not survives_int8(layer):
            return Group([packed], [plain], True, "int8 is too coarse", int8)
        rivals = [self._product(TorchInt8Product, layer)] if TorchInt8Product.is_available() else []
        return Group(
            [int8, *rivals], [plain], True, "", packed, self._product(Int8Product, layer, True)
        )

    def problems(self, more_rows: Sequence[int], with_spares: bool) -> dict[Problem, float]:
        """The problems of the recorded calls and of `more_rows`, with their shares of the time."""
        weights: dict[Problem, float] = defaultdict(float)
        for group in self.groups:
            calls = {**dict.fromkeys(more_rows, 1), **group.layers[0].rows}
            spare = group.spare if with_spares else None
            for product, share in ((group.products[0], 1), (spare, _SPARE_SHARE)):
                for rows, count in calls.items():
                    if product and (problem := product.problem(rows)):
                        work = max(rows, _FEWEST_COSTLY_ROWS) * problem.n * problem.k
                        weights[problem] += share * count * len(group.layers) * work
        for host in self.hosts:
            for call, count in () if host.obstacle else host.calls.items():
                weights[softmax.problem_of(call)] += count * _SOFTMAX_COST * math.prod(call[0])
        return weights
