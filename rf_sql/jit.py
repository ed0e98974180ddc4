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
signed: Any = numba.int64
trailing_zeros: Any = numbers.trailing_zeros
leading_zeros: Any = numbers.leading_zeros


def _compiler(**options: Any) -> Callable[[Function], Function]:
    return cast(Any, cast(Any, numba.njit)(error_model="numpy", no_cfunc_wrapper=True, **options))


# A function that Python calls. It releases the GIL, and its machine code is cached on disk.
kernel = _compiler(nogil=True, cache=True)
# One that allocates nothing, and so can do without Numba's reference counts.
lean_kernel = _compiler(nogil=True, cache=True, _nrt=False)
# A part that holds many others. Pasting it into its caller spares optimizing them all again.
spliced = _compiler(inline="always")


def step(function: Function) -> Function:
    """A part of a kernel. It allocates nothing, and is inlined."""
    compiled: Any = _compiler(_nrt=False, forceinline=True, no_cpython_wrapper=True)(function)
    # Numba would compile it anew for every constant that it is given. Inlining folds them anyway.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda types, named: resolve(
        tuple(map(numba.types.unliteral, types)), named
    )
    return cast(Function, compiled)


class _CompileNotice(event.Listener):
    """Explains the pause when the disk cache has no machine code for a kernel yet."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("rf_sql."):
            self.given = True
            log.warning("Compiling kernels for this machine. They are kept for later runs.")

    def on_end(self, ended: event.Event) -> None:
        """Nothing follows the notice."""


event.register("numba:compile", _CompileNotice())
