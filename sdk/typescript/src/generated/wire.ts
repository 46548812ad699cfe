// Generated from sdk/openapi.json by `make generate`. Do not edit.

export interface components {
    schemas: {
        Approval: {
            /** @enum {string} */
            decision: "approved" | "denied";
            operationId: string;
            reason?: string;
        };
        ApprovalRequiredEvent: {
            details: {
                [key: string]: unknown;
            };
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            operationType: string;
            reason: string;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "approvalRequired";
        };
        Attempt: {
            code: string;
            /** Format: int64 */
            durationMs: number;
            /**
             * Format: int64
             * @description Null for a program that has not run.
             */
            exitCode: number | null;
            /** @description Why the attempt failed, in words. */
            problem?: string;
            /** @description The model's account of the failure. */
            reflection?: string;
            /**
             * Format: int64
             * @description How far it came: 1 if it compiled, 2 if it reached its test, and 1 more for each assert that held.
             */
            score?: number;
            stderr: string;
            stdout: string;
        };
        AuditEntry: {
            /** @description An operation's type, or what a route or a program did. */
            action: string;
            address?: string;
            /** @description The API key that answered an approval or changed the policy. */
            keyId?: string;
            /** @enum {string} */
            kind: "decision" | "approval" | "connection" | "policy" | "capability" | "secret";
            operationId?: string;
            /** @enum {string} */
            outcome: "allowed" | "denied" | "asked" | "approved" | "failed";
            reason?: string;
            /**
             * Format: int64
             * @description How many like entries this one also stands for.
             */
            repeats?: number;
            rule?: string;
            runId?: string;
            /** @description The name of the secret that was sent. */
            secret?: string;
            /** @description The command, the path or the host. */
            target?: string;
            /** Format: date-time */
            timestamp: string;
            /** @description The user that the request named, if any. */
            user?: string;
        };
        BuildLog: {
            /**
             * @description step when an instruction begins, or cached in its place. stdout and stderr are a RUN's output.
             * @enum {string}
             */
            kind: "step" | "cached" | "note" | "stdout" | "stderr";
            /**
             * Format: int64
             * @description That of the instruction in the Dockerfile, or zero.
             */
            line: number;
            /** @description Ready to print, with its line ends. */
            text: string;
        };
        BuildOptions: {
            /** @description Values for ARG. */
            args?: {
                [key: string]: string;
            };
            /** @description The text to build, in place of the file's. */
            dockerfile?: string;
            /** @description The Dockerfile's path in the context. By default Dockerfile. */
            file?: string;
            limits?: components["schemas"]["Limits"];
            /** @description Of the image, written as a snapshot's. It replaces the key's earlier build of that name. */
            name: string;
            /** @description Run every step again. */
            noCache?: boolean;
            /** @description That of each step's space. By default standard, which has no network. */
            policy?: string;
            policyOverrides?: components["schemas"]["PolicyOverrides"];
            /** @description The stage to build. By default the last. */
            target?: string;
        };
        Capability: {
            declarations: components["schemas"]["Declarations"];
            description?: string;
            /** @description Why it cannot be called now. */
            error?: string;
            name: string;
            /** @enum {string} */
            source: "builtin" | "mcp" | "program";
            tools: components["schemas"]["Tool"][];
        };
        CapabilityOffer: {
            description?: string;
            name: string;
            tools: components["schemas"]["Tool"][];
        };
        CellOutput: {
            /**
             * Format: int64
             * @description A result's place in the event's results.
             */
            index?: number;
            /** @description The result is the value of the cell's last expression. */
            main?: boolean;
            /** @description For stdout and stderr. */
            text?: string;
            /** @enum {string} */
            type: "stdout" | "stderr" | "result";
        };
        ClearedCache: {
            /** Format: int64 */
            steps: number;
        };
        CodeEvent: {
            /** @description The hosts that the space was kept from while the operation ran. */
            blockedHosts?: string[];
            /** Format: int64 */
            durationMs?: number;
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            exception?: components["schemas"]["Exception"];
            /** @description ipykernel, builtin, node, bun, bash or the name of a kernelspec. */
            kernel?: string;
            /** @description The context's state was lost, during this cell or since the last. */
            kernelRestarted?: boolean;
            operationId?: string;
            outOfMemory?: boolean;
            /** @description The cell's prints and results in order, less what it cleared. */
            outputs?: components["schemas"]["CellOutput"][];
            /** @description What the cell displayed and its last value, each by MIME type. */
            results?: {
                [key: string]: unknown;
            }[];
            stderr?: string;
            stderrBase64?: string;
            stdout?: string;
            stdoutBase64?: string;
            success: boolean;
            timedOut?: boolean;
            /** Format: date-time */
            timestamp: string;
            truncated?: boolean;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "code";
            /** @description The program or the kernel was forked from an interpreter that had started. */
            warm?: boolean;
        };
        CodeOperation: {
            code: string;
            /** @description Cells of one context share their state. It is "default" by default. */
            context?: string;
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            /** @description python by default; javascript, typescript or bash; or the name or language of an installed Jupyter kernel. */
            language?: string;
            /**
             * Format: int64
             * @description In milliseconds. Zero means the space's default.
             */
            timeout?: number;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "code";
        };
        CreateFileEvent: {
            /** Format: int64 */
            bytesWritten?: number;
            details?: {
                [key: string]: unknown;
            };
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            path: string;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "createFile";
        };
        CreateFileOperation: {
            content: string;
            /** @enum {string} */
            encoding?: "utf-8" | "base64";
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            overwrite?: boolean;
            /** @description Absolute, relative to the space's workdir, or under ~. */
            path: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "createFile";
            /** @description agent, root or an account of the image. Any but the space's own needs a space with sudo. */
            user?: string;
        };
        Declarations: {
            python: string;
            typescript: string;
        };
        DeleteFileEvent: {
            details?: {
                [key: string]: unknown;
            };
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            path: string;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "deleteFile";
        };
        DeleteFileOperation: {
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            /** @description Absolute, relative to the space's workdir, or under ~. */
            path: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "deleteFile";
            /** @description agent, root or an account of the image. Any but the space's own needs a space with sudo. */
            user?: string;
        };
        DeletedFile: {
            deleted: boolean;
            path: string;
        };
        DeletedImage: {
            deleted: boolean;
            name: string;
        };
        DeletedSecret: {
            deleted: boolean;
            name: string;
        };
        Desktop: {
            /** @description The browser's DevTools WebSocket, as Playwright's connectOverCDP takes it. */
            cdpUrl: string;
            /** @description VS Code, open on /workspace. */
            editorUrl: string;
            /** Format: date-time */
            expiresAt: string;
            /** @description A page that shows the display, with its browser. */
            vncUrl: string;
        };
        DestroyedSpace: {
            /** Format: date-time */
            destroyedAt: string;
            id: string;
            /** @enum {string} */
            status: "destroyed";
        };
        Directory: {
            files: components["schemas"]["FileEntry"][];
            path: string;
        };
        Display: {
            /** @enum {string} */
            action: "show" | "update" | "clear";
            /** @description Set for a result that the cell may update. */
            id?: string;
            /** @description The result is the value of the cell's last expression. */
            main?: boolean;
            result?: {
                [key: string]: unknown;
            };
        };
        Edit: {
            newContent: string;
            oldContent: string;
            replaceAll?: boolean;
        };
        EditFileEvent: {
            details?: {
                [key: string]: unknown;
            };
            /** Format: int64 */
            editsApplied?: number;
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            path: string;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "editFile";
        };
        EditFileOperation: {
            edits: components["schemas"]["Edit"][];
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            /** @description Absolute, relative to the space's workdir, or under ~. */
            path: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "editFile";
            /** @description agent, root or an account of the image. Any but the space's own needs a space with sudo. */
            user?: string;
        };
        Error: {
            code: string;
            details?: {
                [key: string]: unknown;
            };
            message: string;
        };
        ErrorEvent: {
            /** @enum {string} */
            category: "validation" | "policy" | "execution" | "timeout" | "system";
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            message: string;
            operationId?: string;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "error";
        };
        Event: components["schemas"]["MessageEvent"] | components["schemas"]["CreateFileEvent"] | components["schemas"]["ReadFileEvent"] | components["schemas"]["EditFileEvent"] | components["schemas"]["DeleteFileEvent"] | components["schemas"]["ShellEvent"] | components["schemas"]["CodeEvent"] | components["schemas"]["PolicyDeniedEvent"] | components["schemas"]["ApprovalRequiredEvent"] | components["schemas"]["ErrorEvent"];
        Exception: {
            /** @description KernelDied if the kernel ended. */
            name: string;
            traceback: string;
            value: string;
        };
        Extension: {
            /**
             * Format: int64
             * @description Seconds to add to expiresAt.
             */
            duration: number;
        };
        Failure: {
            error: components["schemas"]["Error"];
            meta: components["schemas"]["Meta"];
        };
        File: {
            content: string;
            /** @enum {string} */
            encoding: "utf-8" | "base64";
            path: string;
            /** Format: int64 */
            size: number;
        };
        FileChange: {
            isDirectory: boolean;
            path: string;
            /**
             * @description rename is for the old path; a new one within the watch gets create.
             * @enum {string}
             */
            type: "create" | "write" | "remove" | "rename" | "chmod";
        };
        FileContent: {
            content: string;
            /** @enum {string} */
            encoding?: "utf-8" | "base64";
        };
        FileEntry: {
            /**
             * Format: int64
             * @description The permission bits, such as 420 for 0644.
             */
            mode: number;
            /** Format: date-time */
            modifiedAt: string;
            name: string;
            path: string;
            /** Format: int64 */
            size: number;
            /** @description Where the path points, if it is a symbolic link. */
            target?: string;
            /** @enum {string} */
            type: "file" | "directory" | "symlink" | "other";
        };
        FileStat: {
            group: string;
            /**
             * Format: int64
             * @description The permission bits, such as 420 for 0644.
             */
            mode: number;
            /** Format: date-time */
            modifiedAt: string;
            name: string;
            /** @description A name, or a number where the space has no name. */
            owner: string;
            path: string;
            /** Format: int64 */
            size: number;
            /** @description Where the path points, if it is a symbolic link. */
            target?: string;
            /** @enum {string} */
            type: "file" | "directory" | "symlink" | "other";
        };
        FilesystemPolicy: {
            /** @description As in .gitignore. ["*"] allows all. */
            allowedPaths?: string[];
            /** @description As in .gitignore. */
            blockedPaths?: string[];
            enabled?: boolean;
            /**
             * Format: int64
             * @description In bytes.
             */
            maxFileSize?: number;
            /** @description Mounts the workspace read-only, and so binds programs too. */
            readOnly?: boolean;
        };
        ForkOptions: {
            description?: string;
            env?: {
                [key: string]: string;
            };
            metadata?: {
                [key: string]: unknown;
            };
            name?: string;
            /**
             * Format: int64
             * @description A fixed deadline, or zero for none. Without it the space expires 12 hours after its last use.
             */
            ttlSeconds?: number;
        };
        Health: {
            /** @enum {string} */
            status: "ok" | "ready";
        };
        Image: {
            /** Format: date-time */
            createdAt?: string;
            /** @description The API key that a snapshot or a built image belongs to. */
            keyId?: string;
            /** @enum {string} */
            kind: "image" | "snapshot";
            name: string;
            /**
             * Format: int64
             * @description In bytes. A snapshot's counts only what was written on top of its image.
             */
            size: number;
        };
        Interruption: {
            /** Format: date-time */
            at: string;
            /** @description The files went too, and the space was destroyed for that. */
            filesLost: boolean;
            /** @description In a cluster's own words, where it gave any. */
            reason: string;
        };
        Kernel: {
            context: string;
            /** @description ipykernel, builtin, node, bun, bash or the name of a kernelspec. */
            kernel: string;
            language: string;
            /** Format: date-time */
            startedAt: string;
            /** @enum {string} */
            status: "idle" | "busy";
        };
        KernelForkOptions: {
            /** @description The new context, which must have no kernel. */
            context: string;
        };
        Limits: {
            /** Format: double */
            cpus?: number;
            /** Format: int64 */
            diskMb?: number;
            /** Format: int64 */
            memoryMb?: number;
            /** Format: int64 */
            processes?: number;
        };
        MadeDirectory: {
            /** @description False if it was there already. */
            created: boolean;
            path: string;
        };
        Match: {
            /**
             * Format: int64
             * @description From 1.
             */
            line?: number;
            path: string;
            /** @description The line, or the part of a long one that is around the match. */
            text?: string;
        };
        Message: {
            operations: components["schemas"]["Operation"][];
            /** @enum {string} */
            protocolVersion?: "1.0";
            /** @description End the run at the first operation that does not succeed. */
            stopOnError?: boolean;
        };
        MessageEvent: {
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "message";
        };
        MessageOperation: {
            content: string;
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "message";
        };
        Meta: {
            /** @description In a list: whether another page follows. */
            hasMore?: boolean;
            requestId: string;
        };
        Move: {
            /** @description Let a file replace a file, and a directory an empty one. */
            overwrite?: boolean;
            source: string;
            /** @description The whole new path, and not a directory to move into. */
            target: string;
        };
        NetworkPolicy: {
            allowedDomains?: string[];
            blockedDomains?: string[];
            /** @description True by default when allowedDomains is given. */
            enabled?: boolean;
        };
        OneShot: {
            /** @description Echoed as the run's inputId. */
            id?: string;
            operations: components["schemas"]["Operation"][];
            /** @enum {string} */
            protocolVersion?: "1.0";
            space?: components["schemas"]["SpaceOptions"];
            /** @description End the run at the first operation that does not succeed. */
            stopOnError?: boolean;
        };
        Operation: components["schemas"]["MessageOperation"] | components["schemas"]["CreateFileOperation"] | components["schemas"]["ReadFileOperation"] | components["schemas"]["EditFileOperation"] | components["schemas"]["DeleteFileOperation"] | components["schemas"]["ShellOperation"] | components["schemas"]["CodeOperation"];
        Output: {
            data: string;
            dataBase64?: string;
            /** @description In place of data, if a cell shows, updates or clears results. */
            display?: components["schemas"]["Display"];
            operationId: string;
            /** @enum {string} */
            stream: "stdout" | "stderr";
        };
        PauseOptions: {
            /** @description Freezes the processes instead of ending them. They keep their memory, and go on at the next use. */
            keepProcesses?: boolean;
        };
        PendingApproval: {
            details: {
                [key: string]: unknown;
            };
            operationId: string;
            operationType: string;
            reason: string;
        };
        PolicyDeniedEvent: {
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            operationType: string;
            reason: string;
            /** @description The policy's field that decided, such as shell.blockedPatterns. */
            rule: string;
            success: boolean;
            suggestion?: string;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "policyDenied";
        };
        PolicyOverrides: {
            filesystem?: components["schemas"]["FilesystemPolicy"];
            network?: components["schemas"]["NetworkPolicy"];
            shell?: components["schemas"]["ShellPolicy"];
        };
        Preview: {
            /** Format: date-time */
            expiresAt: string;
            /** Format: int64 */
            port: number;
            /** @description Whoever has it reaches the port, with no API key. */
            url: string;
        };
        PreviewOptions: {
            /** Format: int64 */
            port: number;
            /**
             * Format: int64
             * @description How long the URL works; an hour by default.
             */
            ttlSeconds?: number;
        };
        Process: {
            /** @description Its first 1,024 bytes. */
            command: string;
            /** Format: date-time */
            endedAt?: string;
            /**
             * Format: int64
             * @description 128+n after signal n.
             */
            exitCode?: number;
            id: string;
            outOfMemory?: boolean;
            /**
             * Format: int64
             * @description How much it has printed: the offset of its next byte.
             */
            outputBytes: number;
            /**
             * Format: int64
             * @description Its process id within the space, which is also that of its group.
             */
            pid: number;
            pty: boolean;
            separateStderr?: boolean;
            /** Format: date-time */
            startedAt: string;
            /** @enum {string} */
            status: "running" | "exited";
            /**
             * Format: int64
             * @description The same for stderr, with separateStderr.
             */
            stderrBytes?: number;
            /** @description It was forked from an interpreter that had started. */
            warm?: boolean;
        };
        ProcessInput: {
            /** @description End the input after the data. On a terminal it types Ctrl-D. */
            close?: boolean;
            data?: string;
            /** @enum {string} */
            encoding?: "utf-8" | "base64";
        };
        ProcessOptions: {
            /** Format: int64 */
            cols?: number;
            command: string;
            cwd?: string;
            env?: {
                [key: string]: string;
            };
            /** @description Start in a new shell, with the directory and the exported variables that this session had after its last command. */
            fromSession?: string;
            /** @description Run it on a terminal. */
            pty?: boolean;
            /** Format: int64 */
            rows?: number;
            /** @description Keep stderr apart from the output, to be read with stream=stderr. Not with pty. */
            separateStderr?: boolean;
            /** @description agent, root or an account of the image. Any but the space's own needs a space with sudo. */
            user?: string;
        };
        ProcessOutput: {
            /**
             * Format: int64
             * @description How many bytes before this piece were no longer kept.
             */
            dropped: number;
            /**
             * Format: int64
             * @description Set by a read, not in a stream, when no more output will come.
             */
            exitCode?: number;
            /**
             * Format: int64
             * @description The offset, in bytes, to read from next.
             */
            next: number;
            output: string;
            /** @description The exact bytes, if they are not UTF-8. */
            outputBase64?: string;
        };
        ProcessSignal: {
            /** @description A name such as SIGTERM or INT. */
            signal: string;
        };
        ReadFileEvent: {
            content?: string;
            details?: {
                [key: string]: unknown;
            };
            /** @enum {string} */
            encoding?: "utf-8" | "base64";
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            operationId?: string;
            path: string;
            /** Format: int64 */
            size?: number;
            success: boolean;
            /** Format: date-time */
            timestamp: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "readFile";
        };
        ReadFileOperation: {
            /** @enum {string} */
            encoding?: "utf-8" | "base64";
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            /** @description Absolute, relative to the space's workdir, or under ~. */
            path: string;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "readFile";
            /** @description agent, root or an account of the image. Any but the space's own needs a space with sudo. */
            user?: string;
        };
        Remark: {
            /**
             * Format: int64
             * @description Counted from 1.
             */
            attempt: number;
            /** @description The reviewer objects to the program, or vetoes it. */
            blocks?: boolean;
            /**
             * @description space reports what happened when code ran.
             * @enum {string}
             */
            role: "architect" | "coder" | "critic" | "security" | "space";
            /** @description The Critic's cases. */
            test?: string;
            text: string;
        };
        Resumption: {
            approval: components["schemas"]["Approval"];
        };
        Run: {
            /** Format: date-time */
            completedAt?: string;
            events: components["schemas"]["Event"][];
            id: string;
            inputId?: string;
            pendingApproval?: components["schemas"]["PendingApproval"];
            protocolVersion: string;
            spaceId: string;
            /** Format: date-time */
            startedAt: string;
            /** @enum {string} */
            status: "running" | "completed" | "awaiting_approval" | "cancelled" | "error";
        };
        Search: {
            /** @description Include binary files, and directories such as .git and node_modules. */
            all?: boolean;
            /** @description For a file's name, as *.py, or with a slash for its path from path, as src/**\/*.{js,ts}. */
            glob?: string;
            /**
             * Format: int64
             * @description How many matches to give at most. 200 by default.
             */
            limit?: number;
            /** @description A directory or a file. The workdir by default. */
            path?: string;
            /** @description A regular expression, in RE2's syntax, for a line. Without it, the search finds files. */
            pattern?: string;
        };
        SearchResult: {
            matches: components["schemas"]["Match"][];
            /** @description The first 20 paths that were not searched because they are vendored, too large or unreadable. */
            skipped: string[];
            /** @description The search stopped at its limit of matches or of time. */
            truncated: boolean;
        };
        Secret: {
            /** Format: date-time */
            createdAt: string;
            header?: string;
            hosts: string[];
            name: string;
            /** Format: date-time */
            updatedAt: string;
        };
        SecretOptions: {
            /** @description A header to set on every request to the hosts, with {} for the value, such as Authorization: Bearer {}. */
            header?: string;
            /** @description Where the value may be sent, written as in allowedDomains. */
            hosts: string[];
            /** @description Up to 16 KiB that a header can hold. It is never returned. */
            value: string;
        };
        Session: {
            name: string;
            /** Format: date-time */
            startedAt: string;
            /** @enum {string} */
            status: "idle" | "busy";
            user: string;
        };
        ShellEvent: {
            /** @description The hosts that the space was kept from while the operation ran. */
            blockedHosts?: string[];
            command: string;
            diskFull?: boolean;
            /** Format: int64 */
            durationMs?: number;
            /** @description Why the operation could not be carried out. Its results are then left out. */
            error?: string;
            /** Format: int64 */
            exitCode?: number;
            operationId?: string;
            outOfMemory?: boolean;
            /** @description The session's state was lost since its last command. */
            sessionRestarted?: boolean;
            stderr?: string;
            stderrBase64?: string;
            stdout?: string;
            stdoutBase64?: string;
            success: boolean;
            timedOut?: boolean;
            /** Format: date-time */
            timestamp: string;
            truncated?: boolean;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "shell";
            /** @description The program or the kernel was forked from an interpreter that had started. */
            warm?: boolean;
        };
        ShellOperation: {
            /** @description In place of command: a program and its arguments, with no shell. */
            argv?: string[];
            /** @description A script for bash. Either this or argv is required. */
            command?: string;
            cwd?: string;
            env?: {
                [key: string]: string;
            };
            /** @description Start in a new shell, with the directory and the exported variables that this session had after its last command. */
            fromSession?: string;
            /** @description Echoed as the event's operationId. Unique in its message. */
            id?: string;
            /** @description In place of stdin: stream the input through the run's attach route. */
            openStdin?: boolean;
            /** @description A name. Commands of one session run one at a time in a lasting shell, which keeps its directory, variables and functions. */
            session?: string;
            stdin?: string;
            /** @description In place of stdin, for bytes. */
            stdinBase64?: string;
            /**
             * Format: int64
             * @description In milliseconds. Zero means the space's default.
             */
            timeout?: number;
            /**
             * @description discriminator enum property added by openapi-typescript
             * @enum {string}
             */
            type: "shell";
            /** @description agent, root or an account of the image. Any but the space's own needs a space with sudo. */
            user?: string;
        };
        ShellPolicy: {
            /** @description Patterns. ["*"] allows all. */
            allowedCommands?: string[];
            approvalRequired?: string[];
            blockedPatterns?: string[];
            enabled?: boolean;
            /**
             * Format: int64
             * @description In milliseconds.
             */
            maxTimeout?: number;
            /**
             * Format: int64
             * @description An operation's default, in milliseconds.
             */
            timeout?: number;
        };
        SnapshotOptions: {
            /** @description Up to 128 letters, digits and . _ - / :, beginning with a letter or a digit. */
            name: string;
        };
        Space: {
            capabilities: string[];
            /** Format: date-time */
            createdAt: string;
            description?: string;
            /** Format: date-time */
            destroyedAt?: string;
            /** Format: date-time */
            expiresAt: string | null;
            /** @description The space is paused, and its processes were kept. */
            frozen?: boolean;
            id: string;
            image: string;
            interruption?: components["schemas"]["Interruption"];
            limits: components["schemas"]["Limits"];
            /**
             * Format: int64
             * @description The most that an operation may ask for now, in milliseconds.
             */
            maxTimeout?: number;
            metadata: {
                [key: string]: unknown;
            };
            name: string;
            policy: string;
            policyOverrides?: components["schemas"]["PolicyOverrides"];
            /** @description Maps a variable in secrets to the name of the header that its secret sets, if it sets one. */
            secretHeaders?: {
                [key: string]: string;
            };
            /** @description Maps each variable in secrets to the hosts that get its value. Lists of spaces leave it out. */
            secretHosts?: {
                [key: string]: string[] | null;
            };
            /** @description Maps a variable to the name of a secret. */
            secrets?: {
                [key: string]: string;
            };
            /** @enum {string} */
            status: "creating" | "ready" | "running" | "paused" | "destroyed";
            sudo: boolean;
            user: string;
            volumes?: components["schemas"]["Volume"][];
            workdir: string;
        };
        SpaceOptions: {
            /** @description The names of those that code in the space may import and call. */
            capabilities?: string[];
            description?: string;
            env?: {
                [key: string]: string;
            };
            /** @description The name of an image, or of one of the key's snapshots. */
            image?: string;
            limits?: components["schemas"]["Limits"];
            metadata?: {
                [key: string]: unknown;
            };
            name?: string;
            /** @description restrictive, standard (the default), permissive, or one that the server's configuration names. */
            policy?: string;
            policyOverrides?: components["schemas"]["PolicyOverrides"];
            /** @description Maps a variable to the name of a secret. The variable holds a placeholder for its value. */
            secrets?: {
                [key: string]: string;
            };
            /** @description Make the whole root writable, let commands and file calls name a user, and provide the command sudo. */
            sudo?: boolean;
            /**
             * Format: int64
             * @description A fixed deadline, or zero for none. Without it the space expires 12 hours after its last use.
             */
            ttlSeconds?: number;
            /** @description agent, root or an account of the image. By default that of the snapshot, if the image is one, and else agent. Any but agent implies sudo. */
            user?: string;
            volumes?: (string | components["schemas"]["Volume"])[];
            /** @description Where commands and kernels start, and what relative paths are relative to. By default that of the snapshot, if the image is one, and else /workspace. */
            workdir?: string;
        };
        SpaceUpdate: {
            description?: string;
            limits?: components["schemas"]["Limits"];
            metadata?: {
                [key: string]: unknown;
            };
            name?: string;
            policyOverrides?: components["schemas"]["PolicyOverrides"];
        };
        SpaceUsage: {
            /**
             * Format: double
             * @description Processor time since the space last started or woke.
             */
            cpuSeconds: number;
            /**
             * Format: int64
             * @description What counts against the disk limit. Absent unless running.
             */
            diskBytes?: number;
            /**
             * Format: int64
             * @description Memory in use, without the file cache.
             */
            memoryBytes: number;
            /** @description The lowest 64 TCP ports at which a preview would reach a program. */
            ports: number[];
            /**
             * Format: int64
             * @description Processes and threads, as the limit counts them.
             */
            processes: number;
            /** @description False for a paused space, which is not measured unless it is frozen. */
            running: boolean;
        };
        StoppedKernel: {
            context: string;
            stopped: boolean;
        };
        StoppedSession: {
            name: string;
            stopped: boolean;
        };
        Task: {
            attempts: components["schemas"]["Attempt"][];
            capabilities?: string[];
            /** @description The program that worked, or else the best that ran. */
            code: string;
            /** Format: date-time */
            createdAt: string;
            /** @description Why the task failed. */
            error?: string;
            id: string;
            /** @enum {string} */
            language: "python" | "typescript" | "shell";
            /** Format: int64 */
            maxAttempts: number;
            secrets?: {
                [key: string]: string;
            };
            /** @enum {string} */
            status: "running" | "verified" | "ran" | "failed" | "interrupted" | "cancelled";
            /** @description What that program printed. */
            stdout: string;
            swarm: boolean;
            task: string;
            /** @description What the members of a swarm said to each other. */
            transcript?: components["schemas"]["Remark"][];
            usage: components["schemas"]["Usage"];
        };
        TaskEvent: {
            /**
             * Format: int64
             * @description Counted from 1.
             */
            attempt: number;
            remark?: components["schemas"]["Remark"];
            result?: components["schemas"]["Attempt"];
            /** @description The program, or the reflection. */
            text?: string;
            /** Format: date-time */
            timestamp: string;
            /** @enum {string} */
            type: "code" | "result" | "reflection" | "remark";
        };
        TaskOptions: {
            /** @description The names of those that the program may import and call. */
            capabilities?: string[];
            /**
             * @description python by default.
             * @enum {string}
             */
            language?: "python" | "typescript" | "shell";
            /**
             * Format: int64
             * @description The most programs to write. Zero means the server's default.
             */
            maxAttempts?: number;
            /** @description Maps a variable to the name of a secret. In each program the variable holds a placeholder. */
            secrets?: {
                [key: string]: string;
            };
            /** @description Have an Architect plan, and a Critic and Security review each program. */
            swarm?: boolean;
            /** @description The job, in plain words. */
            task: string;
            /** @description Code in the task's language that runs after the program, in its namespace. */
            test?: string;
        };
        TaskResumption: {
            /**
             * Format: int64
             * @description The most attempts from here on. By default those that are left or, if none is, as many again.
             */
            maxAttempts?: number;
        };
        Tool: {
            description?: string;
            /** @description A JSON Schema for the arguments. By default any object. */
            inputSchema?: unknown;
            name: string;
            /** @description A JSON Schema for the result. */
            outputSchema?: unknown;
            requireApproval?: boolean;
        };
        ToolAnswer: {
            error?: string;
            result?: unknown;
        };
        ToolCall: {
            arguments: unknown;
            id: string;
            spaceId: string;
            tool: string;
        };
        ToolCallID: {
            id: string;
        };
        ToolImage: {
            /** @description In base64. */
            data: string;
            mimeType: string;
        };
        ToolResult: {
            failed: boolean;
            images?: components["schemas"]["ToolImage"][];
            text: string;
        };
        ToolUse: {
            /** @description An object, or its JSON text. */
            arguments?: unknown;
            name: string;
        };
        Usage: {
            /** Format: int64 */
            cachedTokens: number;
            /** Format: int64 */
            calls: number;
            /**
             * Format: int64
             * @description Cached ones included.
             */
            inputTokens: number;
            /** Format: int64 */
            outputTokens: number;
        };
        Volume: {
            name: string;
            /** @description Where it appears in the space; /mnt/NAME by default. A relative path starts from /workspace. */
            path?: string;
            /** @description False cannot lift what the configuration or the policy imposes. */
            readOnly?: boolean;
        };
        WrittenFile: {
            path: string;
            /**
             * Format: int64
             * @description For an archive, the size of all its files.
             */
            size: number;
        };
        WrittenInput: {
            /** Format: int64 */
            bytesWritten: number;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}

export type Approval = components["schemas"]["Approval"];
export type ApprovalRequiredEvent = components["schemas"]["ApprovalRequiredEvent"];
export type Attempt = components["schemas"]["Attempt"];
export type AuditEntry = components["schemas"]["AuditEntry"];
export type BuildLog = components["schemas"]["BuildLog"];
export type BuildOptions = components["schemas"]["BuildOptions"];
export type Capability = components["schemas"]["Capability"];
export type CapabilityOffer = components["schemas"]["CapabilityOffer"];
export type CellOutput = components["schemas"]["CellOutput"];
export type ClearedCache = components["schemas"]["ClearedCache"];
export type CodeEvent = components["schemas"]["CodeEvent"];
export type CodeOperation = components["schemas"]["CodeOperation"];
export type CreateFileEvent = components["schemas"]["CreateFileEvent"];
export type CreateFileOperation = components["schemas"]["CreateFileOperation"];
export type Declarations = components["schemas"]["Declarations"];
export type DeleteFileEvent = components["schemas"]["DeleteFileEvent"];
export type DeleteFileOperation = components["schemas"]["DeleteFileOperation"];
export type DeletedFile = components["schemas"]["DeletedFile"];
export type DeletedImage = components["schemas"]["DeletedImage"];
export type DeletedSecret = components["schemas"]["DeletedSecret"];
export type Desktop = components["schemas"]["Desktop"];
export type DestroyedSpace = components["schemas"]["DestroyedSpace"];
export type Directory = components["schemas"]["Directory"];
export type Display = components["schemas"]["Display"];
export type Edit = components["schemas"]["Edit"];
export type EditFileEvent = components["schemas"]["EditFileEvent"];
export type EditFileOperation = components["schemas"]["EditFileOperation"];
export type Error = components["schemas"]["Error"];
export type ErrorEvent = components["schemas"]["ErrorEvent"];
export type Event = components["schemas"]["Event"];
export type Exception = components["schemas"]["Exception"];
export type Extension = components["schemas"]["Extension"];
export type Failure = components["schemas"]["Failure"];
export type File = components["schemas"]["File"];
export type FileChange = components["schemas"]["FileChange"];
export type FileContent = components["schemas"]["FileContent"];
export type FileEntry = components["schemas"]["FileEntry"];
export type FileStat = components["schemas"]["FileStat"];
export type FilesystemPolicy = components["schemas"]["FilesystemPolicy"];
export type ForkOptions = components["schemas"]["ForkOptions"];
export type Health = components["schemas"]["Health"];
export type Image = components["schemas"]["Image"];
export type Interruption = components["schemas"]["Interruption"];
export type Kernel = components["schemas"]["Kernel"];
export type KernelForkOptions = components["schemas"]["KernelForkOptions"];
export type Limits = components["schemas"]["Limits"];
export type MadeDirectory = components["schemas"]["MadeDirectory"];
export type Match = components["schemas"]["Match"];
export type Message = components["schemas"]["Message"];
export type MessageEvent = components["schemas"]["MessageEvent"];
export type MessageOperation = components["schemas"]["MessageOperation"];
export type Meta = components["schemas"]["Meta"];
export type Move = components["schemas"]["Move"];
export type NetworkPolicy = components["schemas"]["NetworkPolicy"];
export type OneShot = components["schemas"]["OneShot"];
export type Operation = components["schemas"]["Operation"];
export type Output = components["schemas"]["Output"];
export type PauseOptions = components["schemas"]["PauseOptions"];
export type PendingApproval = components["schemas"]["PendingApproval"];
export type PolicyDeniedEvent = components["schemas"]["PolicyDeniedEvent"];
export type PolicyOverrides = components["schemas"]["PolicyOverrides"];
export type Preview = components["schemas"]["Preview"];
export type PreviewOptions = components["schemas"]["PreviewOptions"];
export type Process = components["schemas"]["Process"];
export type ProcessInput = components["schemas"]["ProcessInput"];
export type ProcessOptions = components["schemas"]["ProcessOptions"];
export type ProcessOutput = components["schemas"]["ProcessOutput"];
export type ProcessSignal = components["schemas"]["ProcessSignal"];
export type ReadFileEvent = components["schemas"]["ReadFileEvent"];
export type ReadFileOperation = components["schemas"]["ReadFileOperation"];
export type Remark = components["schemas"]["Remark"];
export type Resumption = components["schemas"]["Resumption"];
export type Run = components["schemas"]["Run"];
export type Search = components["schemas"]["Search"];
export type SearchResult = components["schemas"]["SearchResult"];
export type Secret = components["schemas"]["Secret"];
export type SecretOptions = components["schemas"]["SecretOptions"];
export type Session = components["schemas"]["Session"];
export type ShellEvent = components["schemas"]["ShellEvent"];
export type ShellOperation = components["schemas"]["ShellOperation"];
export type ShellPolicy = components["schemas"]["ShellPolicy"];
export type SnapshotOptions = components["schemas"]["SnapshotOptions"];
export type Space = components["schemas"]["Space"];
export type SpaceOptions = components["schemas"]["SpaceOptions"];
export type SpaceUpdate = components["schemas"]["SpaceUpdate"];
export type SpaceUsage = components["schemas"]["SpaceUsage"];
export type StoppedKernel = components["schemas"]["StoppedKernel"];
export type StoppedSession = components["schemas"]["StoppedSession"];
export type Task = components["schemas"]["Task"];
export type TaskEvent = components["schemas"]["TaskEvent"];
export type TaskOptions = components["schemas"]["TaskOptions"];
export type TaskResumption = components["schemas"]["TaskResumption"];
export type Tool = components["schemas"]["Tool"];
export type ToolAnswer = components["schemas"]["ToolAnswer"];
export type ToolCall = components["schemas"]["ToolCall"];
export type ToolCallID = components["schemas"]["ToolCallID"];
export type ToolImage = components["schemas"]["ToolImage"];
export type ToolResult = components["schemas"]["ToolResult"];
export type ToolUse = components["schemas"]["ToolUse"];
export type Usage = components["schemas"]["Usage"];
export type Volume = components["schemas"]["Volume"];
export type WrittenFile = components["schemas"]["WrittenFile"];
export type WrittenInput = components["schemas"]["WrittenInput"];
