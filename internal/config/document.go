package config

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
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
// file's rules, except that no-break spaces stay: they may be a Text's content.
// An error gives the file, the line and the place.
func Decode(name string, text []byte, into Document) error {
	err := decodeDocument(name, text, into)
	if err == nil {
		return nil
	}
	if at := regexp.MustCompile(`(?m)(^ *-?|:)\x{a0}`).FindIndex(text); at != nil {
		return fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space",
			err, 1+bytes.Count(text[:at[0]], []byte("\n")))
	}
	return err
}

func decodeDocument(name string, text []byte, into Document) error {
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

func parseInteger(text string) (int64, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return number, nil
}
