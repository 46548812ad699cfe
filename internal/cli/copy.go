package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/cli/hosttar"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) copyCommand() *cobra.Command {
	flags := &spaceFlags{}
	var user string
	command := &cobra.Command{
		Use:   "cp [flags] SOURCE TARGET",
		Short: "Copy a file or directory into or out of a space",
		Long: `Copy a file or directory into or out of a space. One side is ID:PATH, with PATH
absolute or relative to its workdir. The other is a local path, or - for stdin or stdout.

As with cp -r, a TARGET that is a directory receives SOURCE under its own name,
and SOURCE/. stands for what a directory holds.`,
		Example: "  spaces cp data.csv $id:\n  spaces cp $id:results .",
		Args:    argsBetween(2, 2),
		RunE: a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
			server = server.FilesAs(protocol.User(user))
			fromID, source := splitLocation(args[0])
			toID, target := splitLocation(args[1])
			flags.spaceID = cmp.Or(fromID, toID)
			switch {
			case fromID == "" && toID != "":
				return a.upload(ctx, server, source, toID, target, flags)
			case fromID != "" && toID == "":
				return a.download(ctx, server, fromID, source, target, flags)
			}
			return badInputf("exactly one of SOURCE and TARGET must be in a space, written as spc_…:PATH")
		}),
	}
	command.Flags().BoolVar(&flags.copyAll, "copy-all", false, copyAllHelp)
	command.Flags().StringVar(&user, "user", "", fileUserHelp)
	command.Flags().BoolP("recursive", "r", true, "directories are always copied with their content")
	_ = command.Flags().MarkHidden("recursive") // accepted out of habit from cp
	return command
}

// splitLocation returns an empty id for a local path.
func splitLocation(text string) (id, path string) {
	if id, path, ok := strings.Cut(text, ":"); ok && strings.HasPrefix(id, "spc_") && !strings.Contains(id, "/") {
		return id, path
	}
	return "", text
}

// openIfFile opens a file, following links. For a directory it returns no reader and no error.
func openIfFile(ctx context.Context, server *client.Client, id, name string) (io.ReadCloser, error) {
	content, err := server.ReadFile(ctx, id, name)
	if protocol.CodeOf(err) == protocol.CodeValidation {
		_, listErr := server.ListFiles(ctx, id, name, false)
		if listErr == nil || protocol.CodeOf(listErr) == protocol.CodeTooLarge {
			return nil, nil
		}
	}
	return content, err
}

func (a *app) upload(ctx context.Context, server *client.Client, source, id, target string, flags *spaceFlags) error {
	if source == "-" {
		return server.WriteFile(ctx, id, target, cancellable(ctx, a.stdin))
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	existing, err := openIfFile(ctx, server, id, target)
	switch {
	case existing != nil:
		_ = existing.Close()
	case err == nil, protocol.CodeOf(err) == protocol.CodeFileNotFound && !info.IsDir() &&
		strings.HasSuffix(target, "/"):
		target += separatorAfter(target) + baseName(source)
	case protocol.CodeOf(err) != protocol.CodeFileNotFound:
		return err
	}
	target, err = tidyPath(target)
	if err != nil {
		return err
	}
	flags.copies = []copySpec{{source: source, target: target, isDir: info.IsDir()}}
	into, err := a.remoteHost(server).Find(ctx, id)
	if err != nil {
		return err
	}
	return a.copyIn(ctx, into, flags)
}

func (a *app) download(ctx context.Context, server *client.Client, id, source, target string, flags *spaceFlags) error {
	from, err := a.remoteHost(server).Find(ctx, id)
	if err != nil {
		return err
	}
	content, err := openIfFile(ctx, server, id, source)
	if err != nil {
		return err
	}
	if content != nil {
		defer content.Close()
	}
	info, err := os.Stat(target)
	special := err == nil && !info.IsDir() && !info.Mode().IsRegular()
	switch {
	case (target == "-" || special) && content == nil:
		return badInputf("%s is a directory, so it can only be copied to one", source)
	case target == "-":
		_, err = io.Copy(pipeWriter{a.stdout}, content)
		return err
	case special: // such as /dev/stdout, which must be written to and never replaced
		file, err := os.OpenFile(target, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(pipeWriter{file}, content)
		return err
	case err == nil && info.IsDir(), content != nil && strings.HasSuffix(target, "/"):
		if err := os.MkdirAll(target, 0o777); err != nil {
			return err
		}
		if path.Base(source) != "~" {
			target = filepath.Join(target, baseName(source))
		}
	case err == nil: // the user named this file, so a link to it is theirs to follow
		target, err = filepath.EvalSymlinks(target)
		if err != nil {
			return err
		}
	}
	if content == nil {
		return a.copyOut(ctx, from, source, target, flags)
	}
	return hosttar.SaveFile(content, target, capacity(from.Info().Limits))
}
