"""Makes a process take part in `tiletune run`, once it imports Triton or PyTorch.

Every Python process under the command imports this at its start, so it imports next to nothing.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_WATCHED = ("torch", "torch_npu", "triton", "triton.runtime.interpreter")


def _join(name: str) -> None:
    # A tuning worker that the program has started takes no part, and removes the variable.
    folder = os.environ.get("TILETUNE_RUN")
    if not folder:
        return
    try:  # noqa: SIM105
        os.symlink(sys.executable, f"{folder}/python")  # noqa: PTH211
    except OSError:
        pass
    try:
        if name.startswith("triton"):
            __import__("tiletune.triton.hooks", fromlist=["install"]).install(name)
        elif os.environ.get("TILETUNE_RUN_RECORD"):
            __import__("tiletune.torch.tap", fromlist=["install"]).install()
    except Exception as error:
        print(f"tiletune: {name} runs as it is, because of {error!r}", file=sys.stderr)


class _Watcher:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _WATCHED or name in self._finding:
            return None
        # Another hook of this kind may ask all finders again, this one too.
        self._finding.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.discard(name)
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_join(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == name:
                _join(name)

        spec.loader.exec_module = execute_and_join  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Watcher())
for _name in _WATCHED:
    if _name in sys.modules:
        _join(_name)
