"""What the synchronous client does in its own way. It is written by hand."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from ..types import PendingApproval

T = TypeVar("T")

Approver = Callable[[PendingApproval], bool]

sleep = time.sleep


def approves(approver: Approver, pending: PendingApproval) -> bool:
    return approver(pending) is True


def blocking(function: Callable[[Any], T], argument: Any) -> T:
    return function(argument)


def enterable(method: T) -> T:
    return method
