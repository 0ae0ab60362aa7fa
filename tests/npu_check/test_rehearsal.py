"""deploy/npu-check.sh on the doubles of CANN, sound and with planted faults.

It needs the wheel and the build's doubles. Run it with a Python that has PyTorch and Triton.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(TOP / "deploy/npu_check"))

from report import Finding, hide_private, judge_keys  # noqa: E402


class RehearsalTest(unittest.TestCase):
    def rehearse(self, flags, status, faults=None, **variables):
        """Returns the report. `faults` are the files by which the doubles are set up."""
        with tempfile.TemporaryDirectory() as folder:
            for name, text in (faults or {}).items():
                Path(folder, name).write_text(text)
            done = subprocess.run(
                [TOP / "deploy/npu-check.sh", "--rehearse", *flags.split()],
                cwd=folder,
                env=os.environ
                | {
                    "ASCEND_HOME_PATH": str(TOP / "build/fake_cann"),
                    "PYTHON": sys.executable,
                    "TILETUNE_ASSUME_QUIET": "1",
                    "TILETUNE_KERNEL_CACHE": f"{folder}/kernels",
                    "TILETUNE_LOCK_DIR": folder,
                    "TILETUNE_TEST_ACL": folder,
                }
                | variables,
                capture_output=True,
                text=True,
                check=False,
            )
            self.assertEqual(done.returncode, status, done.stdout + done.stderr)
            report = Path(folder, "npu-check.txt").read_text()
        for private in (folder, str(TOP), socket.gethostname()):
            self.assertNotRegex(report, rf"(?<!\w){re.escape(private)}\b")
        self.assertRegex(report, r"ok +end")
        return report

    def test_a_sound_host_passes_its_bank_and_its_triton_kernel(self):
        report = self.rehearse("--only bank --only triton", 0)
        for assumption in ("A bank can be", "`run` serves a read", "`run` keeps", "`run` tunes"):
            self.assertRegex(report, f"holds +{assumption}")
        self.assertRegex(report, "open +The vendor's compiler")

    def test_a_sound_host_passes_its_kernels_and_shows_which_key_it_reads(self):
        report = self.rehearse("--only kernels", 0)
        for assumption in ("The vendor's compiler", "Launches can be", "The driver", "A bf16 out"):
            self.assertRegex(report, f"holds +{assumption}")
        self.assertRegex(report, "keys of QuantBatchMatmulV3 .* it reads the first key")

    def test_it_goes_on_after_a_compiler_that_fails_and_a_core_exception(self):
        kernels = ("matmul", "fused_matmul", "scaled_matmul", "scaled_fused_matmul")
        faults = {f"{name}.asc.fails": "" for name in kernels} | {"operators_fault": "1"}
        report = self.rehearse("--brief --only kernels --only bank", 1, faults)
        self.assertRegex(report, "FAILS +The vendor's compiler")
        self.assertRegex(report, "failed +load ascend_matmul .*scripted failure")
        self.assertRegex(report, "holds +The softmax kernels")
        self.assertRegex(report, "FAILS +MatMulV3 reads")
        self.assertRegex(report, "failed +read-only bank .*507015")

    def test_a_toolkit_that_reads_no_bank_is_reported(self):
        report = self.rehearse("--only bank", 1, {"no_custom_bank": "1"})
        self.assertRegex(report, "failed +read-only bank +the entry has no effect")
        self.assertRegex(report, "failed +tuned bank +the operator ignores its bank")

    def test_an_entry_that_gives_wrong_output_is_reported(self):
        report = self.rehearse("--only bank", 1, {"bad_base_k": "128"})
        self.assertRegex(report, r"failed +tuned bank +\d+ legal entries failed")

    def test_a_runtime_that_hangs_costs_only_its_part(self):
        report = self.rehearse("--only kernels --limit 1", 1, {"0.aclrtSetDevice": "hang"})
        self.assertRegex(report, "failed +doctor +it ran out of time")

    def test_a_host_without_an_npu_fails(self):
        report = self.rehearse("--brief --only kernels", 1, ASCEND_HOME_PATH="/none")
        self.assertRegex(report, "failed +devices")
        self.assertNotIn("holds", report)


class ReportTest(unittest.TestCase):
    def test_the_key_that_changes_the_time_is_the_one_that_it_reads(self):
        details = ["20.0 us with no entry", "21.0 us with a poor entry"]
        details.append("1.20 ms with a poor entry, under its twin key")
        self.assertEqual(
            judge_keys([Finding("ok", "MatMulV2 nz", detail) for detail in details]),
            [Finding("ok", "keys of MatMulV2 nz", "it reads the twin key")],
        )

    def test_paths_and_addresses_are_hidden_and_versions_are_not(self):
        text = 'File "/data/ann/secret/run.py", at 10.1.2.3:80; Ascend driver 24.1.0.3; 2/3'
        self.assertEqual(
            hide_private(text, Path("/nowhere")),
            'File ".../run.py", at ADDRESS:80; Ascend driver 24.1.0.3; 2/3',
        )

    def test_a_path_that_is_joined_to_a_flag_is_hidden(self):
        text = "cc -I/data/acme/include '-L/mnt/team/lib' -isystem/opt/x/y -Wl,-rpath,/srv/z/lib"
        self.assertEqual(
            hide_private(text, Path("/nowhere")),
            "cc -I.../include '-L.../lib' -isystem.../y -Wl,-rpath,.../lib",
        )


if __name__ == "__main__":
    unittest.main()
