"""The installed wheel as a guest in a process and an environment that others have filled."""

import importlib.metadata
import re
from pathlib import Path

from support import DaemonTest

import tiletune

PACKAGE = str(Path(tiletune.__file__).parent)
C_LIBRARY = re.compile(r"/(ld-linux[^/]*|lib(c|m|dl|rt|pthread)\.so[^/]*)$")


class WheelTest(DaemonTest):
    def test_its_libraries_share_no_symbol_with_others_of_the_process(self):
        self.environment |= {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(self.folder / "loader")}
        self.python("""
import ctypes, importlib.util
ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
for name in ("torch", "grpc", "google.protobuf.descriptor"):
    if importlib.util.find_spec(name):
        importlib.import_module(name)
import tiletune, tiletune.runtime
kernel = tiletune.runtime.Kernel(tiletune.Matmul(4, 64, 64), None, 1, 0)
assert kernel.answer.raw["target"] == tiletune.runtime.target()
with tiletune.Client(db="t.db") as client:
    client.tune(tiletune.Softmax((2, 9)))
""")
        log = "".join(file.read_text() for file in self.folder.glob("loader.*"))
        bindings = re.findall(r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `(\w+)", log)
        ours = [binding for binding in bindings if binding[0].startswith(PACKAGE)]
        self.assertGreater(len(ours), 1000)
        # A program has its own copy of the C library's variables, such as stderr.
        shared = {
            binding
            for binding in ours
            if not binding[1].startswith(PACKAGE)
            and not C_LIBRARY.search(binding[1])
            and binding[2].startswith(("_Z", "tt_", "__cxa", "_Unwind"))
        }
        self.assertEqual(shared, set())
        lent = {b for b in bindings if b[1].startswith(PACKAGE) and not b[0].startswith(PACKAGE)}
        self.assertEqual({binding for binding in lent if binding[2].startswith("_Z")}, set())

    def test_no_requirement_can_replace_a_package_of_the_vendors_images(self):
        wanted = {
            line.partition(";")[0].strip() for line in importlib.metadata.requires("tiletune")
        }
        self.assertEqual(
            wanted, {"h2>=4.1", "numpy>=1.23", "protobuf>=3.20", "torch", "transformers"}
        )
