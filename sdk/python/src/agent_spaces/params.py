# Generated from sdk/openapi.json by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""What a request holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypedDict


class _Approval(TypedDict):
    decision: Literal["approved", "denied"]
    operation_id: str


class Approval(_Approval, total=False):
    reason: str


class _BuildOptions(TypedDict):
    name: str
    "Of the image, written as a snapshot's. It replaces the key's earlier build of that name."


class BuildOptions(_BuildOptions, total=False):
    args: dict[str, str]
    "Values for ARG."
    dockerfile: str
    "The text to build, in place of the file's."
    file: str
    "The Dockerfile's path in the context. By default Dockerfile."
    limits: Limits
    no_cache: bool
    "Run every step again."
    policy: str
    "That of each step's space. By default standard, which has no network."
    policy_overrides: PolicyOverrides
    target: str
    "The stage to build. By default the last."


class _CapabilityOffer(TypedDict):
    name: str
    tools: Sequence[Tool]


class CapabilityOffer(_CapabilityOffer, total=False):
    description: str


class _CodeOperation(TypedDict):
    code: str
    type: Literal["code"]


class CodeOperation(_CodeOperation, total=False):
    context: str
    "Cells of one context share their state. It is \"default\" by default."
    id: str
    "Echoed as the event's operationId. Unique in its message."
    language: str
    "python by default; javascript, typescript or bash; or the name or language of an installed Jupyter kernel."
    timeout: int
    "In milliseconds. Zero means the space's default."


class _CreateFileOperation(TypedDict):
    content: str
    path: str
    "Absolute, relative to the space's workdir, or under ~."
    type: Literal["createFile"]


class CreateFileOperation(_CreateFileOperation, total=False):
    encoding: Literal["utf-8", "base64"]
    id: str
    "Echoed as the event's operationId. Unique in its message."
    overwrite: bool
    user: str
    "agent, root or an account of the image. Any but the space's own needs a space with sudo."


class _DeleteFileOperation(TypedDict):
    path: str
    "Absolute, relative to the space's workdir, or under ~."
    type: Literal["deleteFile"]


class DeleteFileOperation(_DeleteFileOperation, total=False):
    id: str
    "Echoed as the event's operationId. Unique in its message."
    user: str
    "agent, root or an account of the image. Any but the space's own needs a space with sudo."


class _Edit(TypedDict):
    new_content: str
    old_content: str


class Edit(_Edit, total=False):
    replace_all: bool


class _EditFileOperation(TypedDict):
    edits: Sequence[Edit]
    path: str
    "Absolute, relative to the space's workdir, or under ~."
    type: Literal["editFile"]


class EditFileOperation(_EditFileOperation, total=False):
    id: str
    "Echoed as the event's operationId. Unique in its message."
    user: str
    "agent, root or an account of the image. Any but the space's own needs a space with sudo."


class Extension(TypedDict, total=True):
    duration: int
    "Seconds to add to expiresAt."


class _FileContent(TypedDict):
    content: str


class FileContent(_FileContent, total=False):
    encoding: Literal["utf-8", "base64"]


class FilesystemPolicy(TypedDict, total=False):
    allowed_paths: Sequence[str]
    "As in .gitignore. [\"*\"] allows all."
    blocked_paths: Sequence[str]
    "As in .gitignore."
    enabled: bool
    max_file_size: int
    "In bytes."
    read_only: bool
    "Mounts the workspace read-only, and so binds programs too."


class ForkOptions(TypedDict, total=False):
    description: str
    env: dict[str, str]
    metadata: dict[str, Any]
    name: str
    ttl_seconds: int
    "A fixed deadline, or zero for none. Without it the space expires 12 hours after its last use."


class KernelForkOptions(TypedDict, total=True):
    context: str
    "The new context, which must have no kernel."


class Limits(TypedDict, total=False):
    cpus: float
    disk_mb: int
    memory_mb: int
    processes: int


class _Message(TypedDict):
    operations: Sequence[Operation]


class Message(_Message, total=False):
    protocol_version: Literal["1.0"]
    stop_on_error: bool
    "End the run at the first operation that does not succeed."


class _MessageOperation(TypedDict):
    content: str
    type: Literal["message"]


class MessageOperation(_MessageOperation, total=False):
    id: str
    "Echoed as the event's operationId. Unique in its message."


class _Move(TypedDict):
    source: str
    target: str
    "The whole new path, and not a directory to move into."


class Move(_Move, total=False):
    overwrite: bool
    "Let a file replace a file, and a directory an empty one."


class NetworkPolicy(TypedDict, total=False):
    allowed_domains: Sequence[str]
    blocked_domains: Sequence[str]
    enabled: bool
    "True by default when allowedDomains is given."


class _OneShot(TypedDict):
    operations: Sequence[Operation]


class OneShot(_OneShot, total=False):
    id: str
    "Echoed as the run's inputId."
    protocol_version: Literal["1.0"]
    space: SpaceOptions
    stop_on_error: bool
    "End the run at the first operation that does not succeed."


class PauseOptions(TypedDict, total=False):
    keep_processes: bool
    "Freezes the processes instead of ending them. They keep their memory, and go on at the next use."


class PolicyOverrides(TypedDict, total=False):
    filesystem: FilesystemPolicy
    network: NetworkPolicy
    shell: ShellPolicy


class _PreviewOptions(TypedDict):
    port: int


class PreviewOptions(_PreviewOptions, total=False):
    ttl_seconds: int
    "How long the URL works; an hour by default."


class ProcessInput(TypedDict, total=False):
    close: bool
    "End the input after the data. On a terminal it types Ctrl-D."
    data: str
    encoding: Literal["utf-8", "base64"]


class _ProcessOptions(TypedDict):
    command: str


class ProcessOptions(_ProcessOptions, total=False):
    cols: int
    cwd: str
    env: dict[str, str]
    from_session: str
    "Start in a new shell, with the directory and the exported variables that this session had after its last command."
    pty: bool
    "Run it on a terminal."
    rows: int
    separate_stderr: bool
    "Keep stderr apart from the output, to be read with stream=stderr. Not with pty."
    user: str
    "agent, root or an account of the image. Any but the space's own needs a space with sudo."


class ProcessSignal(TypedDict, total=True):
    signal: str
    "A name such as SIGTERM or INT."


class _ReadFileOperation(TypedDict):
    path: str
    "Absolute, relative to the space's workdir, or under ~."
    type: Literal["readFile"]


class ReadFileOperation(_ReadFileOperation, total=False):
    encoding: Literal["utf-8", "base64"]
    id: str
    "Echoed as the event's operationId. Unique in its message."
    user: str
    "agent, root or an account of the image. Any but the space's own needs a space with sudo."


class Resumption(TypedDict, total=True):
    approval: Approval


class Search(TypedDict, total=False):
    all: bool
    "Include binary files, and directories such as .git and node_modules."
    glob: str
    "For a file's name, as *.py, or with a slash for its path from path, as src/**/*.{js,ts}."
    limit: int
    "How many matches to give at most. 200 by default."
    path: str
    "A directory or a file. The workdir by default."
    pattern: str
    "A regular expression, in RE2's syntax, for a line. Without it, the search finds files."


class _SecretOptions(TypedDict):
    hosts: Sequence[str]
    "Where the value may be sent, written as in allowedDomains."
    value: str
    "Up to 16 KiB that a header can hold. It is never returned."


class SecretOptions(_SecretOptions, total=False):
    header: str
    "A header to set on every request to the hosts, with {} for the value, such as Authorization: Bearer {}."


class _ShellOperation(TypedDict):
    type: Literal["shell"]


class ShellOperation(_ShellOperation, total=False):
    argv: Sequence[str]
    "In place of command: a program and its arguments, with no shell."
    command: str
    "A script for bash. Either this or argv is required."
    cwd: str
    env: dict[str, str]
    from_session: str
    "Start in a new shell, with the directory and the exported variables that this session had after its last command."
    id: str
    "Echoed as the event's operationId. Unique in its message."
    open_stdin: bool
    "In place of stdin: stream the input through the run's attach route."
    session: str
    "A name. Commands of one session run one at a time in a lasting shell, which keeps its directory, variables and functions."
    stdin: str
    stdin_base64: str
    "In place of stdin, for bytes."
    timeout: int
    "In milliseconds. Zero means the space's default."
    user: str
    "agent, root or an account of the image. Any but the space's own needs a space with sudo."


class ShellPolicy(TypedDict, total=False):
    allowed_commands: Sequence[str]
    "Patterns. [\"*\"] allows all."
    approval_required: Sequence[str]
    blocked_patterns: Sequence[str]
    enabled: bool
    max_timeout: int
    "In milliseconds."
    timeout: int
    "An operation's default, in milliseconds."


class SnapshotOptions(TypedDict, total=True):
    name: str
    "Up to 128 letters, digits and . _ - / :, beginning with a letter or a digit."


class SpaceOptions(TypedDict, total=False):
    capabilities: Sequence[str]
    "The names of those that code in the space may import and call."
    description: str
    env: dict[str, str]
    image: str
    "The name of an image, or of one of the key's snapshots."
    limits: Limits
    metadata: dict[str, Any]
    name: str
    policy: str
    "restrictive, standard (the default), permissive, or one that the server's configuration names."
    policy_overrides: PolicyOverrides
    secrets: dict[str, str]
    "Maps a variable to the name of a secret. The variable holds a placeholder for its value."
    sudo: bool
    "Make the whole root writable, let commands and file calls name a user, and provide the command sudo."
    ttl_seconds: int
    "A fixed deadline, or zero for none. Without it the space expires 12 hours after its last use."
    user: str
    "agent, root or an account of the image. By default that of the snapshot, if the image is one, and else agent. Any but agent implies sudo."
    volumes: Sequence[str | Volume]
    workdir: str
    "Where commands and kernels start, and what relative paths are relative to. By default that of the snapshot, if the image is one, and else /workspace."


class SpaceUpdate(TypedDict, total=False):
    description: str
    limits: Limits
    metadata: dict[str, Any]
    name: str
    policy_overrides: PolicyOverrides


class _TaskOptions(TypedDict):
    task: str
    "The job, in plain words."


class TaskOptions(_TaskOptions, total=False):
    capabilities: Sequence[str]
    "The names of those that the program may import and call."
    language: Literal["python", "typescript", "shell"]
    "python by default."
    max_attempts: int
    "The most programs to write. Zero means the server's default."
    secrets: dict[str, str]
    "Maps a variable to the name of a secret. In each program the variable holds a placeholder."
    swarm: bool
    "Have an Architect plan, and a Critic and Security review each program."
    test: str
    "Code in the task's language that runs after the program, in its namespace."


class TaskResumption(TypedDict, total=False):
    max_attempts: int
    "The most attempts from here on. By default those that are left or, if none is, as many again."


class _Tool(TypedDict):
    name: str


class Tool(_Tool, total=False):
    description: str
    input_schema: Any
    "A JSON Schema for the arguments. By default any object."
    output_schema: Any
    "A JSON Schema for the result."
    require_approval: bool


class ToolAnswer(TypedDict, total=False):
    error: str
    result: Any


class _ToolUse(TypedDict):
    name: str


class ToolUse(_ToolUse, total=False):
    arguments: Any
    "An object, or its JSON text."


class _Volume(TypedDict):
    name: str


class Volume(_Volume, total=False):
    path: str
    "Where it appears in the space; /mnt/NAME by default. A relative path starts from /workspace."
    read_only: bool
    "False cannot lift what the configuration or the policy imposes."


Operation = MessageOperation | CreateFileOperation | ReadFileOperation | EditFileOperation | DeleteFileOperation | ShellOperation | CodeOperation
