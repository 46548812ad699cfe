package build

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// scriptPath holds a here-document that names its interpreter, while that runs.
	scriptPath = "/tmp/.dockerfile-script"
	// tailBytes is how much of a failed step's output its error has.
	tailBytes = 4 << 10
)

// run carries out a RUN.
func (b *builder) run(ctx context.Context, s *stage, command *instructions.RunCommand) error {
	argv, script := commandLine(command, s.shell)
	env := maps.Clone(s.args)
	maps.Copy(env, s.env)
	login, dir := store.Login{User: s.user, ImageEnv: env}, s.resolve(".")
	if len(instructions.GetMounts(command)) > 0 {
		b.log(s.last.line, protocol.LogNote, "a cache mount is a plain directory here, and stays in the image")
	}
	return b.runStep(ctx, s, step{[]any{argv, script, dir, s.user, env}, login, func(space Space) error {
		guest := space.Files.Guest
		if err := makeDir(ctx, space.Files, dir, ""); err != nil { // an earlier step may have removed it
			return err
		}
		restore, err := hideAgent(ctx, guest, s.user)
		if err == nil && script != "" {
			_, err = guest.Write(ctx, scriptPath, strings.NewReader(script), guestclient.WriteOptions{Overwrite: true})
		}
		if err != nil {
			return err
		}
		if err := b.exec(space, argv, dir, s.last.line); err != nil {
			return err
		}
		if script != "" {
			_ = guest.Remove(ctx, scriptPath, false) // it may have emptied /tmp itself
		}
		return restore()
	}})
}

// commandLine returns a RUN's program, with the script to put at scriptPath if it needs one.
func commandLine(command *instructions.RunCommand, shell []string) (argv []string, script string) {
	if !command.PrependShell {
		return command.CmdLine, ""
	}
	line := strings.Join(command.CmdLine, " ")
	if len(command.Files) != 1 || parser.MustParseHeredoc(line) == nil {
		var documents strings.Builder
		for _, file := range command.Files { // the shell reads these itself
			documents.WriteString("\n" + file.Data + file.Name)
		}
		return append(slices.Clone(shell), line+documents.String()), ""
	}
	script = command.Files[0].Data
	if command.Files[0].Chomp {
		script = parser.ChompHeredocContent(script)
	}
	first, _, _ := strings.Cut(script, "\n")
	if interpreter, ok := strings.CutPrefix(first, "#!"); ok {
		program, argument, _ := strings.Cut(strings.TrimSpace(interpreter), " ")
		argv = []string{program, strings.TrimSpace(argument), scriptPath}
		return slices.DeleteFunc(argv, func(word string) bool { return word == "" }), script
	}
	return append(slices.Clone(shell), script), ""
}

// exec runs a step's program, and says why it failed if it did.
func (b *builder) exec(space Space, argv []string, dir string, line int) error {
	var tail []byte
	stream := func(kind protocol.BuildLogKind) *logWriter {
		return &logWriter{output.NewChunker(0), func(text string) {
			tail = append(tail, text...)
			tail = tail[max(0, len(tail)-tailBytes):]
			b.Log(protocol.BuildLog{Line: line, Kind: kind, Text: text})
		}}
	}
	stdout, stderr := stream(protocol.LogStdout), stream(protocol.LogStderr)
	event, err := space.Exec(argv, dir, stdout, stderr)
	stdout.flush(true)
	stderr.flush(true)
	if err != nil || event.ExitCode == 0 {
		return err
	}
	failure := protocol.Errorf(protocol.CodeBuildFailed, "exited with code %d%s", event.ExitCode, causeOf(event))
	failure.Details = map[string]any{"exitCode": event.ExitCode, "output": strings.ToValidUTF8(string(tail), "")}
	if len(event.BlockedHosts) > 0 {
		failure.Details["blockedHosts"] = event.BlockedHosts
	}
	return failure
}

func causeOf(event protocol.Event) string {
	switch {
	case event.TimedOut:
		return ", at the policy's timeout; raise shell.timeout"
	case event.OutOfMemory:
		return ", out of memory; raise limits.memoryMb (--memory)"
	case event.DiskFull:
		return ", with its disk full; raise limits.diskMb (--disk)"
	case len(event.BlockedHosts) > 0:
		return fmt.Sprintf(", after the policy kept it from %s; allow that in network.allowedDomains (--allow-net)",
			strings.Join(event.BlockedHosts, ", "))
	}
	return ""
}

// A logWriter passes on a stream as text, and splits no character.
type logWriter struct {
	chunker *output.Chunker
	send    func(text string)
}

func (w *logWriter) Write(data []byte) (int, error) {
	w.chunker.Add(data, 0)
	w.flush(false)
	return len(data), nil
}

func (w *logWriter) flush(last bool) {
	if text := w.chunker.Cut(last).Output; text != "" {
		w.send(text)
	}
}
