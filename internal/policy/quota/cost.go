package quota

import "unicode/utf8"

// What JSON costs in memory, for a Reservation.
const (
	// BodyCopies counts a body's text, its decoded strings, and the bytes that are made of those.
	BodyCopies = 4
	// AnswerCopies counts an answer's values, its text, the encoder's buffer and the database's.
	AnswerCopies = 4
	// bytesPerValue is for the worst case, an array of small objects.
	bytesPerValue = 200
)

// ValuesCost is what the decoded values of a JSON text cost beyond its length.
func ValuesCost(text []byte) int64 {
	// protocol.Decode stops there.
	const maxValues = 1 << 20
	values, _ := MeasureJSON(text)
	return int64(min(values, maxValues)) * bytesPerValue
}

// TextCost is what it costs to answer with data as a string, which JSON may make six times as long.
func TextCost(data []byte) int64 {
	size := len(data)
	if !utf8.Valid(data) { // replacement characters, and base64 beside them
		size *= 4
	}
	for _, c := range data {
		if c < ' ' && c != '\n' {
			size += len(`\u0000`) - 1
		}
	}
	return AnswerCopies * int64(size)
}

// MeasureJSON returns about how many values a text holds, and how deep they nest.
func MeasureJSON(text []byte) (values, deepest int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			values, deepest = values+1, max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		case c == ',':
			values++
		}
	}
	return values, deepest
}
