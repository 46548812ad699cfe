package wire

import "encoding/json"

// File names and arguments are bytes on Linux, and JSON strings would replace
// those that are not UTF-8. So they travel as base64.

type rawNames struct{ Path, Target []byte }

// MarshalJSON keeps the names' exact bytes.
func (f File) MarshalJSON() ([]byte, error) {
	type plain File
	return json.Marshal([2]any{plain(f), rawNames{[]byte(f.Path), []byte(f.Target)}})
}

// UnmarshalJSON reverses MarshalJSON.
func (f *File) UnmarshalJSON(data []byte) error {
	type plain File
	return unmarshalNamed(data, (*plain)(f), &f.Path, &f.Target)
}

// MarshalJSON keeps the names' exact bytes.
func (f FileInfo) MarshalJSON() ([]byte, error) {
	type plain FileInfo
	return json.Marshal([2]any{plain(f), rawNames{[]byte(f.Path), []byte(f.Target)}})
}

// UnmarshalJSON reverses MarshalJSON.
func (f *FileInfo) UnmarshalJSON(data []byte) error {
	type plain FileInfo
	return unmarshalNamed(data, (*plain)(f), &f.Path, &f.Target)
}

func unmarshalNamed(data []byte, rest any, path, target *string) error {
	var names rawNames
	err := json.Unmarshal(data, &[2]any{rest, &names})
	*path, *target = string(names.Path), string(names.Target)
	return err
}

// Arguments are a program's arguments.
type Arguments []string

// MarshalJSON keeps the arguments' exact bytes.
func (a Arguments) MarshalJSON() ([]byte, error) {
	raw := make([][]byte, len(a))
	for i, argument := range a {
		raw[i] = []byte(argument)
	}
	return json.Marshal(raw)
}

// UnmarshalJSON reverses MarshalJSON.
func (a *Arguments) UnmarshalJSON(data []byte) error {
	var raw [][]byte
	err := json.Unmarshal(data, &raw)
	for _, argument := range raw {
		*a = append(*a, string(argument))
	}
	return err
}
