"""Times how long a Python process takes to load a bundle and answer from it."""

import json
import tempfile
import time
from pathlib import Path

import tiletune
from tiletune import runtime
from tiletune.model import Answer, Context


def write(path: Path, count: int) -> None:
    record = runtime.Answers().lookup(Context().query(tiletune.Matmul(1, 256, 256)), False).raw
    record |= {"source": "SOURCE_MEASURED", "time_us": 1.1, "default_time_us": 1.2}
    record["gain"] = {"ratio": 1.0909090909090908, "low": 1.05, "high": 1.15, "rounds": 40}
    record["search"] = {"candidates_total": 2000, "candidates_tried": 200, "converged": True}
    record["search"] |= {"budget_seconds": 2, "elapsed_seconds": 1.912345678}
    record["provenance"] = {"time": "2026-01-01T00:00:00.5Z", "host": "node-17.example"}
    record["provenance"] |= {"device": "cpu", "tuner_version": "0.3.0", "seed": 4000000000}
    record["tiling"]["matmul"] |= {
        "schedule": "SCHEDULE_ROUND_ROBIN",
        "used_cores": 1,
        "single_core_k": 256,
    }
    records = []
    for number in range(count):
        record["problem"]["matmul"] |= {"m": 1 + number % 1000, "n": 256 + 64 * (number // 1000)}
        records.append(Answer(json.loads(json.dumps(record))))
    runtime.write_bundle(path, records)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            path = Path(folder) / "bundle.jsonl"
            write(path, count)
            start, answers = time.perf_counter(), runtime.Answers()
            warning = answers.add_bundle(path)
            answer = answers.lookup(Context().query(tiletune.Matmul(77, 320, 256)), False)
            seconds = time.perf_counter() - start
            print(f"{count:7} records: {seconds:.2f} s, {answer.source} {warning}")


if __name__ == "__main__":
    main()
