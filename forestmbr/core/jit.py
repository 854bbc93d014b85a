"""The decorators that compile kernels. Every numba option is set here.

``fastmath`` stays off: it makes tests for -inf false. Kernels do not check bounds, so data is
validated before it reaches one. A read-only array compiles apart from a writable one, so each
argument should always be one or the other.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event, serialize
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

wide = cast(Callable[[Any], int], np.int64)
"""Makes an integer 64-bit, so that a subkernel is not compiled again for 32 bits or a literal."""

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_PROJECT_IMPORT = re.compile(rb"^from (forestmbr\.[\w.]+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and release the GIL while running."""
    return _compile(function)


def inplace_kernel(function: Function) -> Function:
    """A kernel that allocates no arrays, so needs no reference counts: quicker to build and run."""
    return _compile(function, _nrt=False)


def subkernel(function: Function) -> Function:
    """A step that is inlined into kernels. It allocates no arrays and returns none."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    if not numba.config.DISABLE_JIT:
        # RuntimeError means that no folder is writable; each process then compiles for itself.
        with contextlib.suppress(RuntimeError):
            dispatcher.enable_caching()
            dispatcher._cache._cache_file = _CacheFiles(dispatcher.stats.cache_path, function)
            dispatcher._cache.load_overload = functools.partial(_load, dispatcher._cache)
    return cast(Function, dispatcher)


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """Load a cached kernel without readying numba's whole compiler.

    numba's own version does that first, which takes a quarter of a short run's time. Compiled code
    needs only the runtime, as long as no kernel calls ``hash``.
    """
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


class _CacheFiles:
    """One self-contained file for each signature of a kernel, in place of numba's index.

    That index is stamped with the kernel's own source only, so it misses a change in a callee.
    It is also written apart from the code, so racing or killed processes can mismatch the two.
    """

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder, self._name = Path(folder), f"{function.__module__}.{function.__qualname__}"
        self._stamp = _source_digest(function.__module__)

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        seal, code = content[:32], content[32:]
        return pickle.loads(code) if seal == self._seal(code) else None

    def save(self, key: Any, data: Any) -> None:
        code, draft = serialize.dumps(data), self._folder / f"{secrets.token_hex(8)}.tmp"
        with contextlib.suppress(OSError):  # a full disk costs only the next run's time
            try:
                draft.write_bytes(self._seal(code) + code)
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()

    def _path(self, key: Any) -> Path:
        signature, processor, _ = key
        variant = repr((signature, processor, numba.__version__, np.__version__, sys.version))
        return (
            self._folder / f"{self._name}.{hashlib.sha256(variant.encode()).hexdigest()[:24]}.nbc"
        )


@functools.cache
def _source_digest(module: str) -> bytes:
    """A digest of a module and of all that it imports from the project, however indirectly."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes()
    imported = (_source_digest(name.decode()) for name in _PROJECT_IMPORT.findall(source))
    return hashlib.sha256(source + b"".join(imported)).digest()


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs one line before the first kernel that is not in the cache."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("forestmbr."):
            self.announced = True
            logging.getLogger("forestmbr").info("compiling kernels; later runs will reuse them")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
