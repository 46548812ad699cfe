package egress

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// randomText joins up to most of the parts.
func randomText(random *rand.Rand, most int, parts ...string) (text string) {
	for range random.IntN(most + 1) {
		text += parts[random.IntN(len(parts))]
	}
	return text
}

func TestAServerReadsTheValueWhereverThePlaceholderStood(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	first, second, foreign := Placeholder("first"), Placeholder("second"), Placeholder("foreign")
	marks := strings.Split(`a|Z|0| |+|&|=|%|#|/|:|;|"|\|é|{}|$1|%20`, "|")
	for range 2000 {
		secrets := []Secret{
			{Name: "first", Value: "<" + randomText(random, 6, append(marks, second)...) + ">"},
			{Name: "second", Value: "[" + randomText(random, 6, append(marks, first)...) + "]"},
		}
		text := func() string {
			return "(" + randomText(random, 4, append(marks, first, second, first, second, foreign, first[:20])...) + ")"
		}
		query, header, password, path, body := text(), text(), text(), text(), text()
		request := httptest.NewRequest(http.MethodPost,
			"https://api.test/"+url.PathEscape(path)+"?"+url.Values{"q": {query}, "z": {"1"}}.Encode(),
			strings.NewReader(body))
		request.RequestURI = ""
		request.Header.Set("X-Key", header)
		request.SetBasicAuth("me", password)
		injected := must(inject(request, secrets))

		var sent bytes.Buffer
		_ = request.Write(&sent)
		got := must(http.ReadRequest(bufio.NewReader(&sent)))
		_, gotPassword, _ := got.BasicAuth()
		fill := strings.NewReplacer(first, secrets[0].Value, second, secrets[1].Value).Replace
		gotAll := []any{got.URL.Query(), got.Header.Get("X-Key"), gotPassword, got.URL.Path, must(io.ReadAll(got.Body))}
		want := []any{url.Values{"q": {fill(query)}, "z": {"1"}}, fill(header), fill(password), "/" + path, []byte(body)}
		if !reflect.DeepEqual(gotAll, want) {
			t.Fatalf("with %+v got\n%q, want\n%q", secrets, gotAll, want)
		}
		for _, secret := range secrets {
			if slices.Contains(injected.used, secret.Name) != strings.Contains(query+header+password, Placeholder(secret.Name)) {
				t.Fatalf("%q were used for %q", injected.used, query+header+password)
			}
		}
	}
}

func TestASecretsHeaderReplacesTheClients(t *testing.T) {
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header["X-Api-Key"] = []string{"mine", "also mine"}
	injected := must(inject(request, []Secret{{Name: "key", Value: "{}!", Header: "x-api-key:  Key {}"}}))
	if !slices.Equal(request.Header["X-Api-Key"], []string{"Key {}!"}) || !slices.Equal(injected.used, []string{"key"}) {
		t.Errorf("got %v, and %q were used", request.Header, injected.used)
	}
}

func TestARequestFullOfPlaceholdersIsRefused(t *testing.T) {
	request := httptest.NewRequest(http.MethodGet, "/?"+strings.Repeat(placeholder, maxPlaceholders), nil)
	request.Header.Set("X-Key", placeholder)
	if _, err := inject(request, []Secret{{Name: "token", Value: token}}); !errors.Is(err, errTooManyPlaceholders) {
		t.Errorf("got %v", err)
	}
}

// FuzzInject checks that no request and no valid value can change where a request goes, or its shape.
func FuzzInject(f *testing.F) {
	f.Add("GET /@?a=@&b HTTP/1.1\r\nHost: api.test\r\nX-Key: a@b\r\n\r\n", "v&b=1 #")
	f.Add("POST /?@ HTTP/1.1\r\nHost: api.test\r\nContent-Length: 3\r\nAuthorization: bAsic  "+
		base64.StdEncoding.EncodeToString([]byte("x:"+placeholder))+"\r\n\r\nabc", "é:\t%")
	f.Fuzz(func(t *testing.T, raw, value string) {
		read := func() (*http.Request, error) {
			return http.ReadRequest(bufio.NewReader(strings.NewReader(strings.ReplaceAll(raw, "@", placeholder))))
		}
		before, err := read()
		if err != nil || (protocol.SecretOptions{Value: value, Hosts: []string{"api.test"}}).Validate() != nil {
			return
		}
		after := must(read())
		injected, err := inject(after, []Secret{{Name: "token", Value: value}})
		if err != nil {
			return
		}
		shape := func(r *http.Request) any {
			rest := *r.URL
			rest.RawQuery = ""
			counts := map[string]int{}
			for _, mark := range strings.Split("& = # ; + ?", " ") {
				counts[mark] = strings.Count(r.URL.RawQuery, mark)
			}
			for name, values := range r.Header {
				counts[name] = len(values) + strings.Count(strings.Join(values, ""), "\n")
			}
			return []any{r.Method, r.Host, rest, counts}
		}
		if !reflect.DeepEqual(shape(before), shape(after)) {
			t.Errorf("%v became %v", shape(before), shape(after))
		}
		same := before.URL.RawQuery == after.URL.RawQuery && reflect.DeepEqual(before.Header, after.Header)
		if same != (len(injected.used) == 0) && value != placeholder {
			t.Errorf("%q were used, and the request is the same: %t", injected.used, same)
		}
	})
}
