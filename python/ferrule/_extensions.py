"""The functions of ferrule.h, for the streams of PyTorch, CuPy and cuda.core."""

import ctypes
import weakref
from collections.abc import Iterable
from typing import Protocol

from ._driver import (
    NOT_READY,
    CudaError,
    attempt,
    call,
    current_context,
    get_handle,
    in_context,
)

_WORD_BITS = 32
# More than any GPU needs.
_Mask = ctypes.c_uint32 * 8
_MAX_TPCS = len(_Mask()) * _WORD_BITS


class ProtocolStream(Protocol):
    """cuda.core's streams, and any other that speaks its protocol."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


Stream = ProtocolStream | TorchStream | CupyStream | int


def _handle(stream: Stream) -> ctypes.c_void_p:
    if hasattr(stream, "__cuda_stream__"):
        return ctypes.c_void_p(stream.__cuda_stream__()[1])
    number = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(number, int):
        raise TypeError(f"{stream!r} is not a stream of PyTorch, CuPy or cuda.core, nor a handle")
    return ctypes.c_void_p(number)


class UserEvent:
    """Something that streams wait for first, and any thread signals later.

    Closing it signals it. So does leaving its `with` block, or dropping the last reference.
    """

    def __init__(self) -> None:
        with in_context(current_context()):
            self._event = get_handle("ferruleUserEventCreate")
        self._destroy = weakref.finalize(self, attempt, "ferruleUserEventDestroy", self._event)

    def wait(self, stream: Stream) -> None:
        """Holds the later work of `stream` until the event is signalled. Returns at once."""
        call("ferruleStreamWaitUserEvent", _handle(stream), self._event)

    def signal(self) -> None:
        """Releases every stream that waits."""
        call("ferruleUserEventSignal", self._event)

    def reset(self) -> None:
        """Makes later waits wait again. Those that were released stay released."""
        call("ferruleUserEventReset", self._event)

    def query(self) -> bool:
        """Whether the event is signalled."""
        code = attempt("ferruleUserEventQuery", self._event)
        if code and code != NOT_READY:
            raise CudaError("ferruleUserEventQuery", code)
        return not code

    def close(self) -> None:
        self._destroy()

    def __enter__(self) -> "UserEvent":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def set_avoided_tpcs(stream: Stream, tpcs: Iterable[int]) -> None:
    """Keeps the later kernels of `stream` off these TPCs. TPC `n` holds SMs `2n` and `2n + 1`."""
    mask = _Mask()
    for tpc in tpcs:
        if not 0 <= tpc < _MAX_TPCS:
            raise ValueError(f"no GPU has a TPC {tpc}")
        mask[tpc // _WORD_BITS] |= 1 << tpc % _WORD_BITS
    call("ferruleStreamSetAvoidedTpcs", _handle(stream), mask, ctypes.c_size_t(len(mask)))


def avoided_tpcs(stream: Stream) -> set[int]:
    """The TPCs that the kernels of `stream` stay off."""
    mask = _Mask()
    call("ferruleStreamGetAvoidedTpcs", _handle(stream), mask, ctypes.c_size_t(len(mask)))
    return {tpc for tpc in range(_MAX_TPCS) if mask[tpc // _WORD_BITS] >> tpc % _WORD_BITS & 1}
