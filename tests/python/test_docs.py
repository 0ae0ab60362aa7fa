"""Runs the README's and the tutorial's commands, and compares their output with what is shown.

`test_docs.py --update` writes the real output into both pages.
"""

import json
import re
import shlex
import sys
import unittest
from pathlib import Path

from support import SCRIPTS, DaemonTest

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)
# The scripts that run this test have built and installed everything.
SET_UP = re.compile(r"^(deploy/|export PATH|mkdir /tmp).*\n", re.M)
MARK = "--- next command ---\n"
# What depends on the host or on timing.
VOLATILE = [
    (r"\d+ cores?, .*", "TILING"),
    (r"^(target|kernel|time|gain|search|measured) .*", r"\1"),
    (r"^[\d.]+ s +(search|shortlist|playoff) .*", "TRIAL"),
    (r"[\d.]+ (us|ms|s)\b|\d+\.\d+x?", "FIGURE"),
    (r" +", " "),
]


def skeleton(line):
    for pattern, replacement in VOLATILE:
        line = re.sub(pattern, replacement, line)
    return line.strip()


def script_of(page):
    """One script for the page's blocks, in which each shown output stands between two marks."""
    script = "set -e\nexec 2>&1\ntrap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    for language, text in BLOCK.findall(page):
        if language == "sh":
            script += SET_UP.sub("", text)
        elif language == "python":
            named = re.match(r"# (\w+\.py)\n", text)
            script += f"echo {shlex.quote(text)} " + (f">{named[1]}\n" if named else "| python -\n")
        else:
            for command, shown in COMMAND.findall(text):
                if command.endswith("&"):
                    wait = "until grep -s listening log; do kill -0 $!; sleep 0.1; done"
                    run = f"{command[:-1]} >log 2>&1 & {wait}"
                else:
                    run = f"{command} || test $? = {3 if 'not tuned' in shown else 0}"
                script += f"echo {MARK}{run}\necho {MARK}"
    return script


def shortened(shown, real):
    """The real lines in the places of the shown ones. Where `...` stands, lines are left out."""
    if "..." not in shown:
        return real
    first, last = shown.index("..."), shown[::-1].index("...")
    return [*real[:first], "...", *real[len(real) - last :]]


class DocsTest(DaemonTest):
    update = False

    def check(self, name):
        path = ROOT / name
        page = path.read_text()
        self.environment["PATH"] = f"{SCRIPTS}:{ROOT}/build/bin:{self.environment['PATH']}"
        outputs = iter(self.run_program("bash", "-c", script_of(page)).stdout.split(MARK)[1::2])

        def checked(command):
            shown = command[2].splitlines()
            real = shortened(shown, next(outputs).splitlines())
            if not self.update:
                self.assertEqual([*map(skeleton, shown)], [*map(skeleton, real)], command[1])
            lines = [re.sub(r"UTC on .*", "UTC on myhost", line) for line in real]
            return "".join(f"{line}\n" for line in [f"$ {command[1]}", *lines])

        def block(match):
            return f"```console\n{COMMAND.sub(checked, match[2])}```"

        page = BLOCK.sub(lambda match: block(match) if match[1] == "console" else match[0], page)
        if self.update:
            path.write_text(page)

    def test_the_readme(self):
        model = self.folder / "path/to/model"
        model.mkdir(parents=True)
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1}
        config = {"model_type": "bert", "num_hidden_layers": 1, "vocab_size": 32, **sizes}
        (model / "config.json").write_text(json.dumps(config))
        self.check("README.md")

    def test_the_tutorial(self):
        self.check("docs/tutorial.md")


if __name__ == "__main__":
    DocsTest.update = "--update" in sys.argv
    unittest.main(argv=[word for word in sys.argv if word != "--update"])
