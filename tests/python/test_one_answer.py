"""Seeded property tests: every route gives a key the same answer, and none gives wrong knobs."""

import json
import logging
import random
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_support import KERNELS, TorchTest, accelerate

import tiletune
from tiletune import Client, Matmul, runtime
from tiletune.kernels import serving
from tiletune.model import Context

BUILD = Path(__file__).resolve().parents[2] / "build"
LOAD = f"--load={KERNELS / 'seeded.py'}"
N, K, LARGEST = 48, 32, 48


class RoutesTest(TorchTest):
    threads = None

    def setUp(self):
        super().setUp()
        import seeded

        self.seeded = seeded
        self.addCleanup(tiletune.serve_from)
        logging.disable(logging.WARNING)
        self.addCleanup(logging.disable, logging.NOTSET)

    def layer(self, kernel, **source):
        model = nn.Linear(K, N, bias=False)
        accelerate(model, lambda: model(torch.ones(1, K)), kernel=kernel, budget=0, **source)
        return model


class OneAnswerTest(RoutesTest):
    def draw_store(self, draw, client, context, problem_at, tiling_at):
        """Records and tables, of which some are provisional or for another version or target."""
        lines = []
        for _ in range(draw.randint(3, 14)):
            m = draw.randint(1, LARGEST)
            record = client.about(context).lookup(problem_at(m)).raw
            record |= {"source": "SOURCE_MEASURED", "time_us": 1, "tiling": tiling_at(m)}
            record["search"] = {"device_busy": draw.random() < 0.2}
            record["provenance"] = {"time": f"2026-01-0{draw.randint(1, 3)}T00:00:00Z"}
            if draw.random() < 0.15:
                record["kernel_version"] += "-old"
            if draw.random() < 0.15:
                record["target"] = record["target"].rpartition("/")[0] + "/999c"
            if draw.random() < 0.2:
                sizes = range(m, m + draw.randint(1, 6))
                rows = [
                    {
                        "least": size,
                        "greatest": size,
                        "written_for": size,
                        "tiling": tiling_at(size),
                    }
                    for size in sizes
                ]
                record |= {"source": "SOURCE_COVERED", "table": {"size": "m", "rows": rows}}
            lines.append(json.dumps(record) + "\n")
        return lines

    def cache_answers(self, queries):
        probe = [BUILD / "bin/cache_probe", self.address, BUILD / "lib/libtiletune_runtime.so"]
        text = "".join(json.dumps(query) + "\n" for query in queries)
        lines = subprocess.check_output(probe, input=text, text=True).splitlines()
        return [tiletune.Answer(json.loads(line)) for line in lines]

    def check_store(self, seed, kernel):
        draw, db, bundle = random.Random(seed), f"{seed}.db", self.folder / f"{seed}.jsonl"
        self.start(LOAD, db=db)
        threads = {"max_cores": torch.get_num_threads()}
        context = (
            serving.context_of(kernel) if kernel else Context(runtime.target(), "", "", threads)
        )

        def problem_at(m):
            return Matmul(m, N, K, trans_b=True)

        def tiling_at(m):
            if kernel:
                own_seed = self.seeded.KERNELS.index(kernel)
                ways = [way for way in self.seeded.WAYS if self.seeded.is_right(own_seed, way, m)]
                return {"knobs": {"way": draw.choice(ways)}}
            words = f"candidates matmul --m {m} --n {N} --k {K} --trans-b"
            return draw.choice(self.lines(f"{words} --limit 8"))["tiling"]

        with Client(self.address) as client:
            lines = self.draw_store(draw, client, context, problem_at, tiling_at)
            bundle.write_text("".join(lines))
            self.cli("import -", stdin="".join(draw.sample(lines, len(lines))))
            sizes = draw.sample(range(1, LARGEST + 8), LARGEST + 7)
            answers = [client.about(context).lookup(problem_at(m)) for m in sizes]
        expected = [(answer.source, answer.tiling) for answer in answers]

        cached = self.cache_answers([context.query(problem_at(m)) for m in sizes])
        self.assertEqual([(answer.source, answer.tiling) for answer in cached], expected, "cache")
        # From here on the daemon lacks the kernel's code, as on a serving host.
        self.start(db=db)
        for source in ({"bundle": bundle}, {"server": self.address}, {"db": self.folder / db}):
            product = self.layer(kernel, **source)._tiletune.products[0]
            plans = [product.plan(torch.Size((m, K)))[0] for m in sizes]
            tilings = [{"way": plan["way"]} if kernel else plan.answer.tiling for plan in plans]
            found = list(zip(map(product.origin, sizes), tilings, strict=True))
            self.assertEqual(found, expected, f"accelerate with {source}")
            product.source.store.log_misses()
            if kernel and "db" not in source:
                tiletune.serve_from(**source, timeout=60)
                found = [self.plain_call(kernel, problem_at(m)) for m in sizes]
                self.assertEqual(found, expected, f"a plain call with {source}")
        return Counter(answer.source for answer in answers)

    def plain_call(self, kernel, problem):
        offers = serving.known_knobs(kernel, problem)
        source = next(
            (source for knobs, source in offers if kernel.allows(problem, knobs)), "default"
        )
        shapes = ((problem.m, K), (N, K), (problem.m, N))
        kernel(*(np.ones(shape, "f4") for shape in shapes), trans_b=True)
        return source, {"way": self.seeded.launches[-1]}

    def test_the_daemon_a_cache_a_plain_call_and_accelerate_agree(self):
        for kernels in ([None] * 6, self.seeded.KERNELS * 2):
            sources = Counter()
            for seed, kernel in enumerate(kernels, 100 * len(kernels)):
                with self.subTest(seed=seed):
                    sources += self.check_store(seed, kernel)
            self.assertEqual(sources.keys(), {"measured", "covered", "borrowed", "default"})


class RightKnobsTest(RoutesTest):
    def test_no_route_gives_any_size_wrong_knobs(self):
        self.start(LOAD)
        for kernel in self.seeded.KERNELS:
            sizes = random.Random(kernel.name).sample(range(1, LARGEST), 4)
            rows = "m,n,k,trans_b,kernel\n{},48,32,1," + kernel.name
            self.cli("warmup -", stdin=rows.format("|".join(map(str, sizes))))
            self.cli(
                "warmup --cover-m -", stdin=rows.format("8|20"), code=0 if kernel.borrows else 3
            )
        self.cli("export b.jsonl")
        for flags in ([LOAD], []):
            self.start(*flags)
            self.check_sources({"server": self.address})
        self.check_sources({"bundle": self.folder / "b.jsonl"}, {"db": self.folder / "t.db"})

    def check_sources(self, *sources):
        for source in sources:
            tiletune.serve_from(**{k: v for k, v in source.items() if k != "db"}, timeout=60)
            for kernel in self.seeded.KERNELS:
                model = self.layer(kernel, **source)
                self.seeded.launches.clear()
                for m in range(1, LARGEST + 8):
                    x, out = torch.ones(m, K), np.empty((m, N), "f4")
                    kernel(x.numpy(), np.ones((N, K), "f4"), out, trans_b=True)
                    self.assertEqual(out.max(), K, (source, kernel.name, m))
                    torch.testing.assert_close(model(x), x @ model.weight.T)
                self.assertEqual(len(self.seeded.launches), 2 * (LARGEST + 7))
                self.assertGreater(max(self.seeded.launches), 0, "tuned knobs are served")
                tiletune.torch.restore(model)
