"""Runs the installed wheel's programs, or the daemon in TILETUNE_TEST_DAEMON."""

import json
import os
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import ExitStack
from pathlib import Path

KERNELS = Path(__file__).resolve().parent / "kernels"
SCRIPTS = Path(sys.executable).parent
DAEMON = os.environ.get("TILETUNE_TEST_DAEMON", SCRIPTS / "tiletuned")
# Whether the tests run under tests/hosts/emulate.sh, where the host's own tools are foreign.
IS_EMULATED = "QEMU_CPU" in os.environ


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class DaemonTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(dir="/tmp")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.address = f"unix:{self.folder}/socket"
        self.environment = {
            **os.environ,
            "TILETUNE_ASSUME_QUIET": "1",
            "TILETUNE_LOCK_DIR": folder.name,
            "TILETUNE_PYTHON": sys.executable,
            "TILETUNE_SERVER": self.address,
            "XDG_CACHE_HOME": folder.name,
            "TRITON_CACHE_DIR": f"{folder.name}/triton",
            "TEST_FOLDER": folder.name,
        }
        self.daemon = None
        self.addCleanup(self.stop)

    def enter(self, context):
        """As enterContext, which Python 3.10 lacks."""
        stack = ExitStack()
        self.addCleanup(stack.close)
        return stack.enter_context(context)

    def start(self, *flags, db="t.db"):
        self.stop()
        command = [DAEMON, "--db", self.folder / db, "--listen", self.address, "--log-level=off"]
        self.daemon = subprocess.Popen(
            [*command, *flags], stdout=subprocess.PIPE, env=self.environment
        )
        self.assertIn(b"listening", self.daemon.stdout.readline())

    def stop(self):
        if self.daemon is not None:
            daemon, self.daemon = self.daemon, None
            daemon.terminate()
            daemon.communicate()
            self.assertEqual(daemon.returncode, 0)

    def run_program(self, *command, code=0, stdin=None):
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            env=self.environment,
            cwd=self.folder,
            timeout=600,
            check=False,
        )
        self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return done

    def cli(self, words, *more, **options):
        return self.run_program(SCRIPTS / "tiletune", *words.split(), *more, **options)

    def lines(self, words, *more):
        return [json.loads(line) for line in self.cli(words, *more, "--json").stdout.splitlines()]

    def answer(self, words, *more):
        (answer,) = self.lines(words, *more)
        return answer

    def failures(self, problem, knob):
        """The outcome and the reason of each failed trial, by the value of one knob."""
        return {
            trial["tiling"]["knobs"][knob]: f"{trial['outcome']}: {trial['detail']}"
            for trial in self.lines(f"trials {problem}")
            if trial["outcome"] != "OUTCOME_OK"
        }

    def python(self, code, /, **options):
        """Runs code in a process of its own, which can import the tests' kernels."""
        script = self.folder / "script.py"
        script.write_text(f"import sys\nsys.path.insert(0, {str(KERNELS)!r})\n{code}")
        return self.run_program(sys.executable, script, **options)
