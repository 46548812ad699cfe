"""The capabilities granted to this space, a module each: from capabilities import NAME."""

from ._runtime import CapabilityError

__all__ = ["CapabilityError"]
