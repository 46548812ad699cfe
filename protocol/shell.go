package protocol

import (
	"cmp"
	"fmt"
	"strings"
)

// Input returns what a valid shell operation gives its command, in Stdin or in StdinBase64.
func (o Operation) Input() string {
	data, _ := Base64.decode(o.StdinBase64)
	return cmp.Or(o.Stdin, string(data))
}

func (o Operation) validateShell() *Error {
	_, err := cleanPath(o.Cwd)
	return cmp.Or(o.validateCommand(), o.validateInput(), err.within("cwd"), checkEnv(o.Env).within("env"),
		o.validateSession(), checkRange("timeout", o.Timeout, 1, maxSeconds*1000))
}

func (o Operation) validateCommand() *Error {
	switch {
	case len(o.Argv) > 0 && o.Command != "":
		return Invalid("argv", "cannot go with command")
	case len(o.Argv) > 0:
		return checkArgv(o.Argv).within("argv")
	case o.Command == "":
		return Invalid("command", "is required, and must not be empty")
	case len(o.Command) > MaxCommandBytes:
		return fieldError(CodeTooLarge, "command",
			"is %d bytes, over the limit of %d MiB; write it to a file with createFile and run that, or %s",
			len(o.Command), MaxCommandBytes>>20, streamingHint)
	case strings.ContainsRune(o.Command, 0):
		return Invalid("command", "holds a NUL character")
	}
	return nil
}

func checkArgv(argv []string) *Error {
	if argv[0] == "" {
		return Invalid("[0]", "must name a program")
	}
	total := 0
	for i, argument := range argv {
		total += len(argument) + 1
		switch {
		case strings.ContainsRune(argument, 0):
			return Invalid(fmt.Sprintf("[%d]", i), "holds a NUL character")
		case len(argument) > maxVariableBytes:
			return Invalid(fmt.Sprintf("[%d]", i), "is over the limit of 128 KiB for one argument; pass it on stdin")
		}
	}
	if total > MaxCommandBytes {
		return fieldError(CodeTooLarge, "",
			"is %d bytes, over the limit of %d MiB; pass the data on stdin", total, MaxCommandBytes>>20)
	}
	return nil
}

func (o Operation) validateInput() *Error {
	switch {
	case o.OpenStdin && (o.Stdin != "" || o.StdinBase64 != ""):
		return Invalid("openStdin", "cannot go with stdin or stdinBase64")
	case o.Stdin != "" && o.StdinBase64 != "":
		return Invalid("stdinBase64", "cannot go with stdin")
	}
	if _, err := Base64.decode(o.StdinBase64); err != nil {
		return Invalid("stdinBase64", "is not base64; send text as stdin")
	}
	return nil
}
