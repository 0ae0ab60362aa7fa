import re
from collections import defaultdict
from dataclasses import dataclass, field

from tiletune.model import Problem

TORCH = "torch"


@dataclass(frozen=True)
class LayerReport:
    """A linear layer, or a module that calls a softmax. Times are over its recorded calls."""

    name: str
    # The layer's sizes and type, in words.
    shape: str
    # "tiletune", "tiletune int8", the name of your kernel, "torch int8" or "torch".
    runs: str
    # Why PyTorch's operator stays, or why the layer is not frozen or not int8.
    note: str = ""
    calls: int = 0
    torch_us: float | None = None
    tiletune_us: float | None = None
    # The norm of the output's difference from PyTorch's, over the norm of PyTorch's.
    error: float | None = None
    # Where the tilings come from: "measured", "covered", "borrowed" or "default".
    sources: tuple[str, ...] = ()

    @property
    def gain(self) -> float | None:
        """How many times faster tiletune's kernel was than its rival, whichever of them runs."""
        return self.torch_us / self.tiletune_us if self.torch_us and self.tiletune_us else None


@dataclass
class Report:
    layers: list[LayerReport]
    # The median seconds of a run, before and after, from interleaved rounds.
    before: float
    after: float
    # The median of the rounds' ratios, and its 95% interval: None if the rounds cannot tell.
    speedup: float
    interval: tuple[float, float] | None
    # Why the rounds cannot tell, or why the model was left as it was.
    note: str
    # How many problems were tuned.
    tuned: int
    _misses: dict[Problem, None] = field(repr=False)

    @property
    def misses(self) -> list[Problem]:
        """The problems that have run without a stored answer. The list grows with use."""
        return list(self._misses)

    def __str__(self) -> str:
        groups = defaultdict(list)
        for layer in self.layers:
            name = re.sub(r"(?<![^.])\d+(?=\.)", "*", layer.name)
            groups[name, layer.shape, layer.runs, layer.note].append(layer)
        rows = [["layer", "count", "shape", "runs", "gain", "tiling", "note"]]
        for (name, shape, runs, note), layers in groups.items():
            ours = sum(layer.tiletune_us or 0 for layer in layers)
            gain = f"{sum(layer.torch_us or 0 for layer in layers) / ours:.2f}x" if ours else ""
            sources = ",".join(sorted({source for layer in layers for source in layer.sources}))
            printable = name if name.isprintable() else ascii(name)
            rows.append(
                [printable or "(model)", str(len(layers)), shape, runs, gain, sources, note]
            )
        widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        gain = f"cannot tell the gain, since {self.note}"
        if self.note and self.interval:
            gain = f"{1e3 * self.before:.2f} ms; {self.note}"
        elif self.interval:
            gain = (
                f"{1e3 * self.before:.2f} ms before, {1e3 * self.after:.2f} ms after: "
                f"{self.speedup:.2f}x (95%: {self.interval[0]:.2f} to {self.interval[1]:.2f})"
            )
        return "\n".join([*lines, f"{gain}; {self.tuned} problems tuned"])
