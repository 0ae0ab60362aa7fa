"""From a tuning host to a serving host, with `accelerate`."""

import os
import signal
import sys

import torch
import transformers
from torch import nn
from torch.testing import assert_close
from torch_support import SIZES, TorchTest, accelerate, llama, tokens

import tiletune
from tiletune.torch import restore


class DeployingTest(TorchTest):
    threads = None

    def test_warmup_and_accelerate_make_what_the_other_asks_for(self):
        config = transformers.BertConfig(**SIZES, intermediate_size=48)
        for number, (model, flags, how) in enumerate(
            [
                (transformers.BertModel(config).eval(), "", {}),
                (llama().bfloat16(), "--b-format packed --max-cores 1", {"freeze": True}),
                (
                    transformers.BertModel(config).eval(),
                    "--quantize w8a8 --max-cores 1",
                    {"quantize": "w8a8"},
                ),
            ]
        ):
            model.save_pretrained(self.folder / f"m{number}")
            workload = f"m{number} --tokens 5 {flags}"
            bundle = self.folder / f"{number}.jsonl"

            def run(model=model):
                model(tokens(5))

            if number == 1:
                self.addCleanup(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            self.cli(f"--db w{number}.db warmup {workload} --budget 1s --out", bundle)
            report = accelerate(model, run, bundle=bundle, require="measured", **how)
            self.assertEqual({layer.sources for layer in report.layers}, {("measured",)})
            self.assertEqual(report.misses, [])
            accelerate(model, run, db=self.folder / f"a{number}.db", budget=2, **how)
            self.cli(f"--db a{number}.db lookup -f {workload} --require-measured")
        engine = self.lines("--db w0.db lookup -f m0 --tokens 5 --fused")
        self.assertIn(144, [answer["problem"].get("matmul", {}).get("n") for answer in engine])

    def test_a_new_size_is_logged_and_refused_by_a_gate_and_a_bundle_is_enough_to_serve(self):
        model, bundle = llama(), self.folder / "bundle.jsonl"
        report = accelerate(model, lambda: model(tokens(5)), db=self.folder / "t.db", budget=2)
        self.assertEqual((report.tuned, report.misses), (4, []))
        model(tokens(6))
        self.assertEqual({problem.m for problem in report.misses}, {6})
        restore(model)
        self.assertEqual(len(self.lines("--db t.db misses")), 4)
        self.cli("--db t.db export bundle.jsonl")
        report = accelerate(model, lambda: model(tokens(5)), bundle=bundle, budget=60)
        self.assertEqual((report.tuned, report.misses), (0, []))
        for least in ("measured", "covered"):
            with self.assertRaisesRegex(tiletune.TiletuneError, f"4 of 4 problems are not {least}"):
                accelerate(model, lambda: model(tokens(6)), bundle=bundle, require=least)

    def test_packed_keys_serve_only_a_frozen_model_even_with_an_activation(self):
        model, how = nn.Linear(64, 64), {"bundle": self.folder / "b.jsonl"}
        problem = "--m 3 --n 64 --k 64 --trans-b --bias --b-format packed --activation gelu"
        self.cli(f"--db t.db tune matmul {problem} --budget 1s")
        self.cli("--db t.db export b.jsonl")
        with self.assertLogs("tiletune", "WARNING") as logs:
            accelerate(model, lambda: model(torch.ones(3, 64)), **how)
        self.assertIn("packed weights, which serve only freeze=True", logs.output[0])
        with self.assertNoLogs("tiletune", "WARNING"):
            report = accelerate(model, lambda: model(torch.ones(3, 64)), freeze=True, **how)
        self.assertEqual(report.layers[0].sources, ("borrowed",))

    def test_a_users_kernel_is_tuned(self):
        import for_layers

        layer, how = nn.Linear(8, 8), {"db": self.folder / "t.db", "budget": 5}
        report = accelerate(layer, lambda: layer(torch.ones(20, 8)), kernel=for_layers.bare, **how)
        self.assertEqual(report.layers[0].sources, ("measured",))

    def test_a_covered_size_is_no_miss(self):
        self.start()
        model = nn.Linear(40, 24)
        # Records for both ends are not yet a table.
        inputs = [torch.ones(rows, 40) for rows in (1, 2, 40)]
        accelerate(model, lambda: list(map(model, inputs)), server=self.address, budget=1)
        report = accelerate(
            model,
            lambda: model(torch.ones(2, 40)),
            server=self.address,
            budget=5,
            cover_m=(1, 40),
            require="covered",
        )
        self.stop()
        x = torch.randn(23, 40)
        assert_close(model(x), x @ model.state_dict()["weight"].T + model.bias)
        self.assertEqual(report.misses, [])

    def test_nothing_but_a_bad_bundle_stops_a_program_that_can_serve(self):
        model = nn.Linear(8, 8)

        def warning(**how):
            with self.assertLogs("tiletune", "WARNING") as logs:
                report = accelerate(model, lambda: model(torch.ones(3, 8)), budget=9, **how)
            self.assertEqual(report.layers[0].sources, ("default",))
            return "\n".join(logs.output)

        self.assertIn("cannot reach tiletuned", warning(server=self.address))
        self.start("--tune-devices=none")
        self.assertIn("is in use by tiletuned", warning(db=self.folder / "t.db"))
        self.daemon.send_signal(signal.SIGSTOP)
        try:
            self.assertIn("did not answer in time", warning(server=self.address))
        finally:
            self.daemon.send_signal(signal.SIGCONT)
        (self.folder / "empty.jsonl").write_text("")
        self.assertIn("holds no records", warning(bundle=self.folder / "empty.jsonl"))
        problem = "matmul --m 3 --n 8 --k 8 --trans-b --bias"
        self.cli(f"--db warm.db tune {problem} --cache-mode warm --budget 0.5s")
        self.cli("--db warm.db export warm.jsonl")
        self.assertRegex(warning(bundle=self.folder / "warm.jsonl"), "cold; .* warm")

    def test_a_database_that_may_not_be_written_serves_what_it_has(self):
        self.cli("--db t.db tune matmul --m 3 --n 8 --k 8 --trans-b --bias --budget 0.5s")
        (self.folder / "t.db").chmod(0o444)
        program = """
import torch, tiletune.torch
model = torch.nn.Linear(8, 8)
with torch.no_grad():
    run = lambda: [model(torch.ones(m, 8)) for m in (3, 4)]
    print(*tiletune.torch.accelerate(model, run, db="t.db").layers[0].sources)
"""
        # Root may write any file, unless it gives that right up.
        unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        done = self.run_program(*unprivileged, sys.executable, "-c", program)
        self.assertIn("measured", done.stdout)
        self.assertIn("1 problems were not tuned", done.stderr)

    def test_ranks_that_share_a_new_database_tune_once(self):
        done = self.python(
            """
import os, torch, tiletune.torch
model, x = torch.nn.Linear(24, 24), torch.randn(4, 24)
for _ in range(3):
    os.fork()
torch.set_num_threads(1)
with torch.no_grad():
    report = tiletune.torch.accelerate(model, lambda: model(x), db="t.db", budget=30)
os.write(1, f"{report.tuned}{report.layers[0].sources[0]} ".encode())
try:
    while True:
        assert os.wait()[1] == 0
except ChildProcessError:
    pass
"""
        )
        self.assertEqual(sorted(done.stdout.split()), ["0measured"] * 7 + ["1measured"])
