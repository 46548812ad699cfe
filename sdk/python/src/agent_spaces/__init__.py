"""The Python SDK for Agent Spaces, in which AI agents run code safely."""

from . import params, types
from ._async.client import AsyncAgentSpaces
from ._async.processes import AsyncProcess
from ._async.runs import AsyncRun, AsyncRunStream
from ._async.serving import AsyncServing
from ._async.space import AsyncSpace
from ._async.tasks import AsyncTask
from ._errors import (
    AgentSpacesError,
    APIConnectionError,
    APIError,
    ApprovalRequiredError,
    AtCapacityError,
    BuildFailedError,
    ConfigurationError,
    ConflictError,
    ForbiddenError,
    NotFoundError,
    NotSupportedError,
    OperationError,
    PolicyDeniedError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
    ValidationError,
    WaitTimeoutError,
)
from ._sync.client import AgentSpaces
from ._sync.processes import Process
from ._sync.runs import Run, RunStream
from ._sync.serving import Serving
from ._sync.space import Space
from ._sync.tasks import Task
from ._toolkit import ToolResult, anthropic_tools, openai_tools
from ._tools import DefinedTool, ToolContext, define_tool

__all__ = [
    "APIConnectionError",
    "APIError",
    "AgentSpaces",
    "AgentSpacesError",
    "ApprovalRequiredError",
    "AsyncAgentSpaces",
    "AsyncProcess",
    "AsyncRun",
    "AsyncRunStream",
    "AsyncServing",
    "AsyncSpace",
    "AsyncTask",
    "AtCapacityError",
    "BuildFailedError",
    "ConfigurationError",
    "ConflictError",
    "DefinedTool",
    "ForbiddenError",
    "NotFoundError",
    "NotSupportedError",
    "OperationError",
    "PolicyDeniedError",
    "Process",
    "Run",
    "RunStream",
    "Serving",
    "Space",
    "Task",
    "TooLargeError",
    "ToolContext",
    "ToolResult",
    "UnauthorizedError",
    "UnavailableError",
    "ValidationError",
    "WaitTimeoutError",
    "anthropic_tools",
    "define_tool",
    "openai_tools",
    "params",
    "types",
]
