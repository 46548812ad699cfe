/// <reference lib="esnext.disposable" preserve="true" />

export type { Capabilities, Offer, ServeOptions } from './capabilities.js';
export { AgentSpaces } from './client.js';
export { defineTool, type Tool, type ToolContext } from './define-tool.js';
export type { ClientOptions } from './endpoint.js';
export {
  AgentSpacesError,
  AtCapacityError,
  BuildFailedError,
  ConflictError,
  ConnectionError,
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
} from './errors.js';
export type { FileContent, Files } from './files.js';
/** Every type of the HTTP API, under its name in the OpenAPI document. */
export type * as wire from './generated/wire.js';
export type {
  Capability,
  CellOutput,
  Display,
  Event,
  FileEntry,
  Message,
  Operation,
  Output,
  PendingApproval,
  SpaceOptions,
} from './generated/wire.js';
export type { BuildOptions, Images } from './images.js';
export type { Kernels } from './kernels.js';
export type { Listing, ListOptions } from './listing.js';
export { ApprovalRequiredError, type CodeResult, type ExecResult } from './outcome.js';
export type { OutputOptions, Process, Processes } from './process.js';
export {
  type AnthropicToolResult,
  anthropicTools,
  type OpenAIResponsesToolResult,
  openaiResponsesTools,
  openaiTools,
  runAnthropicTool,
  runOpenAIResponsesTool,
  runOpenAITool,
} from './providers.js';
export type { AnswerOptions, Run, RunOptions, Runs, RunUpdate } from './run.js';
export type { Secrets } from './secrets.js';
export type { Sessions } from './sessions.js';
export type { AuditOptions, CodeOptions, ExecOptions, Space, SpaceFilter, Spaces, ToolResult } from './space.js';
export type { Task, Tasks } from './task.js';
export type { CallOptions, WaitOptions } from './transport.js';
