package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A search runs on the host, since only that has the policy, so its work is bounded.
const (
	searchTimeout = 30 * time.Second
	// A match cannot be interrupted, and takes up to the product of these two. A longer line is matched in pieces.
	maxLineBytes, maxInstructions = 256 << 10, 5000
	// A glob's time doubles with each {a,b}, and grows by a factor of the path's depth with each **.
	maxAlternatives, maxBraces, maxDoubleStars = 16, 4, 2

	maxMatchBytes = 300
	maxSkipped    = 20
	// A file is binary if it has a NUL this early, as for git.
	sniffBytes = 8000
)

var vendored = []string{
	".git", ".hg", ".svn", "node_modules", "bower_components", ".next", ".venv", "venv", "site-packages",
	"__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".cache", "vendor",
}

// IsVendored reports whether a directory of this name holds dependencies, caches or version history.
func IsVendored(name string) bool { return slices.Contains(vendored, name) }

var errEnough = errors.New("the search has reached a limit")

type searcher struct {
	fs      FS
	query   protocol.Search
	pattern *regexp.Regexp
	lines   *bufio.Reader
	result  protocol.SearchResult
}

// Search finds files, or lines in them, without what the policy withholds. It follows no link below the path.
func (f FS) Search(ctx context.Context, query protocol.Search) (_ protocol.SearchResult, err error) {
	query.Path, query.Limit = cmp.Or(query.Path, "."), cmp.Or(query.Limit, protocol.DefaultSearchLimit)
	query.Glob = strings.TrimPrefix(query.Glob, "./")
	s := searcher{fs: f, query: query, result: protocol.SearchResult{Matches: []protocol.Match{}, Skipped: []string{}}}
	if err := checkGlob(query.Glob); err != nil {
		return s.result, err
	}
	if query.Pattern != "" {
		if s.pattern, err = compilePattern(query.Pattern); err != nil {
			return s.result, err
		}
		s.lines = bufio.NewReaderSize(nil, maxLineBytes)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, searchTimeout, errEnough)
	defer cancel()
	err = s.searchPath(ctx)
	if errors.Is(err, errEnough) || err != nil && errors.Is(context.Cause(ctx), errEnough) {
		s.result.Truncated, err = true, nil
	}
	return s.result, err
}

func checkGlob(glob string) error {
	switch {
	case !doublestar.ValidatePattern(glob):
		return protocol.Invalid("glob", "has a bracket or a brace that is not closed; write it as *.py or src/**/*.js")
	case strings.HasPrefix(glob, "/"):
		return protocol.Invalid("glob", "must be relative; give the directory as path")
	case strings.Count(glob, ",") >= maxAlternatives || strings.Count(glob, "{") > maxBraces ||
		strings.Count(glob, "**") > maxDoubleStars:
		return protocol.Invalid("glob", "has too many alternatives or **; split the search")
	}
	return nil
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, protocol.Invalid("pattern",
			`%v; put \ before a literal ( or [, and use no lookaround or backreference`, err)
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxInstructions {
		return nil, protocol.Invalid("pattern", "is too complex; use smaller counts in its {n,m}")
	}
	return regexp.Compile(pattern)
}

func (s *searcher) searchPath(ctx context.Context) error {
	top, err := s.fs.Stat(ctx, s.query.Path)
	if err != nil {
		return err
	}
	if top.Type != protocol.TypeDirectory {
		return s.searchFile(ctx, top.Path, wire.Entry{FileInfo: wire.FileInfo{Path: top.Name}})
	}
	options := guestclient.ListOptions{Recursive: true, Inline: s.pattern != nil}
	if !s.query.All { // but for those that the glob asks for by name
		named := strings.Split(s.query.Glob, "/")
		options.Prune = slices.DeleteFunc(slices.Clone(vendored),
			func(name string) bool { return slices.Contains(named, name) })
	}
	return s.fs.walk(ctx, s.query.Path, options, func(entry wire.Entry, withheld error) error {
		name := childPath(top.Path, entry.Path)
		switch {
		case withheld != nil:
		case entry.Unreadable, entry.Mode.IsDir() && slices.Contains(options.Prune, path.Base(name)):
			s.skip(name)
		case entry.Mode.IsRegular():
			err := s.searchFile(ctx, name, entry)
			_, denied := errors.AsType[policy.Denial](err)
			if _, refused := errors.AsType[*wire.Error](err); !denied && !refused {
				return err
			}
			s.skip(name)
		}
		return context.Cause(ctx)
	})
}

func (s *searcher) skip(name string) {
	if len(s.result.Skipped) < maxSkipped {
		s.result.Skipped = append(s.result.Skipped, name)
	}
}

func (s *searcher) searchFile(ctx context.Context, name string, entry wire.Entry) error {
	subject := entry.Path
	if !strings.Contains(s.query.Glob, "/") {
		subject = path.Base(subject)
	}
	switch {
	case s.query.Glob != "" && !doublestar.MatchUnvalidated(s.query.Glob, subject):
		return context.Cause(ctx)
	case s.pattern == nil:
		return s.add(ctx, protocol.Match{Path: name})
	case entry.Inline:
		if err := s.fs.Policy.FileSize(entry.Size).Err(); err != nil {
			return err
		}
		return s.searchLines(ctx, name, bytes.NewReader(entry.Content))
	}
	content, _, err := s.fs.Open(ctx, name)
	if _, unnameable := errors.AsType[*protocol.Error](err); unnameable { // as for a name that is not UTF-8
		s.skip(name)
		return nil
	}
	if err != nil {
		return err
	}
	defer content.Close()
	return s.searchLines(ctx, name, content)
}

func (s *searcher) searchLines(ctx context.Context, name string, content io.Reader) error {
	s.lines.Reset(content)
	start, err := s.lines.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !s.query.All && bytes.IndexByte(start, 0) >= 0 {
		return nil
	}
	if mark := "\ufeff"; bytes.HasPrefix(start, []byte(mark)) {
		_, _ = s.lines.Discard(len(mark)) // it is buffered
	}
	for number, matched := 1, 0; ctx.Err() == nil; {
		line, more, err := s.lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if found := s.pattern.FindIndex(line); found != nil && matched != number {
			matched = number
			if err := s.add(ctx, protocol.Match{Path: name, Line: number, Text: around(line, found[0])}); err != nil {
				return err
			}
		}
		if !more {
			number++
		}
	}
	return context.Cause(ctx)
}

// around returns a line, or the part of a long one that is around an offset.
func around(line []byte, offset int) string {
	if len(line) <= maxMatchBytes {
		return strings.ToValidUTF8(string(line), "\ufffd")
	}
	start := max(0, min(offset-maxMatchBytes/3, len(line)-maxMatchBytes))
	text := strings.ToValidUTF8(string(line[start:start+maxMatchBytes]), "")
	if start > 0 {
		text = "…" + text
	}
	if start+maxMatchBytes < len(line) {
		text += "…"
	}
	return text
}

func (s *searcher) add(ctx context.Context, match protocol.Match) error {
	if len(s.result.Matches) == s.query.Limit {
		return errEnough
	}
	s.result.Matches = append(s.result.Matches, match)
	return quota.ReservationFrom(ctx).Reserve(ctx, quota.TextCost([]byte(match.Path+match.Text)))
}
