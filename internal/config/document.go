package config

import (
	"errors"
	"reflect"
	"strconv"
)

// Text is a string of a document that keeps the white space around it, as a
// program or a file's content must.
type Text string

// A Document is the shape of a YAML file. Its json tags name the keys.
type Document interface {
	// Validate's error begins with the place at fault, such as tasks[2].id.
	Validate() error
}

// Decode fills a document from the text of the named file, by the config
// file's rules. An error gives the file, the line and the place.
func Decode(name string, text []byte, into Document) error {
	f, entries, err := parseText(name, text)
	if err != nil {
		return err
	}
	if err := f.readFields(entries, fieldsOf(reflect.ValueOf(into).Elem()), ""); err != nil {
		return err
	}
	if err := into.Validate(); err != nil {
		return f.locate(err, "")
	}
	return nil
}

func parseWhole(text string) (int64, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return number, nil
}
