# Generated from sdk/openapi.json by scripts/generate. Do not edit.
# fmt: off
# ruff: noqa
"""What a server answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal


@dataclass(kw_only=True)
class ApprovalRequiredEvent:
    details: dict[str, Any]
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    operation_type: str
    reason: str
    success: bool
    timestamp: datetime
    type: Literal["approvalRequired"]


@dataclass(kw_only=True)
class Attempt:
    code: str
    duration_ms: int
    exit_code: int | None
    "Null for a program that has not run."
    problem: str = ""
    "Why the attempt failed, in words."
    reflection: str = ""
    "The model's account of the failure."
    score: int | None = None
    "How far it came: 1 if it compiled, 2 if it reached its test, and 1 more for each assert that held."
    stderr: str
    stdout: str


@dataclass(kw_only=True)
class AuditEntry:
    action: str
    "An operation's type, or what a route or a program did."
    address: str = ""
    key_id: str = ""
    "The API key that answered an approval or changed the policy."
    kind: Literal["decision", "approval", "connection", "policy", "capability", "secret"]
    operation_id: str = ""
    outcome: Literal["allowed", "denied", "asked", "approved", "failed"]
    reason: str = ""
    repeats: int | None = None
    "How many like entries this one also stands for."
    rule: str = ""
    run_id: str = ""
    secret: str = ""
    "The name of the secret that was sent."
    target: str = ""
    "The command, the path or the host."
    timestamp: datetime
    user: str = ""
    "The user that the request named, if any."


@dataclass(kw_only=True)
class BuildLog:
    kind: Literal["step", "cached", "note", "stdout", "stderr"]
    "step when an instruction begins, or cached in its place. stdout and stderr are a RUN's output."
    line: int
    "That of the instruction in the Dockerfile, or zero."
    text: str
    "Ready to print, with its line ends."


@dataclass(kw_only=True)
class Capability:
    declarations: Declarations
    description: str = ""
    error: str = ""
    "Why it cannot be called now."
    name: str
    source: Literal["builtin", "mcp", "program"]
    tools: list[Tool]


@dataclass(kw_only=True)
class CellOutput:
    index: int | None = None
    "A result's place in the event's results."
    main: bool = False
    "The result is the value of the cell's last expression."
    text: str = ""
    "For stdout and stderr."
    type: Literal["stdout", "stderr", "result"]


@dataclass(kw_only=True)
class ClearedCache:
    steps: int


@dataclass(kw_only=True)
class CodeEvent:
    blocked_hosts: list[str] = field(default_factory=list)
    "The hosts that the space was kept from while the operation ran."
    duration_ms: int | None = None
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    exception: CellException | None = None
    kernel: str = ""
    "ipykernel, builtin, node, bun, bash or the name of a kernelspec."
    kernel_restarted: bool = False
    "The context's state was lost, during this cell or since the last."
    operation_id: str = ""
    out_of_memory: bool = False
    outputs: list[CellOutput] = field(default_factory=list)
    "The cell's prints and results in order, less what it cleared."
    results: list[dict[str, Any]] = field(default_factory=list)
    "What the cell displayed and its last value, each by MIME type."
    stderr: str = ""
    stderr_base64: str = ""
    stdout: str = ""
    stdout_base64: str = ""
    success: bool
    timed_out: bool = False
    timestamp: datetime
    truncated: bool = False
    type: Literal["code"]
    warm: bool = False
    "The program or the kernel was forked from an interpreter that had started."


@dataclass(kw_only=True)
class CreateFileEvent:
    bytes_written: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    path: str
    success: bool
    timestamp: datetime
    type: Literal["createFile"]


@dataclass(kw_only=True)
class Declarations:
    python: str
    typescript: str


@dataclass(kw_only=True)
class DeleteFileEvent:
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    path: str
    success: bool
    timestamp: datetime
    type: Literal["deleteFile"]


@dataclass(kw_only=True)
class DeletedFile:
    deleted: bool
    path: str


@dataclass(kw_only=True)
class DeletedImage:
    deleted: bool
    name: str


@dataclass(kw_only=True)
class DeletedSecret:
    deleted: bool
    name: str


@dataclass(kw_only=True)
class Desktop:
    cdp_url: str
    "The browser's DevTools WebSocket, as Playwright's connectOverCDP takes it."
    editor_url: str
    "VS Code, open on /workspace."
    expires_at: datetime
    vnc_url: str
    "A page that shows the display, with its browser."


@dataclass(kw_only=True)
class DestroyedSpace:
    destroyed_at: datetime
    id: str
    status: Literal["destroyed"]


@dataclass(kw_only=True)
class Directory:
    files: list[FileEntry]
    path: str


@dataclass(kw_only=True)
class Display:
    action: Literal["show", "update", "clear"]
    id: str = ""
    "Set for a result that the cell may update."
    main: bool = False
    "The result is the value of the cell's last expression."
    result: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True)
class EditFileEvent:
    details: dict[str, Any] = field(default_factory=dict)
    edits_applied: int | None = None
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    path: str
    success: bool
    timestamp: datetime
    type: Literal["editFile"]


@dataclass(kw_only=True)
class ErrorBody:
    code: str
    details: dict[str, Any] = field(default_factory=dict)
    message: str


@dataclass(kw_only=True)
class ErrorEvent:
    category: Literal["validation", "policy", "execution", "timeout", "system"]
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    message: str
    operation_id: str = ""
    success: bool
    timestamp: datetime
    type: Literal["error"]


@dataclass(kw_only=True)
class CellException:
    name: str
    "KernelDied if the kernel ended."
    traceback: str
    value: str


@dataclass(kw_only=True)
class Failure:
    error: ErrorBody
    meta: Meta


@dataclass(kw_only=True)
class File:
    content: str
    encoding: Literal["utf-8", "base64"]
    path: str
    size: int


@dataclass(kw_only=True)
class FileChange:
    is_directory: bool
    path: str
    type: Literal["create", "write", "remove", "rename", "chmod"]
    "rename is for the old path; a new one within the watch gets create."


@dataclass(kw_only=True)
class FileEntry:
    mode: int
    "The permission bits, such as 420 for 0644."
    modified_at: datetime
    name: str
    path: str
    size: int
    target: str = ""
    "Where the path points, if it is a symbolic link."
    type: Literal["file", "directory", "symlink", "other"]


@dataclass(kw_only=True)
class FileStat:
    group: str
    mode: int
    "The permission bits, such as 420 for 0644."
    modified_at: datetime
    name: str
    owner: str
    "A name, or a number where the space has no name."
    path: str
    size: int
    target: str = ""
    "Where the path points, if it is a symbolic link."
    type: Literal["file", "directory", "symlink", "other"]


@dataclass(kw_only=True)
class FilesystemPolicy:
    allowed_paths: list[str] | None = None
    "As in .gitignore. [\"*\"] allows all."
    blocked_paths: list[str] | None = None
    "As in .gitignore."
    enabled: bool | None = None
    max_file_size: int | None = None
    "In bytes."
    read_only: bool | None = None
    "Mounts the workspace read-only, and so binds programs too."


@dataclass(kw_only=True)
class Health:
    status: Literal["ok", "ready"]


@dataclass(kw_only=True)
class Image:
    created_at: datetime | None = None
    key_id: str = ""
    "The API key that a snapshot or a built image belongs to."
    kind: Literal["image", "snapshot"]
    name: str
    size: int
    "In bytes. A snapshot's counts only what was written on top of its image."


@dataclass(kw_only=True)
class Interruption:
    at: datetime
    files_lost: bool
    "The files went too, and the space was destroyed for that."
    reason: str
    "In a cluster's own words, where it gave any."


@dataclass(kw_only=True)
class Kernel:
    context: str
    kernel: str
    "ipykernel, builtin, node, bun, bash or the name of a kernelspec."
    language: str
    started_at: datetime
    status: Literal["idle", "busy"]


@dataclass(kw_only=True)
class Limits:
    cpus: float | None = None
    disk_mb: int | None = None
    memory_mb: int | None = None
    processes: int | None = None


@dataclass(kw_only=True)
class MadeDirectory:
    created: bool
    "False if it was there already."
    path: str


@dataclass(kw_only=True)
class Match:
    line: int | None = None
    "From 1."
    path: str
    text: str = ""
    "The line, or the part of a long one that is around the match."


@dataclass(kw_only=True)
class MessageEvent:
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    success: bool
    timestamp: datetime
    type: Literal["message"]


@dataclass(kw_only=True)
class Meta:
    has_more: bool = False
    "In a list: whether another page follows."
    request_id: str


@dataclass(kw_only=True)
class Move:
    overwrite: bool | None = None
    "Let a file replace a file, and a directory an empty one."
    source: str
    target: str
    "The whole new path, and not a directory to move into."


@dataclass(kw_only=True)
class NetworkPolicy:
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    enabled: bool | None = None
    "True by default when allowedDomains is given."


@dataclass(kw_only=True)
class Output:
    data: str
    data_base64: str = ""
    display: Display | None = None
    "In place of data, if a cell shows, updates or clears results."
    operation_id: str
    stream: Literal["stdout", "stderr"]


@dataclass(kw_only=True)
class PendingApproval:
    details: dict[str, Any]
    operation_id: str
    operation_type: str
    reason: str


@dataclass(kw_only=True)
class PolicyDeniedEvent:
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    operation_type: str
    reason: str
    rule: str
    "The policy's field that decided, such as shell.blockedPatterns."
    success: bool
    suggestion: str = ""
    timestamp: datetime
    type: Literal["policyDenied"]


@dataclass(kw_only=True)
class PolicyOverrides:
    filesystem: FilesystemPolicy | None = None
    network: NetworkPolicy | None = None
    shell: ShellPolicy | None = None


@dataclass(kw_only=True)
class Preview:
    expires_at: datetime
    port: int
    url: str
    "Whoever has it reaches the port, with no API key."


@dataclass(kw_only=True)
class Process:
    command: str
    "Its first 1,024 bytes."
    ended_at: datetime | None = None
    exit_code: int | None = None
    "128+n after signal n."
    id: str
    out_of_memory: bool = False
    output_bytes: int
    "How much it has printed: the offset of its next byte."
    pid: int
    "Its process id within the space, which is also that of its group."
    pty: bool
    separate_stderr: bool = False
    started_at: datetime
    status: Literal["running", "exited"]
    stderr_bytes: int | None = None
    "The same for stderr, with separateStderr."
    warm: bool = False
    "It was forked from an interpreter that had started."


@dataclass(kw_only=True)
class ProcessOutput:
    dropped: int
    "How many bytes before this piece were no longer kept."
    exit_code: int | None = None
    "Set by a read, not in a stream, when no more output will come."
    next: int
    "The offset, in bytes, to read from next."
    output: str
    output_base64: str = ""
    "The exact bytes, if they are not UTF-8."


@dataclass(kw_only=True)
class ReadFileEvent:
    content: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    encoding: Literal["utf-8", "base64"] | None = None
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    operation_id: str = ""
    path: str
    size: int | None = None
    success: bool
    timestamp: datetime
    type: Literal["readFile"]


@dataclass(kw_only=True)
class Remark:
    attempt: int
    "Counted from 1."
    blocks: bool = False
    "The reviewer objects to the program, or vetoes it."
    role: Literal["architect", "coder", "critic", "security", "space"]
    "space reports what happened when code ran."
    test: str = ""
    "The Critic's cases."
    text: str


@dataclass(kw_only=True)
class Run:
    completed_at: datetime | None = None
    events: list[Event]
    id: str
    input_id: str = ""
    pending_approval: PendingApproval | None = None
    protocol_version: str
    space_id: str
    started_at: datetime
    status: Literal["running", "completed", "awaiting_approval", "cancelled", "error"]


@dataclass(kw_only=True)
class SearchResult:
    matches: list[Match]
    skipped: list[str]
    "The first 20 paths that were not searched because they are vendored, too large or unreadable."
    truncated: bool
    "The search stopped at its limit of matches or of time."


@dataclass(kw_only=True)
class Secret:
    created_at: datetime
    header: str = ""
    hosts: list[str]
    name: str
    updated_at: datetime


@dataclass(kw_only=True)
class Session:
    name: str
    started_at: datetime
    status: Literal["idle", "busy"]
    user: str


@dataclass(kw_only=True)
class ShellEvent:
    blocked_hosts: list[str] = field(default_factory=list)
    "The hosts that the space was kept from while the operation ran."
    command: str
    disk_full: bool = False
    duration_ms: int | None = None
    error: str = ""
    "Why the operation could not be carried out. Its results are then left out."
    exit_code: int | None = None
    operation_id: str = ""
    out_of_memory: bool = False
    session_restarted: bool = False
    "The session's state was lost since its last command."
    stderr: str = ""
    stderr_base64: str = ""
    stdout: str = ""
    stdout_base64: str = ""
    success: bool
    timed_out: bool = False
    timestamp: datetime
    truncated: bool = False
    type: Literal["shell"]
    warm: bool = False
    "The program or the kernel was forked from an interpreter that had started."


@dataclass(kw_only=True)
class ShellPolicy:
    allowed_commands: list[str] | None = None
    "Patterns. [\"*\"] allows all."
    approval_required: list[str] | None = None
    blocked_patterns: list[str] | None = None
    enabled: bool | None = None
    max_timeout: int | None = None
    "In milliseconds."
    timeout: int | None = None
    "An operation's default, in milliseconds."


@dataclass(kw_only=True)
class Space:
    capabilities: list[str]
    created_at: datetime
    description: str = ""
    destroyed_at: datetime | None = None
    expires_at: datetime | None
    frozen: bool = False
    "The space is paused, and its processes were kept."
    id: str
    image: str
    interruption: Interruption | None = None
    limits: Limits
    max_timeout: int | None = None
    "The most that an operation may ask for now, in milliseconds."
    metadata: dict[str, Any]
    name: str
    policy: str
    policy_overrides: PolicyOverrides | None = None
    secret_headers: dict[str, str] = field(default_factory=dict)
    "Maps a variable in secrets to the name of the header that its secret sets, if it sets one."
    secret_hosts: dict[str, list[str] | None] = field(default_factory=dict)
    "Maps each variable in secrets to the hosts that get its value. Lists of spaces leave it out."
    secrets: dict[str, str] = field(default_factory=dict)
    "Maps a variable to the name of a secret."
    status: Literal["creating", "ready", "running", "paused", "destroyed"]
    sudo: bool
    user: str
    volumes: list[Volume] = field(default_factory=list)
    workdir: str


@dataclass(kw_only=True)
class SpaceUsage:
    cpu_seconds: float
    "Processor time since the space last started or woke."
    disk_bytes: int | None = None
    "What counts against the disk limit. Absent unless running."
    memory_bytes: int
    "Memory in use, without the file cache."
    ports: list[int]
    "The lowest 64 TCP ports at which a preview would reach a program."
    processes: int
    "Processes and threads, as the limit counts them."
    running: bool
    "False for a paused space, which is not measured unless it is frozen."


@dataclass(kw_only=True)
class StoppedKernel:
    context: str
    stopped: bool


@dataclass(kw_only=True)
class StoppedSession:
    name: str
    stopped: bool


@dataclass(kw_only=True)
class Task:
    attempts: list[Attempt]
    capabilities: list[str] = field(default_factory=list)
    code: str
    "The program that worked, or else the best that ran."
    created_at: datetime
    error: str = ""
    "Why the task failed."
    id: str
    language: Literal["python", "typescript", "shell"]
    max_attempts: int
    secrets: dict[str, str] = field(default_factory=dict)
    status: Literal["running", "verified", "ran", "failed", "interrupted", "cancelled"]
    stdout: str
    "What that program printed."
    swarm: bool
    task: str
    transcript: list[Remark] = field(default_factory=list)
    "What the members of a swarm said to each other."
    usage: Usage


@dataclass(kw_only=True)
class TaskEvent:
    attempt: int
    "Counted from 1."
    remark: Remark | None = None
    result: Attempt | None = None
    text: str = ""
    "The program, or the reflection."
    timestamp: datetime
    type: Literal["code", "result", "reflection", "remark"]


@dataclass(kw_only=True)
class Tool:
    description: str | None = None
    input_schema: Any | None = None
    "A JSON Schema for the arguments. By default any object."
    name: str
    output_schema: Any | None = None
    "A JSON Schema for the result."
    require_approval: bool | None = None


@dataclass(kw_only=True)
class ToolCall:
    arguments: Any
    id: str
    space_id: str
    tool: str


@dataclass(kw_only=True)
class ToolCallID:
    id: str


@dataclass(kw_only=True)
class ToolImage:
    data: str
    "In base64."
    mime_type: str


@dataclass(kw_only=True)
class ToolResult:
    failed: bool
    images: list[ToolImage] = field(default_factory=list)
    text: str


@dataclass(kw_only=True)
class Usage:
    cached_tokens: int
    calls: int
    input_tokens: int
    "Cached ones included."
    output_tokens: int


@dataclass(kw_only=True)
class Volume:
    name: str
    path: str | None = None
    "Where it appears in the space; /mnt/NAME by default. A relative path starts from /workspace."
    read_only: bool | None = None
    "False cannot lift what the configuration or the policy imposes."


@dataclass(kw_only=True)
class WrittenFile:
    path: str
    size: int
    "For an archive, the size of all its files."


@dataclass(kw_only=True)
class WrittenInput:
    bytes_written: int


Event = MessageEvent | CreateFileEvent | ReadFileEvent | EditFileEvent | DeleteFileEvent | ShellEvent | CodeEvent | PolicyDeniedEvent | ApprovalRequiredEvent | ErrorEvent
