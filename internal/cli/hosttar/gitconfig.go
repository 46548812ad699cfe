package hosttar

import (
	"bytes"
	"strings"
)

var (
	gitConfigPath = lazyRegexp(
		`/(\.git/(.+/)?config(\.worktree)?|\.gitconfig|\.gitmodules|git/config)(\` + spaceVersionSuffix + `)?$`)
	// A bare repository's config, or one that another includes, may have any path.
	gitConfigSection = lazyRegexp(`(?im)^\[(remote|url|http|credential|submodule) "|^\s*extraheader\s*=`)
	// git pull writes its arguments to the reflog.
	gitLogPath = lazyRegexp(`/\.git/(.+/)?(logs/.+|FETCH_HEAD)$`)

	// Over HTTP, the user's name alone may be a token.
	httpUserinfo = lazyRegexp(`(https?://)[^/\s"]*@`)
	urlPassword  = lazyRegexp(`(://[^/\s":@]*):[^/\s"]*@`)
	urlToken     = lazyRegexp(`(http[^\s"?]*)\?[^\s"]*token=[^\s"]*`)
	// A variable may follow its section's header, be commented out, or go on after a backslash.
	secretVariable = lazyRegexp(
		`(?im)^([ \t#;]*(?:\[.*\][ \t]*)?)(?:[\w-]*(?:extraheader|token|pass|password|secret|api-?key)[ ` +
			`\t]*=|helper[ \t]*=[ \t"]*!|proxy[ \t]*=[^/\n]*@)(?:.*\\\r?\n)*.*`)
)

// gitScrubber returns what takes the credentials out of one of git's own files, or nil for any other file.
func gitScrubber(path string, head []byte) func([]byte) []byte {
	nearGit := strings.Contains(path, "/.git") || strings.Contains(path, "/git/config")
	switch {
	case nearGit && gitLogPath().MatchString(path) && !gitConfigPath().MatchString(path):
		return scrubURLs
	case nearGit && gitConfigPath().MatchString(path), startsWithSection(head) && gitConfigSection().Match(head):
		return scrubConfig
	}
	return nil
}

func startsWithSection(head []byte) bool {
	for line := range bytes.Lines(head) {
		if line[0] != '#' && line[0] != '\n' {
			name, _, _ := bytes.Cut(line[:min(len(line), len("[credential "))], []byte(" "))
			switch string(bytes.TrimRight(name, "]\r\n")) {
			case "[core", "[user", "[remote", "[url", "[http", "[credential", "[submodule":
				return true
			}
			return false
		}
	}
	return false
}

func scrubURLs(text []byte) []byte {
	text = httpUserinfo().ReplaceAll(text, []byte("$1"))
	text = urlPassword().ReplaceAll(text, []byte("$1@"))
	return urlToken().ReplaceAll(text, []byte("$1"))
}

func scrubConfig(text []byte) []byte {
	return secretVariable().ReplaceAll(scrubURLs(text), []byte("$1"))
}
