"""Calls to the driver that this process has loaded."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

from ._setup import FerruleError, is_ferrule, loaded_driver

SUCCESS = 0
NOT_READY = 600


class CudaError(FerruleError):
    """A call of the driver has failed. `code` is its `CUresult`."""

    def __init__(self, function: str, code: int) -> None:
        super().__init__(function, code)
        self.function, self.code = function, code

    def __str__(self) -> str:
        name = ctypes.c_char_p(b"an unknown error")
        attempt("cuGetErrorName", self.code, ctypes.byref(name))
        return f"{self.function} gave {(name.value or b'').decode()}"


@functools.cache
def _library() -> ctypes.CDLL:
    driver = loaded_driver()
    if driver is None or not is_ferrule(driver):
        raise FerruleError(
            "this process does not run on Ferrule: "
            "start it with `ferrule run`, or call ferrule.enable() first"
        )
    return driver


def attempt(function: str, *arguments: object) -> int:
    """Returns the call's `CUresult`."""
    return int(getattr(_library(), function)(*arguments))


def call(function: str, *arguments: object) -> None:
    if code := attempt(function, *arguments):
        raise CudaError(function, code)


def get_handle(function: str, *arguments: object) -> ctypes.c_void_p:
    """Makes a call whose first parameter is its result."""
    handle = ctypes.c_void_p()
    call(function, ctypes.byref(handle), *arguments)
    return handle


def get_int(function: str, *arguments: object) -> int:
    """As `get_handle`."""
    value = ctypes.c_int()
    call(function, ctypes.byref(value), *arguments)
    return value.value


@contextlib.contextmanager
def in_context(context: ctypes.c_void_p) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        get_handle("cuCtxPopCurrent_v2")


def current_context() -> ctypes.c_void_p:
    """The thread's context, or else device 0's, which CUDA's runtime would start too."""
    call("cuInit", 0)
    return get_handle("cuCtxGetCurrent") or get_handle("cuDevicePrimaryCtxRetain", 0)


def synchronize_all() -> list[CudaError]:
    """Waits for this thread's context and each active primary one, and starts none."""
    devices, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if attempt("cuDeviceGetCount", ctypes.byref(devices)) != SUCCESS:
        return []
    codes = [attempt("cuCtxSynchronize")] if get_handle("cuCtxGetCurrent") else []
    for device in range(devices.value):
        call("cuDevicePrimaryCtxGetState", device, ctypes.byref(flags), ctypes.byref(is_active))
        if is_active:
            context = ctypes.c_void_p()
            codes.append(attempt("cuDevicePrimaryCtxRetain", ctypes.byref(context), device))
            if codes[-1] == SUCCESS:
                codes.append(attempt("cuCtxSynchronize_v2", context))
                call("cuDevicePrimaryCtxRelease_v2", device)
    return [CudaError("cuCtxSynchronize", code) for code in codes if code != SUCCESS]
