"""A first use of the installed wheel, on a host with nothing else: first_use.py FOLDER [OTHER].

It leaves t.db and t.jsonl in FOLDER. OTHER has those of another kind of processor.
"""

import json
import mmap
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import tiletune

PROBLEMS = ["matmul --m 4 --n 48 --k 64 --trans-b", "softmax --shape 3,100"]
KERNEL = """
import tiletune

@tiletune.tunable("matmul", knobs={"block": [2, 1, 4]})
def blocks(a, b, out, *, block):
    for row in range(0, len(a), block):
        out[row : row + block] = a[row : row + block] @ b
"""


def cli(words):
    program = Path(sys.executable).parent / "tiletune"
    return subprocess.run([program, *words.split()], stdout=subprocess.PIPE, check=True).stdout


def tune_restart_and_look_up():
    for problem in PROBLEMS:
        tuned = json.loads(cli(f"--db t.db tune {problem} --json"))
        found = json.loads(cli(f"--db t.db lookup {problem} --require-measured --json"))
        assert found["tiling"] == tuned["tiling"], (found, tuned)
    cli("--db t.db export --out t.jsonl")
    with tiletune.Client(db="t.db") as client:
        assert client.lookup(tiletune.Softmax((3, 100))).raw["tiling"] == found["tiling"]
    return found["target"]


def tune_and_call_a_python_kernel():
    Path("mine.py").write_text(KERNEL)
    cli("--db mine.db --load mine.py tune matmul --m 4 --n 8 --k 16 --kernel blocks")
    cli("--db mine.db export --out mine.jsonl")
    sys.path.insert(0, ".")
    from mine import blocks

    tiletune.serve_from(bundle="mine.jsonl")
    a, b, out = (np.ones(shape, np.float32) for shape in ((4, 16), (16, 8), (4, 8)))
    tuned = json.loads(Path("mine.jsonl").read_text())["tiling"]["knobs"]
    assert blocks.knobs_for(a, b, out) == tuned, tuned
    blocks(a, b, out)
    assert (out == 16).all()


def read_the_files_of(other):
    bundle = (other / "t.jsonl").read_bytes()
    target = json.loads(bundle.splitlines()[0])["target"]
    shutil.copy(other / "t.db", "copied.db")
    cli(f"--db imported.db import {other}/t.jsonl")
    for db in ("copied.db", "imported.db"):
        assert cli(f"--db {db} export") == bundle
        for problem in PROBLEMS:
            cli(f"--db {db} lookup {problem} --target {target} --require-measured")
    print(f"It serves the database and the bundle of {target}.")


assert not any(map(shutil.which, ("cc", "c++", "gcc")))
os.chdir(sys.argv[1])
target = tune_restart_and_look_up()
tune_and_call_a_python_kernel()
libc = os.confstr("CS_GNU_LIBC_VERSION")
assert libc == "glibc 2.28", libc
print(f"Tuned {target} on {libc}, Python {platform.python_version()}, pages of {mmap.PAGESIZE}.")
for folder in sys.argv[2:]:
    read_the_files_of(Path(folder))
