package store

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// SQLite keeps any bytes as text, and PostgreSQL refuses NUL and invalid UTF-8.
// There, each such byte is stored as marker and two hex digits, and so is each
// byte of a marker in the text. It is a noncharacter, so other text stays as it is.
const marker = "\uffff"

func escape(text string) string {
	if utf8.ValidString(text) && strings.IndexByte(text, 0) < 0 && !strings.Contains(text, marker) {
		return text
	}
	var escaped []byte
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 || text[:size] == marker {
			escaped, size = hex.AppendEncode(append(escaped, marker...), []byte{text[0]}), 1
		} else {
			escaped = append(escaped, text[:size]...)
		}
		text = text[size:]
	}
	return string(escaped)
}

func unescape(escaped []byte) (text []byte) {
	for {
		before, after, found := bytes.Cut(escaped, []byte(marker))
		text = append(text, before...)
		if !found {
			return text
		}
		if decoded, err := hex.AppendDecode(text, after[:min(2, len(after))]); err == nil && len(after) >= 2 {
			text, escaped = decoded, after[2:]
		} else { // written by another program
			text, escaped = append(text, marker...), after
		}
	}
}

// An unescapedRow gives text as it was before escape.
type unescapedRow struct{ rows pgx.Rows }

func (r unescapedRow) Scan(columns ...any) error {
	fields, values := r.rows.FieldDescriptions(), slices.Clone(r.rows.RawValues())
	for i, value := range values {
		if fields[i].DataTypeOID == pgtype.TextOID && bytes.Contains(value, []byte(marker)) {
			values[i] = unescape(value)
		}
	}
	return pgx.ScanRow(r.rows.Conn().TypeMap(), fields, values, columns...)
}
