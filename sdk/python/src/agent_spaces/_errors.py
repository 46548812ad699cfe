"""The exceptions. An operation that fails raises none: its event says so."""

from typing import Any


class AgentSpacesError(Exception):
    """The base of all that this package raises about a server or a space."""


class ConfigurationError(AgentSpacesError):
    """The base URL or the API key is missing or malformed."""


class APIConnectionError(AgentSpacesError):
    """No whole answer came from an Agent Spaces server, even after retries."""


class WaitTimeoutError(AgentSpacesError, TimeoutError):
    """The `timeout` of `wait` or `follow` has passed. What it waited for goes on."""


class OperationError(AgentSpacesError):
    """The operation of `exec` or `run_code` could not be carried out."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run
        "The Run, or the AsyncRun."


class ApprovalRequiredError(OperationError):
    """The run waits for `run.approve()`, `run.deny()` or `run.cancel()`."""


class APIError(AgentSpacesError):
    """A refusal. `status` is None where it did not come as an HTTP response."""

    def __init__(
        self,
        message: str,
        *,
        code: str = "",
        details: dict[str, Any] | None = None,
        status: int | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.details = details or {}
        self.status = status
        self.request_id = request_id


class ValidationError(APIError):
    """The request is malformed. `details["field"]` may say where."""


class NotSupportedError(APIError):
    """The backend or the image cannot give what was asked."""


class UnauthorizedError(APIError):
    """The server does not know the key."""


class ForbiddenError(APIError):
    """The key may not do that."""


class PolicyDeniedError(APIError):
    """The policy refuses. `details` may hold `rule`, `reason` and `suggestion`."""


class NotFoundError(APIError):
    """`code` says what is missing, such as SPACE_NOT_FOUND or FILE_NOT_FOUND."""


class ConflictError(APIError):
    """The request does not fit the present state."""


class TooLargeError(APIError):
    """The request is over a limit, or the space's disk is full."""


class BuildFailedError(APIError):
    """A RUN failed. `details` has `line`, `exitCode` and the end of its `output`."""


class AtCapacityError(APIError):
    """The server stayed full for longer than the client's `retry_for`."""


class UnavailableError(APIError):
    """The server cannot do that now."""


_BY_CODE: dict[str, type[APIError]] = {
    "VALIDATION_ERROR": ValidationError,
    "NOT_SUPPORTED": NotSupportedError,
    "UNAUTHORIZED": UnauthorizedError,
    "FORBIDDEN": ForbiddenError,
    "POLICY_DENIED": PolicyDeniedError,
    "CONFLICT": ConflictError,
    "TOO_LARGE": TooLargeError,
    "BUILD_FAILED": BuildFailedError,
    "AT_CAPACITY": AtCapacityError,
    "RATE_LIMITED": AtCapacityError,
    "UNAVAILABLE": UnavailableError,
}


def api_error(
    body: dict[str, Any], status: int | None = None, request_id: str | None = None
) -> APIError:
    code = str(body["code"])
    kind = NotFoundError if code.endswith("NOT_FOUND") else _BY_CODE.get(code, APIError)
    return kind(
        body["message"],
        code=code,
        details=body.get("details"),
        status=status,
        request_id=request_id,
    )


def invalid(message: str) -> APIError:
    return api_error({"code": "VALIDATION_ERROR", "message": message})
