"""Compiles Triton kernels without launching them."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def _replaced(kind: type, name: str, value: object) -> Iterator[None]:
    own = vars(kind).get(name)
    setattr(kind, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(kind, name)
        else:
            setattr(kind, name, own)


def _launch_nothing(*args: Any, **kwargs: Any) -> None:
    pass


@contextlib.contextmanager
def only_compiling() -> Iterator[None]:
    """Makes every Triton launch compile its kernel and its launcher, and launch nothing."""
    from triton.compiler import CompiledKernel
    from triton.runtime import JITFunction, driver

    run = JITFunction.run

    def compile_only(*args: Any, **kwargs: Any) -> Any:
        kernel = run(*args, **{**kwargs, "warmup": True})
        # A launcher is C++ that Triton compiles at the first launch, which has a watchdog.
        if kernel is not None and (launcher := getattr(driver.active, "launcher_cls", None)):
            launcher(kernel.src, kernel.metadata)
        return kernel

    def keep(kernel: Any, launcher: Any) -> None:
        vars(kernel)["run"] = launcher

    # A wrapper such as `libentry` keeps a compiled kernel, and launches that directly.
    with (
        _replaced(JITFunction, "run", compile_only),
        _replaced(CompiledKernel, "__getitem__", lambda kernel, grid: _launch_nothing),
        _replaced(CompiledKernel, "run", property(lambda kernel: _launch_nothing, keep)),
    ):
        yield
