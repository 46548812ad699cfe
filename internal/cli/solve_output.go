package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxShownOutput is how much of a failed attempt's output reaches the terminal. --json has more.
	maxShownOutput = 2000
	// maxNamedFiles is how many files of a copied directory the model is told of.
	maxNamedFiles = 20
)

// inputNames lists what the flags put in each space, as a program would name it.
func (s *solveRun) inputNames() (names []string) {
	for _, spec := range s.flags.copies {
		target := spec.target
		if !spec.isDir {
			names = append(names, target)
			continue
		}
		most := len(names) + maxNamedFiles
		// The copy itself reports what cannot be read.
		_ = fs.WalkDir(os.DirFS(spec.source), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || name == ".":
			case strings.HasPrefix(entry.Name(), "."):
				if entry.IsDir() {
					return fs.SkipDir
				}
			case len(names) == most:
				names = append(names, "and more in "+target)
				return fs.SkipAll
			case !entry.IsDir() && !s.filterFor(s.flags).Withholds(filepath.Join(spec.source, name)):
				names = append(names, path.Join(target, name))
			}
			return nil
		})
	}
	for _, mount := range s.flags.mounts {
		names = append(names, mount.Target)
	}
	for _, volume := range s.flags.options.Volumes {
		names = append(names, volume.Target())
	}
	return names
}

// printProgress shows progress. The body is indented, so that it cannot pass for a title.
func (s *solveRun) printProgress(title, body string) {
	var text strings.Builder
	if title != "" {
		text.WriteString(termtext.Line(title) + "\n")
	}
	for line := range strings.Lines(strings.TrimRight(termtext.Block(body), "\n")) {
		text.WriteString("    " + strings.TrimSuffix(line, "\n") + "\n")
	}
	fmt.Fprint(s.stderr, text.String())
}

func (s *solveRun) showEvent(event protocol.TaskEvent, limit int) {
	switch event.Type {
	case protocol.TaskCode:
		s.printProgress(fmt.Sprintf("Attempt %d of %d:", event.Attempt, limit), event.Text)
	case protocol.TaskReflection:
		s.printProgress("Reflection:", event.Text)
	case protocol.TaskRemark:
		remark := event.Remark
		title := strings.ToUpper(remark.Role[:1]) + remark.Role[1:]
		if remark.Blocks {
			title += " objects"
		}
		if remark.Role == "space" { // the attempt's result has the rest
			s.printProgress(strings.SplitN(remark.Text, "\n", 2)[0], "")
		} else {
			s.printProgress(title+":", remark.Text+"\n"+remark.Test)
		}
	case protocol.TaskResult:
		result := event.Result
		if result.Problem == "" {
			s.printProgress(fmt.Sprintf("Attempt %d worked, in %d ms.", event.Attempt, result.DurationMs),
				tool.Clip(result.Stderr, maxShownOutput))
			return
		}
		s.printProgress(fmt.Sprintf("Attempt %d failed. %s", event.Attempt, result.Problem),
			tool.Clip(result.Stdout, maxShownOutput))
		s.printProgress("", tool.Clip(result.Stderr, maxShownOutput))
	}
}

// printOutcome prints a task that has stopped, and returns what ends the command.
func (s *solveRun) printOutcome(task protocol.Task, failure error) (err error) {
	switch {
	case s.json:
		err = s.printJSON(task)
	case task.Succeeded():
		_, err = io.WriteString(pipeWriter{s.stdout}, termtext.Block(task.Stdout))
	}
	usage := task.Usage
	summary := fmt.Sprintf("Status: %s. Model calls: %d. Tokens: %d in, %d out.",
		task.Status, usage.Calls, usage.InputTokens, usage.OutputTokens)
	if task.Status == protocol.TaskFailed || task.Status == protocol.TaskInterrupted {
		summary += " To go on: spaces solve --resume " + task.ID
	}
	s.printProgress(summary, "")
	switch {
	case failure != nil:
		return failure
	case err == nil && !task.Succeeded():
		return exitCode(exitFailed)
	}
	return err
}
