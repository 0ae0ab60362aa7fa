"""What a kernel starts, kills or allocates costs one candidate, and ends with the daemon."""

import subprocess
import unittest
from pathlib import Path

from support import IS_EMULATED, KERNELS, SCRIPTS, DaemonTest, wait_until

LOAD = f"--load={KERNELS / 'unruly.py'}"


class WorkerTest(DaemonTest):
    @unittest.skipIf(IS_EMULATED, "qemu-user keeps no limit on memory")
    def test_only_the_knobs_that_are_killed_or_take_too_much_memory_fail(self):
        self.start(LOAD, "--max-trial-memory=64MiB")
        problem = "matmul --m 4 --n 4 --k 4 --kernel starter"
        self.assertEqual(self.answer(f"tune {problem}")["tiling"]["knobs"], {"how": "best"})
        failures = self.failures(problem, "how")
        self.assertEqual(failures.keys(), {"killed", "greedy"})
        self.assertIn("CRASHED", failures["killed"])
        self.assertIn("Unable to allocate", failures["greedy"])

    def test_a_custom_problems_inputs_are_held_to_the_cap_on_memory(self):
        self.start(LOAD, "--max-trial-memory=1MiB")
        for count in (2**21, 2**40):
            refusal = self.cli(f"tune custom --sizes count={count} --kernel total", code=1)
            self.assertIn("--max-trial-memory", refusal.stderr)

    def test_a_kernels_child_does_not_outlive_a_daemon_that_is_killed(self):
        self.start(LOAD)
        words = ["tune", "matmul", "--m=4", "--n=4", "--k=4", "--kernel=leaves_a_child"]
        with subprocess.Popen(
            [SCRIPTS / "tiletune", *words], env=self.environment, stderr=subprocess.DEVNULL
        ):
            wait_until((self.folder / "child").exists)
            daemon, self.daemon = self.daemon, None
            daemon.kill()
            daemon.communicate()
        child = Path("/proc", (self.folder / "child").read_text(), "exe")
        wait_until(lambda: not child.exists())
