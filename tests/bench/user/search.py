"""Tunes the C example with tiletune, Optuna and random search, and times their winners.

Each rival gets as many launches as tiletune made, checks and playoff included, on the same cold
weights. It spends them in two ways: on as many candidates as tiletune tried, or on many more with
three launches each. Combinations that are invalid cost a rival nothing.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import counted
import optuna

import tiletune
from tiletune.devices import Device
from tiletune.worker.arrays import Arrays
from tiletune.worker.bench import Bench
from tiletune.worker.operator_cases import MatmulCase

KERNEL = counted.counted
PROBLEMS = [
    tiletune.Matmul(64, 512, 512, out_dtype="f32"),
    tiletune.Matmul(8, 2048, 1024, out_dtype="f32"),
    tiletune.Matmul(197, 384, 768, trans_b=True, out_dtype="f32"),
    tiletune.Matmul(333, 77, 999, out_dtype="f32"),
    tiletune.Matmul(256, 1024, 256, out_dtype="f32"),
]
SAMPLERS = {"Optuna": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
FEWEST_LAUNCHES = 3
ROUNDS = 100


def rival_search(sampler, problem, case, weights, candidates, launches):
    """Sizes are offered in their order, so that the sampler can use which lie near each other."""
    study = optuna.create_study(sampler=sampler)
    cores = len(os.sched_getaffinity(0))
    values = {name: sorted(values) for name, values in KERNEL.knobs.items()}
    values["threads"] = [count for count in values["threads"] if count <= cores]
    found = []
    while len(found) < candidates:
        trial = study.ask()
        knobs = {name: v[trial.suggest_int(name, 0, len(v) - 1)] for name, v in values.items()}
        if not KERNEL.allows(problem, knobs):
            study.tell(trial, float("inf"))
            continue
        KERNEL.compile(problem, **knobs)
        times = [
            Device.time(None, lambda k=knobs: case.launch(next(weights), k), 1, lambda: None)
            for _ in range(launches)
        ]
        found.append((statistics.median(times), len(found), knobs))
        study.tell(trial, found[-1][0])
    return min(found)[-1]


def compare(problem, seed, folder):
    counted.counter()[0] = 0
    database = folder / f"{seed}.db"
    with tiletune.Client(db=database, load=counted.__file__, kernel="counted") as client:
        answer = client.tune(problem, seed=seed)
    launches, tried = int(counted.counter()[0]), answer.raw["search"]["candidates_tried"]

    case = MatmulCase(KERNEL, problem, Arrays())
    bench = Bench(case, KERNEL.default(problem), Device(), cold=True)
    winners = {"tiletune": KERNEL.recognise(answer.tiling), "default": KERNEL.default(problem)}
    for name, sampler in SAMPLERS.items():
        for label, count in ((name, tried), (f"{name}, wide", launches // FEWEST_LAUNCHES)):
            winners[label] = rival_search(
                sampler(seed=seed), problem, case, bench.rotation, count, launches // count
            )

    def sample(knobs):
        bench.time(knobs, 2)
        return bench.time(knobs, 3)

    rounds = [{name: sample(knobs) for name, knobs in winners.items()} for _ in range(ROUNDS)]
    ratios = {
        name: statistics.median(times[name] / times["tiletune"] for times in rounds)
        for name in list(winners)[1:]
    }
    figures = "  ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    figures += "  (provisional: the host was busy)" * answer.provisional
    sizes = f"{problem.m}x{problem.n}x{problem.k}"
    print(f"{sizes:14} seed {seed}, {launches} launches, {tried} tried: {figures}", flush=True)
    return ratios


def main():
    optuna.logging.disable_default_handler()
    seeds = range(1, 1 + int(sys.argv[1] if len(sys.argv) > 1 else 2))
    results = []
    for problem in PROBLEMS:
        # A fresh database keeps one problem's winner from seeding the next.
        with tempfile.TemporaryDirectory() as name:
            os.environ["LAUNCH_COUNTER"] = f"{name}/counter"
            Path(name, "counter").write_bytes(bytes(8))
            counted.counter.cache_clear()
            results += [compare(problem, seed, Path(name)) for seed in seeds]
    print("Each winner's time over tiletune's:")
    for name in results[0]:
        ratios = [result[name] for result in results]
        mean = statistics.geometric_mean(ratios)
        print(f"  {name:14} {mean:.3f} (from {min(ratios):.2f} to {max(ratios):.2f})")


main()
