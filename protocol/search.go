package protocol

import "cmp"

// Limits on a search.
const (
	DefaultSearchLimit = 200
	MaxSearchLimit     = 5000
	maxPatternBytes    = 1000
)

// A Search looks for files by name, or for lines in them.
type Search struct {
	// Path defaults to the workdir.
	Path string `json:"path,omitempty" doc:"A directory or a file. The workdir by default."`
	// Pattern is in the syntax of package regexp. Without it, the search finds files.
	Pattern string `json:"pattern,omitempty" doc:"A regular expression, in RE2's syntax, for a line. Without it, the search finds files."`
	// Glob is for a file's name or, if it has a slash, for its path from Path.
	Glob string `json:"glob,omitempty" doc:"For a file's name, as *.py, or with a slash for its path from path, as src/**/*.{js,ts}."`
	// All includes binary files and directories such as .git and node_modules.
	All   bool `json:"all,omitempty" doc:"Include binary files, and directories such as .git and node_modules."`
	Limit int  `json:"limit,omitempty" minimum:"0" maximum:"5000" doc:"How many matches to give at most. 200 by default."`
}

// Validate checks the form of the path, and the sizes.
func (s Search) Validate() error {
	checkSize := func(field, text string) *Error {
		if len(text) > maxPatternBytes {
			return Invalid(field, "is over the limit of %d bytes", maxPatternBytes)
		}
		return nil
	}
	_, err := cleanPath(s.Path)
	return cmp.Or(err.within("path"), checkSize("pattern", s.Pattern), checkSize("glob", s.Glob),
		checkRange("limit", s.Limit, 1, MaxSearchLimit)).orNil()
}

// A SearchResult has the matches in the order of a listing.
type SearchResult struct {
	Matches []Match `json:"matches"`
	// Truncated says that the search stopped at its limit of matches or of time.
	Truncated bool `json:"truncated" doc:"The search stopped at its limit of matches or of time."`
	// Skipped has the first paths that were not searched because they are vendored, too large or unreadable.
	Skipped []string `json:"skipped" doc:"The first 20 paths that were not searched because they are vendored, too large or unreadable."`
}

// A Match is a file or, in a search with a pattern, one of its lines.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line,omitempty" doc:"From 1."`
	// Text is the line, or the part of a long one that is around the match.
	Text string `json:"text,omitempty" doc:"The line, or the part of a long one that is around the match."`
}
