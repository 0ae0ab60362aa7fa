"""Which config the drop-in takes for the truth, and where it serves a winner."""

from support import DaemonTest

SCRIPT = """
import os, threading, time, torch, tiletune
from voting import config, run, tuner_of
tuner = tuner_of({configs})
with tiletune.triton.tuning("t.db") as session:
    {tuning}
{after}
"""


class ReferenceTest(DaemonTest):
    def setUp(self):
        super().setUp()
        self.environment |= {"TRITON_INTERPRET": "1", "TILETUNE_LAUNCH_TIMEOUT": "3s"}

    def tuning(self, configs, tuning, after="", code=0):
        return self.python(SCRIPT.format(configs=configs, tuning=tuning, after=after), code=code)

    def test_a_wrong_first_config_is_outvoted_on_real_blank_and_finished_tensors(self):
        done = self.tuning(
            "*map(config, (64, 32, 16, 8))",
            "x = torch.arange(224.0); print(run(tuner, x[:96]), run(tuner, 0 * x[:160]), "
            "run(tuner, x, 2 * x), run(tuner, torch.zeros(288, dtype=torch.int32)))",
        )
        self.assertEqual(done.stdout.strip(), " ".join(["(32, True)"] * 4))
        self.assertEqual(done.stderr.count("the config {'BLOCK': 64"), 4, done.stderr)

    def test_without_a_majority_nothing_is_stored(self):
        done = self.tuning("config(64), config(32)", "run(tuner, torch.zeros(96))")
        self.assertIn("no majority agrees", done.stderr)
        self.assertEqual(self.lines("--db t.db list"), [])

    def test_first_configs_that_crash_or_hang_cost_only_themselves(self):
        configs = "config(2, lambda _: os.abort()), config(4, lambda _: time.sleep(99)), "
        done = self.tuning(configs + "config(16), config(32)", "print(*run(tuner, torch.ones(64)))")
        self.assertEqual(done.stdout.split(), ["32", "True"])

    def test_without_pruning_a_winner_serves_only_its_own_key_and_its_own_constants(self):
        configs = "config(8), config(64)"
        self.tuning(configs, "run(tuner, torch.ones(64))")
        self.cli("--db t.db export b.jsonl")
        self.start()
        serve = """
for source in ({"bundle": "b.jsonl", "server": ""}, {"timeout": 60}):
    tiletune.serve_from(**source)
    print(*run(tuner, torch.ones(64)), *run(tuner, torch.ones(72)))
"""
        self.assertEqual(self.tuning(configs, "pass", serve).stdout, "64 True 8 True\n" * 2)
        self.environment["FACTOR"] = "3"
        self.assertEqual(self.tuning(configs, "pass", serve).stdout, "8 True 8 True\n" * 2)

    def test_threads_with_sessions_of_their_own_or_none_all_succeed(self):
        after = """
launching, launch = threading.Lock(), tuner.fn.run
def one_at_a_time(*args, **kwargs):  # The interpreter is not thread-safe.
    with launching:
        return launch(*args, **kwargs)
tuner.fn.run = one_at_a_time

def with_session(n):
    with tiletune.triton.tuning("t.db"):
        run(tuner, torch.ones(n))
jobs = [(with_session, 32), (with_session, 64), (lambda n: run(tuner, torch.ones(n)), 96)]
with tiletune.triton.tuning("t.db"):
    threads = [threading.Thread(target=work, args=[n]) for work, n in jobs]
    [thread.start() for thread in threads]
    run(tuner, torch.ones(128))
    [thread.join() for thread in threads]
"""
        del self.environment["TILETUNE_SERVER"]
        done = self.tuning("config(16), config(32)", "pass", after)
        self.assertEqual((done.stderr, len(self.lines("--db t.db list"))), ("", 4))
