"""Imports the users' files and modules, and gathers their kernels."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from tiletune.kernels import kernel
from tiletune.kernels.kernel import Kernel, Unsupported
from tiletune.kernels.tunable import Tunable

# The modules that have been loaded, or are being.
loaded: list[ModuleType] = []
is_loading = False


class StopLoading(BaseException):
    """Ends the loading of a script at the point where it starts to tune."""


def _import(source: str) -> None:
    if not source.endswith(".py") and "/" not in source:
        loaded.append(importlib.import_module(source))
        return
    file = Path(source).resolve()
    if not file.is_file():
        raise Unsupported(f"{source} is not a file")
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(file):
            loaded.append(module)
            return
    # The file may import its neighbours, as it could if it were run.
    sys.path.insert(0, str(file.parent))
    name = file.stem if file.stem not in sys.modules else f"{file.stem}_{len(loaded)}"
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.machinery.ModuleSpec(name, loader, origin=str(file))
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loaded.append(module)
    # Python's cache of bytecode would miss an edit that keeps the file's size and second.
    exec(loader.source_to_code(file.read_bytes(), str(file)), vars(module))


def load(sources: list[str]) -> dict[str, Kernel]:
    global is_loading
    is_loading = True
    for source in sources:
        try:
            _import(source)
        except StopLoading:
            continue
    is_loading = False

    names = {module.__name__ for module in loaded}
    kernels: dict[str, Kernel] = {}
    for found in kernel.declared:
        # Libraries are full of Triton kernels with the same few names.
        if not isinstance(found, Tunable) and found.home.get("__name__") not in names:
            continue
        if kernels.setdefault(found.name, found) is not found:
            raise Unsupported(f"two kernels are called {found.name}; rename one")
    if not kernels:
        raise Unsupported(f"{', '.join(sources)} declares no kernel when it is imported")
    return kernels
