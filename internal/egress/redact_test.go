package egress

import (
	"encoding/base64"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestRedactionDoesNotDependOnHowABodyIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		// With two letters, values overlap themselves and each other.
		hide := newRedactor([]Secret{
			{Name: "one", Value: "x" + randomText(random, 5, "x", "y")},
			{Name: "two", Value: randomText(random, 5, "x", "y") + "y"},
		}, nil)
		var pairs []string
		for _, pair := range hide.pairs {
			pairs = append(pairs, pair.old, pair.new)
		}
		var whole string
		var pieces []io.Reader
		for range random.IntN(8) {
			piece := randomText(random, 6, "x", "y", "x", "y", " ")
			whole, pieces = whole+piece, append(pieces, strings.NewReader(piece))
		}
		got := must(io.ReadAll(&redactingReader{redactor: hide, in: io.MultiReader(pieces...)}))
		if want := strings.NewReplacer(pairs...).Replace(whole); string(got) != want {
			t.Fatalf("%v made %q of %q, want %q", hide.pairs, got, whole, want)
		}
	}
}

func TestAValueIsFoundInItsUsualEncodings(t *testing.T) {
	const value = `a/b+c "d"&0123456789`
	hide := newRedactor([]Secret{{Name: "token", Value: value}}, nil)
	for _, text := range []string{
		value, `a%2Fb%2Bc+%22d%22%260123456789`, `a%2Fb%2Bc%20%22d%22%260123456789`, `a/b+c \"d\"&0123456789`,
		`a\/b+c \"d\"&0123456789`, `a/b+c \"d\"\u00260123456789`, `a/b+c &#34;d&#34;&amp;0123456789`,
	} {
		if got := hide.text(text); got != placeholder {
			t.Errorf("%s became %s", text, got)
		}
	}
	for _, user := range []string{":", "x:", "me:"} {
		if got := hide.text(base64.StdEncoding.EncodeToString([]byte(user + value))); !strings.Contains(got, placeholder) {
			t.Errorf("after %q, its base64 became %s", user, got)
		}
	}
}
