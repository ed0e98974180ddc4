"""How kernels are compiled, and the few primitives that they share."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.cpython.unsafe import numbers

from rf_sql.errors import log
from rf_sql.forest import arrays

# Numba checks every signed index for wrap-around. Hot loops index through this cast instead.
unsigned: Any = numba.uint64
signed: Any = numba.int64
trailing_zeros: Any = numbers.trailing_zeros
leading_zeros: Any = numbers.leading_zeros
_CONFIG: Any = numba.config


def _cache_folder() -> str | None:
    """Where machine code is kept between runs, or None if that place cannot be written.

    Numba's own choice is inside the package, where the files would outlive an uninstall. It also
    overlooks a change to a function in another file, so each version of the source has a folder.
    """
    package = Path(__file__).parents[1]
    sources = [package / "forest/arrays.py", *sorted(package.glob("kernels/**/*.py"))]
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    folder = Path(_CONFIG.CACHE_DIR or platformdirs.user_cache_dir(), "rf_sql", version)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


_CACHE_FOLDER = _cache_folder()


def _compiler[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    return cast(Any, cast(Any, numba.njit)(error_model="numpy", no_cfunc_wrapper=True, **options))


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """A function that Python calls. It releases the GIL, and its machine code is kept on disk."""
    users_folder, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, _CACHE_FOLDER or _CONFIG.CACHE_DIR
    try:  # Numba reads the setting now, and it is restored for the user's own functions
        return _compiler(nogil=True, cache=_CACHE_FOLDER is not None, **options)(function)
    finally:
        _CONFIG.CACHE_DIR = users_folder


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing, and so can do without Numba's reference counts."""
    return kernel(function, _nrt=False)


def spliced[Function: Callable[..., Any]](function: Function) -> Function:
    """A part that holds many others. Pasting it into its caller spares optimizing them again."""
    return _compiler(inline="always")(function)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel. It allocates nothing, and is inlined."""
    compiled: Any = _compiler(_nrt=False, forceinline=True, no_cpython_wrapper=True)(function)
    # Numba would compile it anew for every constant that it is given. Inlining folds them anyway.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda types, named: resolve(
        tuple(map(numba.types.unliteral, types)), named
    )
    return cast(Function, compiled)


# The encoding of a node's side, for use in kernels.
feature_of, missing_goes_right, side_of = (
    cast(Any, step(function))
    for function in (arrays.feature_of, arrays.missing_goes_right, arrays.side_of)
)


@step
def goes_right(side: int, cut: int, rank: int) -> bool:
    """Subtracting 1 wraps a missing value, whose rank is 0, round to the highest rank."""
    missing_right = missing_goes_right(side)
    return bool(np.uint32(rank - missing_right) > signed(cut) + 1 - missing_right)


class _CompileNotice(event.Listener):
    """Explains the pause when the disk cache has no machine code for a kernel yet."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("rf_sql."):
            self.given = True
            log.warning(
                "Compiling kernels for this machine. They are kept for later runs."
                if _CACHE_FOLDER
                else "Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder."
            )

    def on_end(self, ended: event.Event) -> None:
        """Nothing follows the notice."""


event.register("numba:compile", _CompileNotice())
