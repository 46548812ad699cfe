import type * as wire from './generated/wire.js';

interface ErrorContext {
  status?: number | undefined;
  requestId?: string | undefined;
  details?: Record<string, unknown> | undefined;
  cause?: unknown;
}

/** The base of every error of this package. An aborted call throws its signal's reason instead. */
export class AgentSpacesError extends Error {
  /** The server's code, such as `SPACE_NOT_FOUND`, or one of this package's. */
  readonly code: string;
  /** The HTTP status, if an answer's status told of the failure. */
  readonly status: number | undefined;
  /** The id under which the server logged the request. */
  readonly requestId: string | undefined;
  readonly details: Record<string, unknown>;

  constructor(code: string, message: string, { status, requestId, details = {}, cause }: ErrorContext = {}) {
    super(message, cause === undefined ? {} : { cause });
    this.name = new.target.name;
    this.code = code;
    this.status = status;
    this.requestId = requestId;
    this.details = details;
  }
}

/** A bad value, which `details.field` names. */
export class ValidationError extends AgentSpacesError {}
/** The backend or the image cannot give what was asked. */
export class NotSupportedError extends AgentSpacesError {}
/** No key was found, or the server does not know it. */
export class UnauthorizedError extends AgentSpacesError {}
export class ForbiddenError extends AgentSpacesError {}
/** The space's policy, or whoever was asked for approval, said no. */
export class PolicyDeniedError extends AgentSpacesError {}
/** `code` says what is missing. */
export class NotFoundError extends AgentSpacesError {}
export class ConflictError extends AgentSpacesError {}
export class TooLargeError extends AgentSpacesError {}
/** A RUN failed. `details` has `line`, `exitCode` and the end of its `output`. */
export class BuildFailedError extends AgentSpacesError {}
/** The server was still full, or the key over a limit, when `retryFor` ran out. */
export class AtCapacityError extends AgentSpacesError {}
export class UnavailableError extends AgentSpacesError {}
/** The server could not be reached, or what answered is not one. */
export class ConnectionError extends AgentSpacesError {}
/** The `timeout` of `wait` or `follow` has passed. What it waited for goes on. */
export class WaitTimeoutError extends AgentSpacesError {}
/** The operation of `exec` or `runCode` could not be carried out. */
export class OperationError extends AgentSpacesError {}

const classes = new Map<string, typeof AgentSpacesError>([
  ['VALIDATION_ERROR', ValidationError],
  ['NOT_SUPPORTED', NotSupportedError],
  ['UNAUTHORIZED', UnauthorizedError],
  ['FORBIDDEN', ForbiddenError],
  ['POLICY_DENIED', PolicyDeniedError],
  ['CONFLICT', ConflictError],
  ['TOO_LARGE', TooLargeError],
  ['BUILD_FAILED', BuildFailedError],
  ['AT_CAPACITY', AtCapacityError],
  ['RATE_LIMITED', AtCapacityError],
  ['UNAVAILABLE', UnavailableError],
]);

export function fromWire({ code, message, details }: wire.Error, context: ErrorContext = {}): AgentSpacesError {
  const kind = code.endsWith('NOT_FOUND') ? NotFoundError : (classes.get(code) ?? AgentSpacesError);
  return new kind(code, message, { ...context, details });
}

export function invalid(message: string): ValidationError {
  return new ValidationError('VALIDATION_ERROR', message);
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message || thrown.name : String(thrown);
}
