package egress

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"html"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minEncodedLength keeps the base64 of a short value from matching unrelated text.
const minEncodedLength = 12

// A replacement puts one text in place of another.
type replacement struct{ old, new string }

// A redactor turns the values of secrets back into their placeholders.
//
// It looks for all texts at once, in the manner of Wu and Manber: the last two bytes of a window tell how far
// that can move before it could hold the start of one. A search for each text in turn halves a download's speed.
type redactor struct {
	// pairs has the longest texts first.
	pairs []replacement
	// window is no longer than the shortest text.
	window int
	// lastEnd has, for the hash of two bytes, the last index within the window at which they end in any text.
	lastEnd [1 << 12]uint8
}

func hashPair(first, second byte) int { return int(first)<<4 ^ int(second) }

// newRedactor also makes the given replacements.
func newRedactor(secrets []Secret, more []replacement) *redactor {
	r := &redactor{pairs: slices.Clone(more), window: math.MaxUint8}
	for _, secret := range secrets {
		placeholder := Placeholder(secret.Name)
		for _, spelling := range spellings(secret.Value) {
			r.pairs = append(r.pairs, replacement{spelling, placeholder})
		}
	}
	slices.SortStableFunc(r.pairs, func(a, b replacement) int { return cmp.Compare(len(b.old), len(a.old)) })
	for _, pair := range r.pairs {
		r.window = min(r.window, len(pair.old))
	}
	for end := 1; end < r.window; end++ {
		for _, pair := range r.pairs {
			r.lastEnd[hashPair(pair.old[end-1], pair.old[end])] = uint8(end)
		}
	}
	return r
}

// spellings returns the ways in which servers commonly write a value: plain, in a URL, HTML, JSON and base64.
func spellings(value string) []string {
	inJSON := func(escapeHTML bool) string {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(escapeHTML)
		_ = encoder.Encode(value) // a string has no error
		return out.String()[len(`"`) : out.Len()-len("\"\n")]
	}
	all := []string{
		value, url.QueryEscape(value), escapeQuery(value), html.EscapeString(value),
		inJSON(true), inJSON(false), strings.ReplaceAll(inJSON(false), "/", `\/`),
	}
	// Base64 writes three bytes at a time, so it depends on where the value starts. Only whole groups are certain.
	for skipped := range min(3, len(value)) {
		groups := value[skipped : len(value)-(len(value)-skipped)%3]
		if encoded := base64.StdEncoding.EncodeToString([]byte(groups)); len(encoded) >= minEncodedLength {
			all = append(all, encoded)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(spelling string) bool { return spelling == "" })
}

func (r *redactor) text(text string) string {
	var out bytes.Buffer
	r.write(&out, []byte(text), true)
	return out.String()
}

// header also drops a field whose name holds a value, which HTTP would have recased.
func (r *redactor) header(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			values[i] = r.text(value)
		}
		if slices.ContainsFunc(r.pairs, func(pair replacement) bool {
			return minEncodedLength <= len(pair.old) && len(pair.old) <= len(name) &&
				strings.Contains(strings.ToLower(name), strings.ToLower(pair.old))
		}) {
			delete(header, name)
		}
	}
}

// write redacts in. Unless that is the last of the text, it returns the end that may be the start of a value.
func (r *redactor) write(out *bytes.Buffer, in []byte, last bool) (undecided []byte) {
	for end := -1; ; {
		if end < 0 {
			end = len(in)
			if !last {
				end = r.firstPartial(in)
			}
		}
		at, found := r.find(in, end)
		out.Write(in[:at])
		if found == nil {
			return in[at:]
		}
		out.WriteString(found.new)
		in, end = in[at+len(found.old):], end-at-len(found.old)
	}
}

// find returns the first text that starts before end, or else end and nil.
func (r *redactor) find(in []byte, end int) (at int, found *replacement) {
	last := r.window - 1
	for at < end && at+last < len(in) {
		if skip := last - int(r.lastEnd[hashPair(in[max(at+last-1, 0)], in[at+last])]); skip > 0 {
			at += skip
			continue
		}
		for i, pair := range r.pairs {
			if len(pair.old) <= len(in)-at && string(in[at:at+len(pair.old)]) == pair.old {
				return at, &r.pairs[i]
			}
		}
		at++
	}
	return end, nil
}

// firstPartial returns the first index from which the rest of in is the start of a text, or else len(in).
func (r *redactor) firstPartial(in []byte) int {
	first := len(in)
	for _, pair := range r.pairs {
		for at := max(0, len(in)-len(pair.old)+1); at < first; at++ {
			if in[at] == pair.old[0] && string(in[at:]) == pair.old[:len(in)-at] {
				first = at
			}
		}
	}
	return first
}

// A redactingReader holds back only bytes that may be the start of a value, so a stream is not delayed.
type redactingReader struct {
	redactor  *redactor
	in        io.Reader
	undecided []byte
	out       bytes.Buffer
	err       error
}

func (r *redactingReader) Read(p []byte) (int, error) {
	for r.out.Len() == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.in.Read(p)
		in := p[:n]
		if len(r.undecided) > 0 {
			in = append(r.undecided, in...)
		}
		// After any other error than EOF, what is undecided may be a value that was cut off.
		r.undecided = append(r.undecided[:0], r.redactor.write(&r.out, in, errors.Is(r.err, io.EOF))...)
	}
	if r.out.Len() == 0 {
		return 0, r.err
	}
	return r.out.Read(p)
}
