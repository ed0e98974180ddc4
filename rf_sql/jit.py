"""How kernels are compiled, and the few primitives that they share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.cpython.unsafe import numbers

from rf_sql.errors import log

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks every signed index for wrap-around. Hot loops index through this cast instead.
unsigned: Any = numba.uint64
trailing_zeros: Any = numbers.trailing_zeros
leading_zeros: Any = numbers.leading_zeros


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))


def step(function: Function) -> Function:
    """Compile a part of a kernel. It allocates nothing, so it skips Numba's reference counts."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", forceinline=True, **options))


class _CompileNotice(event.Listener):
    """Explains the pause when the disk cache has no machine code for a kernel yet."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("rf_sql."):
            self.given = True
            log.warning("Compiling kernels for this machine. It takes some seconds, once.")

    def on_end(self, ended: event.Event) -> None:
        """Nothing follows the notice."""


event.register("numba:compile", _CompileNotice())
