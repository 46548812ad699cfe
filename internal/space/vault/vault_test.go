package vault_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestMain(m *testing.M) {
	defer storetest.StopShared()
	m.Run()
}

const (
	firstKey  = "0123456789abcdef0123456789abcdef"
	secondKey = "fedcba9876543210fedcba9876543210"
)

var (
	must  = expecttest.Must
	alice = auth.Caller{KeyID: "alice"}
	admin = auth.Caller{KeyID: "admin", Admin: true}
	token = protocol.SecretOptions{Value: "hunter2", Hosts: []string{"example.com"}, Header: "X-Token: {}"}
)

// A site is a data directory and a database, which any number of vaults share.
type site struct {
	dir     datadir.Dir
	records *store.Store
}

func newSite(t testing.TB, url string) site {
	t.Helper()
	dir, err := datadir.Open(t.TempDir())
	must(t, err)
	if url == "" {
		url = dir.Path("spaces.db")
	}
	records, err := store.Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, records.Close()) })
	return site{dir, records}
}

func (s site) vault(key string) *vault.Vault {
	return vault.New(s.records, s.dir, vault.Options{Key: key})
}

func onBoth(t *testing.T, test func(t *testing.T, s site)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, newSite(t, "")) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, newSite(t, storetest.Shared(t).NewDatabase(t))) })
}

func put(t testing.TB, v *vault.Vault, caller auth.Caller, name string) protocol.Secret {
	t.Helper()
	secret, err := v.Put(t.Context(), caller, name, token)
	must(t, err)
	return secret
}

func wantValue(t *testing.T, v *vault.Vault, name, want string) {
	t.Helper()
	if got, err := v.Get(t.Context(), alice.KeyID, name); err != nil || got.Value != want {
		t.Errorf("%s is %q, %v; want %q", name, got.Value, err, want)
	}
}

func wantNone(t *testing.T, v *vault.Vault, keyID, name string) {
	t.Helper()
	if _, err := v.Get(t.Context(), keyID, name); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("%s of %s: %v; want none", name, keyID, err)
	}
}

func wantError(t *testing.T, err error, code protocol.Code, parts ...string) {
	t.Helper()
	if protocol.CodeOf(err) != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func TestAChangeToASecretAppliesAtOnceInEveryProcess(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		writer, reader := s.vault(firstKey), s.vault(firstKey)
		first := put(t, writer, alice, "github")
		got, err := reader.Get(t.Context(), alice.KeyID, "github")
		must(t, err)
		want := egress.Secret{Name: "github", Value: token.Value, Hosts: token.Hosts, Header: token.Header}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}

		second, err := writer.Put(t.Context(), alice, "github",
			protocol.SecretOptions{Value: "пароль", Hosts: []string{"a.example.com", "b.example.com"}})
		must(t, err)
		wantValue(t, reader, "github", "пароль")
		if !second.CreatedAt.Equal(first.CreatedAt) || !second.UpdatedAt.After(first.UpdatedAt) {
			t.Errorf("first %+v, then %+v", first, second)
		}
		other := put(t, writer, alice, "Zulip")
		listed, err := reader.List(t.Context(), alice)
		must(t, err)
		if diff := cmp.Diff([]protocol.Secret{other, second}, listed); diff != "" {
			t.Error(diff)
		}

		must(t, writer.Delete(t.Context(), alice, "github"))
		wantNone(t, reader, alice.KeyID, "github")
		wantError(t, writer.Delete(t.Context(), alice, "github"), protocol.CodeNotFound, `"github"`)
	})
}

func TestASecretBelongsToItsKeyAndGoesWhenThatIsRevoked(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		v := s.vault(firstKey)
		key, _, err := s.records.CreateKey(t.Context(), "bob", false)
		must(t, err)
		put(t, v, alice, "github")
		put(t, v, auth.Caller{KeyID: key.ID}, "github")

		wantNone(t, v, admin.KeyID, "github")
		wantError(t, v.Delete(t.Context(), admin, "github"), protocol.CodeNotFound)
		if listed, err := v.List(t.Context(), admin); err != nil || len(listed) > 0 {
			t.Errorf("an admin sees %v, %v", listed, err)
		}
		_, err = s.records.RevokeKey(t.Context(), "bob")
		must(t, err)
		wantNone(t, v, key.ID, "github")
		wantValue(t, v, "github", token.Value)
	})
}

func TestAKeyAtItsLimitCanOnlyReplaceSecrets(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		v := s.vault(firstKey)
		for i := range protocol.MaxSecretsPerKey - 1 {
			put(t, v, alice, fmt.Sprint("s", i))
		}
		var group sync.WaitGroup
		errs := make([]error, 6)
		for i := range errs {
			group.Go(func() { _, errs[i] = v.Put(t.Context(), alice, fmt.Sprint("last", i), token) })
		}
		group.Wait()
		wantError(t, errors.Join(errs...), protocol.CodeConflict, "256")
		if listed, err := v.List(t.Context(), alice); len(listed) != protocol.MaxSecretsPerKey {
			t.Errorf("the key has %d: %v", len(listed), err)
		}
		put(t, v, alice, "s0")
		put(t, v, admin, "s0")
	})
}

func TestProcessesThatStartAtOnceAgreeOnOneKeyAndOneAuthority(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		key := ""
		if s.records.Shared() {
			key = firstKey
		}
		var group sync.WaitGroup
		authorities, errs := make([]*egress.Authority, 8), make([]error, 16)
		for i := range authorities {
			group.Go(func() { _, errs[i] = s.vault(key).Put(t.Context(), alice, fmt.Sprint("s", i), token) })
			group.Go(func() { authorities[i], errs[8+i] = s.vault(key).Authority(t.Context()) })
		}
		group.Wait()
		must(t, errors.Join(errs...))
		for i, authority := range authorities {
			wantValue(t, s.vault(key), fmt.Sprint("s", i), token.Value)
			if !authority.Certificate().Equal(authorities[0].Certificate()) {
				t.Error("there are two authorities")
			}
		}
	})
}

func TestTheKeyIsAPrivateFileMadeAtFirstNeedWhoseTextWorksAsTheVariable(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	v, path := s.vault(""), s.dir.Path(vault.KeyFile)
	must(t, v.CheckKey(t.Context()))
	wantNone(t, v, alice.KeyID, "github")
	if _, err := os.Stat(path); err == nil {
		t.Error("the file was made before any secret")
	}
	put(t, v, alice, "github")
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Fatalf("the file: %v, %v", info, err)
	}
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, os.Remove(path))
	wantValue(t, s.vault(strings.TrimSpace(string(text))), "github", token.Value)
}

func TestTheDatabaseHoldsNoValueAndNoPrivateKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	v := s.vault("")
	put(t, v, alice, "github")
	secret, err := s.records.GetSecret(t.Context(), alice.KeyID, "github")
	must(t, err)
	authority, err := s.records.GetAuthority(t.Context())
	must(t, err)
	stored := string(secret.Ciphertext) + string(authority.Ciphertext)
	if strings.Contains(stored, token.Value) || strings.Contains(stored, "-----BEGIN") {
		t.Errorf("stored: %q", stored)
	}
}

func TestAVaultThatLacksTheKeyNamesItAndMakesNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	running, path := s.vault(""), s.dir.Path(vault.KeyFile)
	put(t, running, alice, "github")
	wantValue(t, running, "github", token.Value)
	record, err := s.records.GetAuthority(t.Context())
	must(t, err)
	must(t, os.Rename(path, path+".backup"))

	_, err = running.Put(t.Context(), alice, "new", token)
	wantError(t, err, protocol.CodeInternal, vault.KeyFile)
	restarted := s.vault("")
	for v, reason := range map[*vault.Vault]string{
		restarted:          "is not set, and the file secrets.key in the data directory is missing",
		s.vault(secondKey): config.SecretsKeyVariable + " holds the key ",
		s.vault("short"):   config.SecretsKeyVariable + " has fewer than 32 characters",
	} {
		_, getErr := v.Get(t.Context(), alice.KeyID, "github")
		_, putErr := v.Put(t.Context(), alice, "github", token)
		_, authorityErr := v.Authority(t.Context())
		for _, err := range []error{getErr, putErr, authorityErr, v.CheckKey(t.Context())} {
			wantError(t, err, protocol.CodeInternal, reason, "spaces secrets reset "+record.Fingerprint)
		}
		if listed, err := v.List(t.Context(), alice); len(listed) != 1 {
			t.Errorf("listed %v, %v", listed, err)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Fatal("a second key was made")
	}

	must(t, os.Rename(path+".backup", path))
	wantValue(t, restarted, "github", token.Value)
}

func TestAResetLetsANewKeyBeUsed(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		put(t, s.vault(firstKey), alice, "github")
		v := s.vault(secondKey)
		missing := regexp.MustCompile(`reset (\w+)`).FindStringSubmatch(fmt.Sprint(v.CheckKey(t.Context())))[1]
		if err := s.records.DeleteEncrypted(t.Context(), "another"); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("a reset with the wrong fingerprint: %v", err)
		}
		must(t, s.records.DeleteEncrypted(t.Context(), missing))
		wantNone(t, v, alice.KeyID, "github")
		put(t, v, alice, "github")
		wantValue(t, v, "github", token.Value)
	})
}

func TestReplicasAreToldToShareAKeyAndNoneMakesItsOwn(t *testing.T) {
	t.Parallel()
	s := newSite(t, storetest.Shared(t).NewDatabase(t))
	_, err := s.vault("").Put(t.Context(), alice, "github", token)
	wantError(t, err, protocol.CodeInternal, "every replica the same "+config.SecretsKeyVariable)
	if _, err := os.Stat(s.dir.Path(vault.KeyFile)); err == nil {
		t.Error("a replica made a key")
	}
}

func TestAValueIsOfNoUseInARecordThatWasAltered(t *testing.T) {
	t.Parallel()
	for change, read := range map[string][2]string{
		`hosts = '["example.org"]'`: {"alice", "github"},
		`header = 'Cookie: {}'`:     {"alice", "github"},
		`key_id = 'bob'`:            {"bob", "github"},
		`name = 'gitlab'`:           {"alice", "gitlab"},
	} {
		s := newSite(t, "")
		v := s.vault(firstKey)
		put(t, v, alice, "github")
		db, err := sql.Open("sqlite", s.dir.Path("spaces.db"))
		must(t, err)
		_, err = db.ExecContext(t.Context(), "UPDATE secrets SET "+change) //nolint:gosec // the text is above
		must(t, errors.Join(err, db.Close()))
		_, err = v.Get(t.Context(), read[0], read[1])
		wantError(t, err, protocol.CodeInternal, read[1], "altered")
	}
}

func TestAVaultWithNoStoreOpensOneOnlyForAStoredSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	put(t, s.vault(""), alice, "github")
	opened := 0
	v := vault.New(nil, s.dir, vault.Options{
		Local: []egress.Secret{{Name: "env:TOKEN", Value: "local", Hosts: token.Hosts}},
		OpenStore: func(ctx context.Context) (*store.Store, error) {
			opened++
			return store.Open(ctx, s.dir.Path("spaces.db"))
		},
	})
	defer func() { must(t, v.Close()) }()
	wantValue(t, v, "env:TOKEN", "local")
	first, err := v.Authority(t.Context())
	must(t, err)
	if second, err := v.Authority(t.Context()); second != first || opened > 0 {
		t.Errorf("a second authority (%v), or %d stores were opened", err, opened)
	}
	wantValue(t, v, "github", token.Value)
	if listed, err := v.List(t.Context(), alice); len(listed) != 2 || opened != 1 {
		t.Errorf("listed %v, %v from %d stores", listed, err, opened)
	}
	wantNone(t, vault.New(nil, s.dir, vault.Options{}), alice.KeyID, "github")
}
