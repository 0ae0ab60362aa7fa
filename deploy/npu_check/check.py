"""What deploy/npu-check.sh runs. It goes on after a failure, and exits 1 if there was one."""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from report import EFFECT, Finding, hide_private, judge_keys, line_of, text_of

HERE = Path(__file__).resolve().parent

# The seconds of each part. With the time to stop a part that hangs, they stay under 15 minutes.
LIMITS = {"kernels": 420, "bank": 190, "triton": 230}
STOP_SECONDS = 5
# On a 910B3 this product reads MatMulV3's bank, and an entry takes a sixth off its time.
SHAPE, REHEARSED_SHAPE = (192, 128, 24576), (64, 160, 256)


class StepError(Exception):
    pass


def toolkit_environment() -> dict[str, str]:
    """This process's variables, with those that the toolkit's set_env.sh gives a user's model."""
    variables = dict(os.environ)
    roots = [variables.get(name, "") for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")]
    for prefix in ("/usr/local", variables.get("HOME", "")):
        roots += [f"{prefix}/Ascend/cann", f"{prefix}/Ascend/ascend-toolkit/latest"]
    root = next((Path(root) for root in roots if root and Path(root, "lib64").is_dir()), None)
    if root is None:
        return variables
    script = next((s for f in (root, root.parent) if (s := f / "set_env.sh").exists()), None)
    if script is not None:
        words = ["bash", "-c", 'source "$0" >&2; env -0', str(script)]
        listed = subprocess.run(words, capture_output=True, check=False).stdout
        variables |= dict(pair.split("=", 1) for pair in os.fsdecode(listed).split("\0") if pair)
    folders = [root / "lib64"]
    for driver in (Path("/usr/local/Ascend/driver"), root.parent / "driver"):
        folders += [driver / "lib64/common", driver / "lib64/driver"]
    paths = [variables.get("LD_LIBRARY_PATH", ""), *map(str, filter(Path.is_dir, folders))]
    variables["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
    return variables | {"ASCEND_HOME_PATH": str(root)}


def is_installed(module: str) -> bool:
    with suppress(ModuleNotFoundError):
        return importlib.util.find_spec(module) is not None
    return False


class Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder
        self.program = str(self.folder / "wheel/tiletune/bin/tiletune")
        self.shape = list(map(str, REHEARSED_SHAPE if options.rehearse else SHAPE))
        self.findings: list[Finding] = []
        self.deadline = 0.0
        self.variables = toolkit_environment()
        # The user's own banks and answers must be neither read nor written.
        for name in ("TUNE_BANK_PATH", "TILETUNE_BUNDLE", "TILETUNE_SERVER"):
            self.variables.pop(name, None)
        (self.folder / "cache").mkdir()
        paths = [str(self.folder / "wheel"), self.variables.get("PYTHONPATH", "")]
        self.variables |= {
            "ASCEND_CACHE_PATH": str(self.folder / "cache"),
            "ASCEND_RT_VISIBLE_DEVICES": options.device,
            "PYTHONPATH": ":".join(filter(None, paths)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "TILETUNE_PYTHON": sys.executable,
        }
        if options.rehearse:
            self.variables["TRITON_INTERPRET"] = "1"

    def note(self, result: str, step: str, detail: str) -> None:
        """Adds a finding. The report is written each time, so a check that is killed leaves one."""
        self.findings.append(Finding(result, step, hide_private(detail, self.folder)[:1500]))
        print(line_of(self.findings[-1]))
        self.options.out.write_text(text_of(self.findings), encoding="utf-8")

    def attempt(self, step: str, action: Callable[[], str]) -> None:
        try:
            self.note("ok", step, action())
        except Exception as error:
            detail = str(error) if isinstance(error, StepError) else repr(error)
            # A chip that has no banks disproves nothing about them.
            self.note("absent" if "takes bank entries on" in detail else "failed", step, detail)

    def execute(self, words: list[str], **variables: str) -> tuple[str, str]:
        """Returns a command's output, and why it failed, if it did."""
        if time.monotonic() > self.deadline:
            return "", "it ran out of time"
        # Files, unlike pipes, keep nobody waiting for a process that is stuck in the driver.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            child = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=self.folder,
                env=self.variables | variables,
                start_new_session=True,
            )
            failure = ""
            try:
                if status := child.wait(max(self.deadline - time.monotonic(), 0)):
                    failure = f"exit status {status}"
            except subprocess.TimeoutExpired:
                failure = "it ran out of time"
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(STOP_SECONDS)
            out.seek(0)
            err.seek(0)
            # A path is hidden before it is cut, since half of one would not be recognised.
            said = hide_private(err.read().decode(errors="replace"), self.folder)[-1200:]
            return out.read().decode(errors="replace"), failure and f"{failure}: {said}"

    def tiletune(self, words: str, *more: str) -> str:
        output, failure = self.execute([self.program, *words.split(), *more])
        if failure:
            raise StepError(failure)
        return output

    def time_of(self, model: list[str], run_flags: str = "", **variables: str) -> float:
        run = [self.program, "run", *run_flags.split(), "--"] if run_flags else []
        output, failure = self.execute([*run, sys.executable, *model], **variables)
        found = re.search(r"^time_us (\S+)", output, re.MULTILINE)
        if failure or found is None:
            raise StepError(failure or "the model printed no time")
        return float(found[1])

    def describe_host(self) -> str:
        versions = [platform.machine(), f"Python {platform.python_version()}"]
        for package in ("torch", "torch_npu", "triton", "triton-ascend", "ascendnpu-ir"):
            with suppress(importlib.metadata.PackageNotFoundError):
                versions.append(f"{package} {importlib.metadata.version(package)}")
        return ", ".join([self.tiletune("--version").strip(), *versions])

    def try_kernels(self) -> None:
        words = [self.program, "--json", "--db=doctor.db", "doctor"]
        if not self.options.brief:
            words += ["--report=doctor.txt", f"--budget={1 if self.options.rehearse else 15}s"]
        output, failure = self.execute(words)
        first = len(self.findings)
        for line in output.splitlines():
            # The runtime may log to standard output too.
            with suppress(ValueError, KeyError, TypeError):
                found = json.loads(line)
                result = found["result"].removeprefix("STEP_RESULT_").lower()
                # A launch that goes wrong only now and then shows among a search's many.
                if re.search(r"; [1-9]\d* of \d+ candidates failed", found["detail"]):
                    result = "failed"
                if re.match("this toolkit does not give it|the budget of", found["detail"]):
                    result = "absent"
                # Without an NPU the doctor examines the CPU, which is not what was asked.
                if found["step"] == "devices" and result != "ok":
                    result = "failed"
                if not found["step"].startswith("cpu"):
                    self.note(result, re.sub(r"^npu\d+: ", "", found["step"]), found["detail"])
        for verdict in judge_keys(self.findings):
            self.note(verdict.result, verdict.step, verdict.detail)
        if failure and "of the steps failed" not in failure:
            self.note("failed", "doctor", failure)
        elif not any(finding.step == "devices" for finding in self.findings[first:]):
            self.note("failed", "devices", "no NPU was found")

    def problem(self, m: int = 0) -> str:
        sizes = f"--m {m or self.shape[0]} --n {self.shape[1]} --k {self.shape[2]}"
        return f"matmul {sizes} --dtype f16 --kernel MatMulV3"

    def write_poor_bank(self, bank: str, m: int = 0) -> Path:
        """A bank whose entry leaves all cores but one idle, so that its use shows in the time."""
        words = f"--json --db=bank.db lookup {self.problem(m)} --max-cores 1"
        launch = json.loads(self.tiletune(words, "--base-m=16", "--base-n=16"))["ascend"]
        file: Path = self.folder / bank / launch["bank_file"]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(launch["bank_entry"] + "\n")
        return file

    def require_effect(self, model: list[str], run_flags: str, **variables: str) -> str:
        plain = self.time_of(model, "--frozen")
        poor = self.time_of(model, f"--frozen {run_flags}", **variables)
        times = f"{plain:.1f} us with no entry, and {poor:.1f} us with a poor one"
        if poor < EFFECT * plain:
            raise StepError(f"the entry has no effect: {times}")
        return times

    def try_bank(self) -> None:
        model = [str(HERE / "aclnn_model.py"), *self.shape]

        def read_only() -> str:
            self.write_poor_bank("poor").chmod(0o444)
            return self.require_effect(model, "--bank poor")

        def users_own() -> str:
            self.write_poor_bank("own-cache/aoe_data")
            self.write_poor_bank("other", m=16)
            cache = str(self.folder / "own-cache")
            return self.require_effect(model, "--bank other", ASCEND_CACHE_PATH=cache)

        def tuned() -> str:
            few = " --base-m 64 --base-n 32" if self.options.rehearse else ""
            words = f"--json --db=bank.db tune {self.problem()} --budget 80s{few}"
            search = json.loads(self.tiletune(words))["search"]
            if search.get("entry_ignored"):
                raise StepError("the operator ignores its bank")
            if search["candidates_failed"]:
                raise StepError(f"{search['candidates_failed']} legal entries failed")
            plain, served = self.time_of(model), self.time_of(model, "--db bank.db")
            return f"{plain:.1f} us, and {served:.1f} us after {search['candidates_tried']} entries"

        self.attempt("read-only bank", read_only)
        self.attempt("user's bank", users_own)
        self.attempt("tuned bank", tuned)

    def try_triton(self) -> None:
        # The wheel is only unpacked, so pip has not installed what it needs.
        needed = ["h2", "google.protobuf", "torch", "triton"]
        needed += [] if self.options.rehearse else ["torch_npu"]
        if missing := [name for name in needed if not is_installed(name)]:
            self.note("absent", "Triton", f"this Python lacks {', '.join(missing)}")
            return
        # A copy keeps the checkout's path out of the kernel's name.
        script = shutil.copy(HERE / "torch_model.py", self.folder)
        model = [str(script), *self.shape, "cpu" if self.options.rehearse else "npu"]

        def tuned() -> str:
            budget = 2 if self.options.rehearse else 20
            self.time_of(model, f"--db model.db --frozen --tune --op custom --budget {budget}s")
            self.time_of(model, "--db model.db --frozen --require-tuned --summary summary.jsonl")
            summary = (self.folder / "summary.jsonl").read_text()
            if not any(json.loads(line)["served"] for line in summary.splitlines()):
                raise StepError(f"no key was served: {summary}")
            record = json.loads(self.tiletune("--json --db=model.db list").splitlines()[0])
            return f"{record['tiling']['knobs']} on {record['target']}, {record['time_us']:.1f} us"

        def reads_bank() -> str:
            self.write_poor_bank("poor-for-torch")
            return self.require_effect(model, "--bank poor-for-torch")

        self.attempt("Triton kernel", tuned)
        if self.options.rehearse:
            self.note("absent", "PyTorch's matmul", "a rehearsal runs it on the CPU")
        else:
            self.attempt("PyTorch's matmul", reads_bank)


def parse_options() -> argparse.Namespace:
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES") or "0"
    parser = argparse.ArgumentParser("npu-check.sh")
    add = parser.add_argument
    add("folder", type=Path, help=argparse.SUPPRESS)
    add("--out", type=Path, default=Path("npu-check.txt"), help="the report (%(default)s)")
    add("--device", default=visible.split(",")[0], help="an idle NPU's number (%(default)s)")
    add("--only", choices=LIMITS, action="append", help="run only this part; may be repeated")
    add("--brief", action="store_true", help="leave out the doctor's searches and timings")
    add("--limit", type=float, metavar="SECONDS", help="for each part, in place of its own")
    add("--rehearse", action="store_true", help="tiny problems, and Triton's interpreter")
    options = parser.parse_args()
    try:
        options.out.write_text("")
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    return options


def main() -> None:
    # The command that is running is in a session of its own, and is stopped on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    start = time.monotonic()
    check = Check(parse_options())
    check.deadline = start + 2 * STOP_SECONDS
    check.attempt(
        "rehearsal, not an NPU" if check.options.rehearse else "host", check.describe_host
    )
    parts = {"kernels": check.try_kernels, "bank": check.try_bank, "triton": check.try_triton}
    for name, part in parts.items():
        if name not in (check.options.only or parts):
            continue
        check.deadline = time.monotonic() + (check.options.limit or LIMITS[name])
        try:
            part()
        except Exception as error:
            check.note("failed", name, repr(error))
    failures = sum(finding.result == "failed" for finding in check.findings)
    check.note("ok", "end", f"{failures} steps failed, in {time.monotonic() - start:.0f} s")
    print("\n" + text_of(check.findings).partition("\nSteps")[0])
    print(f"The report is {check.options.out}.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
