package space_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// overrides reads them as a caller writes them.
func overrides(t *testing.T, text string) (fields protocol.PolicyOverrides) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(&fields))
	return fields
}

func (f *fixture) createWith(text string) string {
	f.t.Helper()
	return f.create(protocol.SpaceOptions{PolicyOverrides: overrides(f.t, text)})
}

func (f *fixture) override(id, text string) error {
	f.t.Helper()
	return errOf(f.space(id).Update(f.t.Context(), protocol.SpaceUpdate{PolicyOverrides: overrides(f.t, text)}))
}

// denies checks that a command is denied for a reason that mentions this.
func (f *fixture) denies(id, command, mention string) {
	f.t.Helper()
	event := f.run(id, script(command)).Events[0]
	if event.Type != protocol.EventPolicyDenied || !strings.Contains(event.Reason, mention) {
		f.t.Errorf("%s: got %+v, want a denial that mentions %q", command, event, mention)
	}
}

func (f *fixture) write(id, path, content string) error {
	return errOf(f.space(id).Files().Write(f.t.Context(), path, strings.NewReader(content)))
}

func policyCatalog(t *testing.T, named map[string]policy.Named, ceiling string) *policy.Catalog {
	t.Helper()
	policies, err := policy.NewCatalog(named, overrides(t, ceiling))
	must(t, err)
	return policies
}

func TestPresetsBindOperationsAndFileRoutes(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{Policy: "restrictive"})
	f.denies(id, "true", "shell.enabled")
	refused(t, errOf(f.space(id).Exec(ctx, space.Command{Argv: []string{"true"}})),
		protocol.CodePolicyDenied, "shell.enabled")
	refused(t, f.write(id, "a", "x"), protocol.CodePolicyDenied, "filesystem.readOnly")
	refused(t, errOf(f.space(id).Files().Stat(ctx, ".git/config")), protocol.CodePolicyDenied, `".*"`)

	id = f.create(protocol.SpaceOptions{})
	f.denies(id, "sudo true", `"sudo"`)
	must(t, f.write(id, "app/.env", "x"))
	run := f.run(id, script("su", "true"))
	if run.Status != protocol.RunCompleted || len(run.Events) != 2 || !run.Events[1].Success || run.Succeeded() {
		t.Errorf("a denial must fail and not stop the next operation: %+v", run)
	}

	id = f.create(protocol.SpaceOptions{Policy: "permissive"})
	must(t, f.write(id, ".env", "x"))
	f.prints(id, "cat .env; sudo() { :; }; sudo", "x")

	refused(t, errOf(f.Create(ctx, alice, protocol.SpaceOptions{Policy: "lax"})),
		protocol.CodeValidation, `policy: "lax"`)
	oneShot := protocol.OneShot{
		Message: script("true"), Space: &protocol.SpaceOptions{
			PolicyOverrides: overrides(t, `{"filesystem": {"blockedPaths": ["["]}}`),
		},
	}
	refused(t, errOf(f.RunOnce(ctx, alice, oneShot, space.Observer{})), protocol.CodeValidation,
		"space.policyOverrides.filesystem.blockedPaths[0]")
}

func TestOverridesOfALiveSpaceAddUpAndSurviveARestart(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{Policy: "permissive"})
	must(t, f.override(id, `{"shell": {"blockedPatterns": ["date"]}}`))
	must(t, f.override(id, `{"shell": {"timeout": 1200000}}`)) // more than the standard preset would take
	refused(t,
		f.override(id, `{"shell": {"blockedPatterns": []}, "network": {"allowedDomains": ["https://a.example"]}}`),
		protocol.CodeValidation, "allowedDomains[0]")
	f.restart()
	f.denies(id, "date", "shell.blockedPatterns")
	must(t, f.override(id, `{"shell": {"blockedPatterns": [], "timeout": 50}}`))
	if event := f.run(id, script("date; sleep 20")).Events[0]; !event.TimedOut {
		t.Errorf("got %+v, want a timeout", event)
	}
}

func TestCeilingBindsWhateverASpaceAsksFor(t *testing.T) {
	f := start(t, space.Options{
		Rules: space.Rules{
			Policies: policyCatalog(t, nil, `{"shell": {"blockedPatterns": ["date"], "maxTimeout": 60000}}`),
		},
	})
	id := f.create(protocol.SpaceOptions{
		Policy: "permissive", PolicyOverrides: overrides(t, `{"shell": {"blockedPatterns": []}}`),
	})
	f.denies(id, "date", "operator's ceiling")
	long := script("true")
	long.Operations[0].Timeout = 60_001
	refused(t, errOf(f.space(id).Run(t.Context(), long, space.Observer{})), protocol.CodeValidation, "60000 ms")
	const tooMuch = `{"shell": {"maxTimeout": 60001}}`
	refused(t, f.override(id, tooMuch), protocol.CodePolicyDenied, "policyOverrides.shell.maxTimeout")
	refused(t, errOf(f.Create(t.Context(), admin, protocol.SpaceOptions{PolicyOverrides: overrides(t, tooMuch)})),
		protocol.CodePolicyDenied, "ceiling")

	f.options.Rules.Policies = policyCatalog(t, nil, `{"filesystem": {"readOnly": true}}`)
	f.restart()
	f.prints(id, "date > /tmp/f; touch f 2>/dev/null || echo refused", "refused\n")
}

func TestSpaceWhoseNamedPolicyIsGoneDeniesAllAndKeepsItsFiles(t *testing.T) {
	policies := policyCatalog(t, map[string]policy.Named{
		"ci": {Base: "permissive", PolicyOverrides: overrides(t, `{"shell": {"blockedPatterns": ["date"]}}`)},
	}, `{}`)
	f := start(t, space.Options{Rules: space.Rules{Policies: policies}})
	id := f.create(protocol.SpaceOptions{Policy: "ci"})
	f.denies(id, "date", "shell.blockedPatterns")
	must(t, f.write(id, ".env", "kept"))

	f.options.Rules.Policies = nil
	f.restart()
	f.denies(id, "true", `"ci" is no longer defined`)
	refused(t, errOf(f.space(id).Files().Read(t.Context(), ".env", "")), protocol.CodePolicyDenied, `"ci"`)
	refused(t, f.override(id, `{"shell": {"enabled": true}}`), protocol.CodeValidation, `"ci"`)

	f.options.Rules.Policies = policies
	f.restart()
	f.prints(id, "cat .env", "kept")
}

func TestMaxFileSizeBindsEveryRouteAndLeavesNoPart(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.createWith(`{"filesystem": {"maxFileSize": 4}}`)
	must(t, f.write(id, "fits", "1234"))
	for _, size := range []int{5, 3 << 20} {
		refused(t, f.write(id, "fits", strings.Repeat("x", size)), protocol.CodePolicyDenied, "4 bytes")
	}
	f.prints(id, "printf 12345 > big", "")
	_, _, err := f.space(id).Files().Open(ctx, "big")
	refused(t, err, protocol.CodePolicyDenied, "filesystem.maxFileSize")
	for _, event := range f.run(id, protocol.Message{Operations: []protocol.Operation{
		{Type: protocol.OpReadFile, Path: "big"},
		{Type: protocol.OpCreateFile, Path: "new", Content: "12345"},
		{Type: protocol.OpEditFile, Path: "fits", Edits: []protocol.Edit{{OldContent: "4", NewContent: "45"}}},
	}}).Events {
		if event.Rule != "filesystem.maxFileSize" {
			t.Errorf("got %+v", event)
		}
	}
	written, err := f.space(id).Files().WriteArchive(ctx, "",
		bytes.NewReader(archiveOf(t, tar.Header{Name: "over", Size: 200_000},
			tar.Header{Name: "under", Size: 2, Mode: 0o644})))
	refused(t, err, protocol.CodePolicyDenied, `"over"`)
	if written != 2 {
		t.Errorf("wrote %d bytes", written)
	}
	f.archives(id, "", []string{"fits", "under"}, `"big"`)
	f.prints(id, "ls -A; cat fits", "big\nfits\nunder\n1234")
}

// archives checks the names in a directory's archive, and what its error mentions.
func (f *fixture) archives(id, dir string, want []string, mentions ...string) {
	f.t.Helper()
	var packed bytes.Buffer
	failure := f.space(id).Files().ReadArchive(f.t.Context(), dir, &packed)
	var names []string
	for archive := tar.NewReader(&packed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(f.t, err)
		names = append(names, header.Name)
	}
	if !slices.Equal(names, want) || (failure == nil) != (len(mentions) == 0) ||
		slices.ContainsFunc(mentions, func(m string) bool { return !strings.Contains(failure.Error(), m) }) {
		f.t.Errorf("got %q with the error %v, want %q and a mention of %q", names, failure, want, mentions)
	}
}

func (f *fixture) lists(id, dir string, want ...string) {
	f.t.Helper()
	listing, err := f.space(id).Files().List(f.t.Context(), dir, true)
	must(f.t, err)
	var paths []string
	for _, entry := range listing.Files {
		paths = append(paths, entry.Path)
	}
	if !slices.Equal(paths, want) {
		f.t.Errorf("listed %q, want %q", paths, want)
	}
}

func TestBlockedPathsAreLeftOutOfListingsArchivesAndDeletions(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.createWith(`{"filesystem": {"blockedPaths": ["*.key", "/d/private/"]}}`)
	f.prints(id, "mkdir -p d/private e/sub; touch d/a d/b.key d/private/c e/sub/f; ln -s d link", "")
	f.lists(id, "d", "d/a")
	f.lists(id, "link", "link/a")
	refused(t, errOf(f.space(id).Files().List(ctx, "link/private", false)), protocol.CodePolicyDenied, "/d/private/")
	f.archives(id, "link", []string{"a"}, `"b.key"`, `"*.key"`)

	err := errOf(f.space(id).Files().WriteArchive(ctx, "d", bytes.NewReader(archiveOf(t,
		tar.Header{Name: "new.key"}, tar.Header{Name: "copy", Typeflag: tar.TypeLink, Linkname: "b.key"},
		tar.Header{Name: "last"}))))
	refused(t, err, protocol.CodePolicyDenied, `2 of the entries out ("new.key", "copy")`)

	for _, dir := range []string{"d", "link/../d"} {
		refused(t, f.space(id).Files().Delete(ctx, dir, true), protocol.CodePolicyDenied, "b.key")
	}
	must(t, f.space(id).Files().Delete(ctx, "e", true))
	must(t, f.space(id).Files().Delete(ctx, "link", true))
	f.prints(id, "find . -mindepth 1 | sort", "./d\n./d/a\n./d/b.key\n./d/last\n./d/private\n./d/private/c\n")
}

func TestAnArchiveCannotWriteThroughALinkToABlockedPath(t *testing.T) {
	f := start(t, space.Options{})
	id := f.createWith(`{"filesystem": {"blockedPaths": ["*.key", "/d/private/"]}}`)
	f.prints(id,
		"mkdir -p d/private; echo kept > d/a.key; ln -s d top; "+
			"ln -s private d/dir; ln -s a.key d/file; ln -s later d/alias", "")
	written, err := f.space(id).Files().WriteArchive(t.Context(), "top", bytes.NewReader(archiveOf(t,
		tar.Header{Name: "private/f", Size: 1},
		tar.Header{Name: "first", Size: 1},
		tar.Header{Name: "dir/f", Size: 1},
		tar.Header{Name: "dir/sub/", Typeflag: tar.TypeDir},
		tar.Header{Name: "dir/link", Typeflag: tar.TypeSymlink, Linkname: "f"},
		tar.Header{Name: "file", Size: 1},
		tar.Header{Name: "later", Typeflag: tar.TypeSymlink, Linkname: "private"},
		tar.Header{Name: "alias/f", Size: 1},
		tar.Header{Name: "last", Size: 1},
	)))
	refused(t, err, protocol.CodePolicyDenied,
		`6 of the entries out ("private/f", "dir/f", "dir/sub", "dir/link", "file", "alias/f")`)
	if written != 2 {
		t.Errorf("wrote %d bytes", written)
	}
	f.prints(id, "cd d; ls -A private; cat a.key first last", "kept\nxx")
}

func TestDeletionDoesNotTakeWhatItCouldNotJudge(t *testing.T) {
	f := start(t, space.Options{})
	id := f.createWith(`{"filesystem": {"blockedPaths": ["*.key"]}}`)
	for _, closed := range []string{"d/sub", "d"} {
		f.prints(id, "mkdir -p d/sub; touch d/a d/sub/b.key; chmod 0 "+closed, "")
		if f.space(id).Files().Delete(t.Context(), "d", true) == nil {
			t.Errorf("deleted with %s closed", closed)
		}
		f.prints(id, "chmod 755 "+closed+"; ls d/sub/b.key", "d/sub/b.key\n")
	}
}

func TestDirectoriesThatLeadToAllowedPathsCanBeListedAndMade(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.createWith(`{"filesystem": {"allowedPaths": ["app/src/"]}}`)
	must(t,
		errOf(f.space(id).Files().WriteArchive(ctx, "app",
			bytes.NewReader(archiveOf(t, tar.Header{Name: "src/a", Mode: 0o644})))))
	f.prints(id, "mkdir other; touch app/b top", "")
	f.lists(id, "", "app", "app/src", "app/src/a")
	refused(t, f.write(id, "app/b", "x"), protocol.CodePolicyDenied, "app/src/")
	refused(t, f.space(id).Files().Delete(ctx, "app", true), protocol.CodePolicyDenied, "app/b")
	must(t, f.space(id).Files().Delete(ctx, "app/src", true))
}

func TestArchiveBringsTheRestWhenAModeForbidsReading(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	f.prints(id,
		"mkdir closed unsearchable; touch a secret closed/f unsearchable/f z; "+
			"chmod 0 secret closed; chmod 644 unsearchable", "")
	f.archives(id, "", []string{"a", "closed/", "unsearchable/", "z"}, `"closed"`, `"secret"`, `"unsearchable"`)
	f.prints(id, "mkdir -p fine/empty; chmod 644 fine/empty", "")
	f.archives(id, "fine", []string{"empty/"})
}

func TestAnErrorNamesAsManyOmissionsAsFitAndCountsTheRest(t *testing.T) {
	f := start(t, space.Options{})
	id := f.createWith(`{"filesystem": {"blockedPaths": ["*.key"]}}`)
	f.prints(id, "touch {1000..1999}.key", "")
	f.archives(id, "", nil, "left 1000 of the entries out", `"1408.key" and 591 more`)
}
