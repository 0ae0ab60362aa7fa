"""Holds `accelerate`'s own report against a separate timing, on models that it can hardly help."""

import argparse
import contextlib
import copy
import functools
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers
from torch import nn

import tiletune

ROUNDS, TURN_SECONDS = 41, 0.01


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).chunk(3, -1)
        return self.out((q @ k.mT).softmax(-1) @ v)


def stack(*widths: int) -> nn.Module:
    return nn.Sequential(
        *(m for k, n in itertools.pairwise(widths) for m in (nn.Linear(k, n), nn.ReLU()))
    )


def encoder(width: int, **options: Any) -> nn.Module:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=options.get("batch_first", False))


def transformer(kind: str, width: int, **options: Any) -> nn.Module:
    sizes = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, intermediate_size=4 * width, vocab_size=999, **sizes
    )
    return transformers.AutoModel.from_config(config, **options)


def models() -> Iterator[tuple[str, nn.Module, torch.Tensor]]:
    x, ids = torch.randn, torch.arange(16)[None]
    yield "encoder 128, fast path", encoder(128, batch_first=True), x(1, 16, 128)
    yield "encoder 128, slow path", encoder(128), x(16, 1, 128)
    yield "encoder 32", encoder(32), x(4, 1, 32)
    yield "8 x Linear(256), 1 row", stack(*[256] * 9), x(1, 256)
    yield "8 x Linear(256), 4 rows", stack(*[256] * 9), x(4, 256)
    yield "8 x Linear(512), 1 row", stack(*[512] * 9), x(512)
    yield "16 x Linear(16)", stack(*[16] * 17), x(2, 16)
    yield "8 x Linear(64), 4,096 rows", stack(*[64] * 9), x(4096, 64)
    yield "odd sizes", stack(37, 1021, 3, 517, 1), x(7, 37)
    yield "one output", stack(4096, 1), x(64, 4096)
    yield "one input", stack(1, 4096), x(64, 1)
    yield "1,024 rows", stack(512, 512, 512), x(1024, 512)
    yield "transposed input", stack(256, 256), x(256, 256).T
    yield "bf16, 1 row", stack(*[128] * 5).bfloat16(), x(1, 128).bfloat16()
    yield "f16", stack(*[256] * 5).half(), x(8, 256).half()
    convolutions = nn.Conv2d(3, 16, 3), nn.AdaptiveAvgPool2d(4), nn.Flatten()
    yield "convolution with a head", nn.Sequential(*convolutions, stack(256, 10)), x(1, 3, 64, 64)
    yield "explicit attention", nn.Sequential(Attention(64), Attention(64)), x(1, 8, 64)
    yield "Llama 64, 1 token", transformer("llama", 64), ids[:, :1]
    yield "BERT 128, eager attention", transformer("bert", 128, attn_implementation="eager"), ids
    yield "GPT-2 128", transformer("gpt2", 128), ids


def seconds_of(run: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ratio_of(model: nn.Module, x: torch.Tensor, plain: nn.Module) -> float:
    ratios = []
    for number in range(ROUNDS):
        pair = (plain, model)[:: 1 if number % 2 else -1]
        times = {each: seconds_of(lambda each=each: each(x)) for each in pair}  # type: ignore[misc]
        ratios.append(times[plain] / times[model])
    return statistics.median(ratios)


@contextlib.contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as processes:
        for _ in range(count):
            process = subprocess.Popen(["timeout", "600", "sha1sum", "/dev/zero"])
            processes.callback(processes.enter_context(process).terminate)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(prog="deploy/bench.sh --small-models", description=__doc__)
    parser.add_argument("--freeze", action="store_true")
    parser.add_argument("--busy", action="store_true", help="accelerate beside two busy processes")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    print("| Model | Switched | Reported | Measured |\n|---|---|---|---|")
    for name, model, x in models():
        # Unless they are frozen, both read the same weights, since their place can change the time.
        shared = {} if options.freeze else {id(p): p for p in model.parameters()}
        plain = copy.deepcopy(model.eval(), shared)
        with busy_processes(2 * options.busy):
            run = functools.partial(model, x)
            report = tiletune.torch.accelerate(model, run, budget=0, freeze=options.freeze)
        switched = sum(layer.runs != "torch" for layer in report.layers)
        said = f"{report.speedup:.2f}x" if report.interval else "cannot tell"
        measured = f"{ratio_of(model, x, plain):.2f}x"
        print(f"| {name} | {switched} of {len(report.layers)} | {said} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
