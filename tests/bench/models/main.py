"""Times whole models in interleaved rounds: accelerated, and in the ways that users run them."""

import argparse
import copy
import ctypes
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Inductor reads these when it is imported. On conda-forge its probe for vector instructions fails
# in silence, which would leave it with scalar code.
os.environ.update(TORCHINDUCTOR_FREEZING="1", TORCHINDUCTOR_VEC_ISA_OK="1")

import cases
import rivals
import torch
import transformers

import tiletune

MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
ROUNDS = 9
# A turn repeats a quick run for this long, and the median counts.
TURN_SECONDS = 0.05
# Each of ours, and what it is held against.
PAIRS = [
    ("ours", "oneDNN"),
    ("untuned", "oneDNN"),
    ("frozen", "oneDNN"),
    ("ours", "untuned"),
    ("compiled", "Inductor"),
    ("int8", "torch int8"),
]


def time_ways(ways: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in ways}
    names = list(ways)
    for number in range(ROUNDS):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            times: list[float] = []
            while sum(times) < TURN_SECONDS:
                start = time.perf_counter()
                ways[name]()
                times.append(time.perf_counter() - start)
            samples[name].append(statistics.median(times))
    return samples


def variants_of(model: Any, todo: list[cases.Case], options: argparse.Namespace) -> dict[str, Any]:
    def accelerated(**how: Any) -> Any:
        # A copy would lie in other memory than the checkpoint's file, where users' weights do.
        twin = cases.load(model.name_or_path, model.dtype)
        tiletune.torch.accelerate(twin, lambda: [case.run(twin) for case in todo], **how)
        return twin

    variants = {"eager": model, "untuned": accelerated(budget=0)}
    variants["ours"] = accelerated(db=options.db, budget=options.budget)
    variants["frozen"] = accelerated(db=options.db, budget=options.budget, freeze=True)
    if model.dtype == torch.float32 and options.int8:
        variants["int8"] = accelerated(db=options.db, budget=options.budget, quantize="w8a8")
        variants["torch int8"] = rivals.with_dynamic_int8(copy.deepcopy(model))
    if options.compile:
        torch.compiler.reset()
        variants["compiled"] = torch.compile(variants["ours"], dynamic=False)
        variants["Inductor"] = torch.compile(copy.deepcopy(model), dynamic=False, mode=options.mode)
    return variants


def contest(case: cases.Case, variants: dict[str, Any]) -> dict[str, Any]:
    model = variants["eager"]
    if rivals.has_packed_onednn(model.dtype):
        variants = {
            **variants,
            "oneDNN": rivals.with_packed_onednn(copy.deepcopy(model), case.rows),
        }
    expected = case.run(model).float()
    errors = {
        name: float((case.run(variant).float() - expected).norm() / expected.norm())
        for name, variant in variants.items()
    }
    samples = time_ways({name: lambda v=v: case.run(v) for name, v in variants.items()})  # type: ignore[misc]

    def ratio(slower: str, faster: str) -> float:
        return statistics.median(
            a / b for a, b in zip(samples[slower], samples[faster], strict=True)
        )

    return {
        "eager_ms": 1e3 * statistics.median(samples["eager"]),
        "over_eager": {name: ratio("eager", name) for name in samples},
        # Where oneDNN has no kernel for the type, its users run eager PyTorch.
        "over_rival": {
            f"{ours} over {rival}": ratio(rival if rival in samples else "eager", ours)
            for ours, rival in PAIRS
            if ours in samples
        },
        "error": errors,
    }


def print_table(results: list[dict[str, Any]]) -> None:
    ways = ["oneDNN", "untuned", "ours", "frozen", "Inductor", "compiled", "torch int8", "int8"]
    print("\nSpeed over eager PyTorch. In brackets, the relative error of int8.\n")
    print(
        "| Model | Type | Case | Eager |", " | ".join(ways), "|\n" + "|---" * (4 + len(ways)) + "|"
    )
    for result in results:
        cells = [result["model"], result["dtype"], result["case"], f"{result['eager_ms']:.1f} ms"]
        for way in ways:
            speed = result["over_eager"].get(way)
            error = f" ({result['error'][way]:.1%})" if speed and "int8" in way else ""
            cells.append(f"{speed:.2f}x{error}" if speed else "")
        print("|", " | ".join(cells), "|")
    print()
    for ours, rival in PAIRS:
        pair = f"{ours} over {rival}"
        for dtype in dict.fromkeys(result["dtype"] for result in results):
            ratios = [
                r["over_rival"][pair]
                for r in results
                if r["dtype"] == dtype and pair in r["over_rival"]
            ]
            has_rival = rival != "oneDNN" or rivals.has_packed_onednn(DTYPES[dtype])
            if ratios:
                mean, name = statistics.geometric_mean(ratios), rival if has_rival else "eager"
                print(
                    f"{dtype}, {ours} over {name}: geometric mean {mean:.2f}x,",
                    f"worst {min(ratios):.2f}x",
                )


def main() -> None:
    parser = argparse.ArgumentParser(prog="deploy/bench.sh --models", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--dtype", default="f32,bf16")
    parser.add_argument(
        "--budget", type=float, default=20, help="seconds of tuning for each variant"
    )
    parser.add_argument("--db", type=Path, help="keep the tilings here")
    parser.add_argument("--no-compile", dest="compile", action="store_false")
    parser.add_argument("--no-int8", dest="int8", action="store_false")
    parser.add_argument("--batch", type=int, help="time batches of this many passages instead")
    parser.add_argument("--mode", help="Inductor's mode, such as max-autotune")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    # Inductor's code calls SLEEF, which conda-forge's PyTorch keeps in a library of its own.
    for library in Path(sys.prefix, "lib").glob("libsleef.so"):
        ctypes.CDLL(str(library), mode=ctypes.RTLD_GLOBAL)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    results = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        options.db = options.db or Path(folder) / "tilings.db"
        for name in options.models:
            for dtype in options.dtype.split(","):
                model = cases.load(name, DTYPES[dtype])
                todo = cases.cases_of(name, model, options.batch)
                variants = variants_of(model, todo, options)
                for case in todo:
                    about = {"model": name.rpartition("/")[2], "dtype": dtype, "case": case.name}
                    results.append({**about, **contest(case, variants)})
                    if options.json:
                        print(json.dumps(results[-1]), flush=True)
    if not options.json:
        print_table(results)


if __name__ == "__main__":
    main()
