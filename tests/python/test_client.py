"""The installed package, against the real daemon and command line in build/bin."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tiletune import Access, Client, Matmul, Softmax, TiletuneError

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"


class WithDaemon(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(dir="/tmp")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.address = f"unix:{self.folder}/socket"
        flags = ["--db", self.folder / "t.db", "--listen", self.address, "--lock-dir", self.folder]
        self.daemon = subprocess.Popen(
            [BIN / "tiletuned", *flags, "--log-level", "off", "--assume-quiet"],
            stdout=subprocess.PIPE,
        )
        self.addCleanup(self.daemon.communicate)
        self.addCleanup(self.daemon.terminate)
        self.daemon.stdout.readline()
        self.client = Client(self.address, warm=True)
        self.addCleanup(self.client.close)

    def cli(self, *arguments):
        return subprocess.run(
            [BIN / "tiletune", *arguments], capture_output=True, check=True
        ).stdout


class WheelClientTest(WithDaemon):
    def test_warmup_names_its_gaps_and_writes_a_bundle_that_imports(self):
        impossible = Matmul(4, 4, 4, b_format="nz")
        warmup = self.client.warmup({Softmax((3, 9)): 2, Matmul(4, 8, 8): 1, impossible: 1})
        self.assertEqual(warmup.gaps, [impossible])
        with self.assertRaisesRegex(TiletuneError, "1 problems are not tuned"):
            warmup.write_bundle(self.folder / "b.jsonl")
        with self.assertRaisesRegex(TiletuneError, "no answers"):
            self.client.warmup([]).write_bundle(self.folder / "b.jsonl")
        self.assertFalse((self.folder / "b.jsonl").exists())
        warmup = self.client.warmup([Softmax([3, 9]), Matmul(4, 8, 8)])
        with self.assertRaisesRegex(TiletuneError, "is a database"):
            warmup.write_bundle(self.folder / "t.db")
        warmup.write_bundle(self.folder / "b.jsonl")
        imported = self.cli("--db", self.folder / "new.db", "import", self.folder / "b.jsonl")
        self.assertIn(b"2 added", imported)

    def test_a_bundle_has_the_tables_and_keeps_the_permissions_of_the_file_that_it_replaces(self):
        file = self.folder / "b.jsonl"
        file.touch(0o600)
        problems = [Softmax((rows, 9)) for rows in (1, 6)]
        self.client.warmup(problems, budget=0.3, cover="auto").write_bundle(file)
        self.assertEqual(file.stat().st_mode & 0o777, 0o600)
        exported = self.cli("--server", self.address, "export").decode().splitlines()
        tables = [
            [json.loads(line)["table"] for line in lines if '"table"' in line]
            for lines in (file.read_text().splitlines(), exported)
        ]
        self.assertEqual(len(tables[0]), 1)
        self.assertEqual(*tables)


class ClientTest(WithDaemon):
    def test_large_requests_and_answers_pass_whole(self):
        problems = [Softmax((rows, 9)) for rows in range(1, 2501)]
        answers = self.client.lookup_all(problems, uncounted=True)
        self.assertEqual(
            [answer.raw["problem"]["softmax"]["shape"][0] for answer in answers],
            list(range(1, 2501)),
        )

    def test_children_that_are_forked_during_lookups_can_look_up(self):
        problem, stop = Softmax((4, 50)), threading.Event()

        def look_up():
            while not stop.is_set():
                self.client.lookup(problem)

        with ThreadPoolExecutor() as pool, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            self.client.lookup(problem)
            others = [pool.submit(look_up) for _ in range(2)]
            statuses = []
            for _ in range(20):
                if (child := os.fork()) == 0:
                    signal.alarm(30)
                    with contextlib.suppress(TiletuneError):
                        os._exit(self.client.lookup(problem).source != "default")
                    os._exit(2)
                statuses.append(os.waitpid(child, 0)[1])
            stop.set()
        self.assertEqual((statuses, [other.result() for other in others]), ([0] * 20, [None] * 2))

    def test_a_tuned_problem_is_looked_up_as_the_command_line_prints_it(self):
        problem = Softmax((4, 50), dtype="bf16")
        self.assertEqual(self.client.lookup(problem).source, "default")
        self.assertIsNone(self.client.lookup(problem).time_us)
        states = []
        tuned = self.client.tune(
            problem, budget=30, on_progress=lambda j: states.append(j["state"])
        )
        self.assertEqual(states[-1], "JOB_STATE_SUCCEEDED")
        self.assertGreater(tuned.time_us, 0)
        self.assertEqual(self.client.lookup(problem), tuned)
        self.assertEqual(
            json.loads(self.cli("--server", self.address, "list", "--json")), tuned.raw
        )

    def test_an_ascend_answer_has_its_bytes_and_keeps_the_constraints(self):
        with Client(self.address, target="Ascend910B1", constraints={"max_cores": 3}) as client:
            answer = client.lookup(Matmul(128, 4096, 4096, dtype="f16", trans_b=True))
        self.assertEqual(len(answer.cube_tiling), 200)
        self.assertEqual(answer.tiling["used_cores"], 3)

    def test_a_softmax_made_from_a_list_is_a_key_like_any_other(self):
        self.assertEqual({Softmax([3, 9]): 1}[Softmax((3, 9))], 1)

    def test_errors_have_a_code_and_a_cause(self):
        with self.assertRaisesRegex(TiletuneError, "INVALID_ARGUMENT: matmul.m must be at least"):
            self.client.lookup(Matmul(0, 1, 1))
        with self.assertRaisesRegex(TiletuneError, "INVALID_ARGUMENT.*DTYPE_F64"):
            self.client.lookup(Matmul(1, 1, 1, dtype="f64"))
        self.daemon.terminate()
        self.daemon.wait()
        with self.assertRaises(TiletuneError) as caught:
            self.client.lookup(Matmul(1, 1, 1))
        self.assertEqual(caught.exception.code, "UNAVAILABLE")

    def test_tuning_over_tls_needs_the_token(self):
        token, key, certificate = (self.folder / name for name in ("token", "key", "crt"))
        token.write_text("secret\n")
        request = "openssl req -x509 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [*request.split(), "-keyout", key, "-out", certificate], capture_output=True, check=True
        )
        flags = ["--db", self.folder / "tls.db", "--listen", "127.0.0.1:0", "--log-level", "off"]
        flags += ["--tls-cert", certificate, "--tls-key", key, "--token-file", token]
        daemon = subprocess.Popen(
            [BIN / "tiletuned", *flags, "--lock-dir", self.folder],
            stdout=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(daemon.communicate)
        self.addCleanup(daemon.terminate)
        address = daemon.stdout.readline().split()[-1]
        problem = Softmax((4, 50))
        with Client(address, access=Access(tls_ca=certificate)) as client:
            self.assertEqual(client.lookup(problem).source, "default")
            with self.assertRaisesRegex(TiletuneError, "UNAUTHENTICATED"):
                client.tune(problem)
        with Client(address, access=Access(tls_ca=certificate, token_file=token)) as client:
            self.assertEqual(client.tune(problem, budget=30).source, "measured")
