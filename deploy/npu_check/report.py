"""The findings of the check, and what they say of each assumption that the docs call unproved."""

import getpass
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# An entry that was read changes a time by more than this, as in the control of a tuning job.
EFFECT = 1.5

# Each assumption, with the steps that put it to the test.
ASSUMPTIONS = {
    "The vendor's compiler takes the kernels": r"load ascend_",
    "The Matmul API works in a library that dlopen has loaded": r"^matmul ",
    "The softmax kernels are right": r"^softmax ",
    "No race between cores shows in a search": r"^tune matmul",
    "Launches can be timed, cold and warm": r"^(timer|timing|flush by)",
    "The driver gives its utilisation": r"^utilisation",
    "MatMulV3 reads our entries from TUNE_BANK_PATH": r"^MatMulV3 bank",
    "QuantBatchMatmulV3 reads our entries": r"^QuantBatchMatmulV3 bank",
    "MatMulV2 reads entries in the format that we infer": r"^MatMulV2 bank",
    "A bf16 output of W8A8 has one of our two keys": r"^keys of QuantBatchMatmulV3",
    "MatMulV2's NZ weights have one of our two keys": r"^keys of MatMulV2",
    "A bank can be tuned, and keeps the output right": r"^tuned bank",
    "`run` serves a read-only bank": r"^read-only bank",
    "`run` keeps the user's own bank": r"^user's bank",
    "`run` tunes and serves a Triton kernel": r"^Triton",
    "PyTorch's matmul reads the bank": r"^PyTorch",
}


@dataclass
class Finding:
    result: str  # "ok", "failed", or "absent" for what could not be tried.
    step: str
    detail: str


def hide_private(text: str, folder: Path) -> str:
    """Leaves of a path only its last part, and takes out addresses, the host and the user."""
    text = text.replace(str(folder), "")
    # A path may be joined to a compiler's flag, as in -I/home/me/include.
    text = re.sub(r"(?<![\w.])(-[A-Za-z]+)?~?(/[^\s/:'\"]+)+/(?=[^\s/])", r"\1.../", text)
    text = re.sub(r"(?<![\w.])(?<!driver )(?<!CANN )\d{1,3}(\.\d{1,3}){3}\b", "ADDRESS", text)
    names = {socket.gethostname(): "HOST", socket.gethostname().split(".")[0]: "HOST"}
    # A container's user may have no name.
    with suppress(KeyError, OSError, RuntimeError):
        names |= {getpass.getuser(): "USER", Path.home().name: "USER"}
    for name, stand_in in names.items():
        if name:
            text = re.sub(rf"(?i)(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", stand_in, text)
    return " ".join(text.split())


def judge_keys(findings: list[Finding]) -> list[Finding]:
    """Says, for each problem that the doctor timed under two keys, which one its operator reads."""
    times: dict[str, dict[str, float]] = {}
    for finding in findings:
        if found := re.fullmatch(r"([\d.]+) (us|ms|s) with (.*)", finding.detail):
            scale = {"us": 1, "ms": 1e3, "s": 1e6}[found[2]]
            times.setdefault(finding.step, {})[found[3]] = scale * float(found[1])
    keys = {"a poor entry": "the first key", "a poor entry, under its twin key": "the twin key"}
    verdicts = []
    for step, of in times.items():
        if {"no entry", *keys} <= of.keys():
            ratios = {key: of[label] / of["no entry"] for label, key in keys.items()}
            read = [key for key, ratio in ratios.items() if not 1 / EFFECT < ratio < EFFECT]
            # The problem may have gone to another operator, so no effect disproves nothing.
            detail = "it reads " + (" and ".join(read) or "neither key")
            verdicts.append(Finding("ok" if read else "absent", f"keys of {step}", detail))
    return verdicts


def verdict_on(pattern: str, findings: list[Finding]) -> str:
    results = {finding.result for finding in findings if re.search(pattern, finding.step)}
    return "FAILS" if "failed" in results else "holds" if "ok" in results else "open"


def line_of(finding: Finding) -> str:
    return f"{finding.result:7} {finding.step:40} {finding.detail}"


def text_of(findings: list[Finding]) -> str:
    verdicts = [f"{verdict_on(steps, findings):7} {what}" for what, steps in ASSUMPTIONS.items()]
    return "\n".join(["Assumptions", *verdicts, "", "Steps", *map(line_of, findings), ""])
