"""Ferrule from Python: turn it on in a running process, and use its additions to CUDA."""

from ._driver import CudaError
from ._extensions import UserEvent, avoided_tpcs, set_avoided_tpcs
from ._setup import FerruleError, enable, prefix

__all__ = [
    "CudaError",
    "FerruleError",
    "UserEvent",
    "avoided_tpcs",
    "enable",
    "prefix",
    "set_avoided_tpcs",
]
