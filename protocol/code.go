package protocol

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"time"
)

// DefaultContext is the context of a code operation that names none.
const DefaultContext = "default"

const maxKernelNameBytes = 64

// A CellResult is a value or a display of a cell, in each form that it has, by MIME
// type. JSON types hold JSON, binary ones base64, and the others text.
type CellResult map[string]any

// UnmarshalJSON keeps numbers as json.Number, since a float64 would round large integers.
func (r *CellResult) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(r))
}

// CellOutputResult is the type of a CellOutput that stands for a result.
const CellOutputResult = "result"

// A CellOutput is one part of what a notebook would show under a cell: printed text, or a result.
type CellOutput struct {
	// Type is "stdout", "stderr" or CellOutputResult.
	Type string `json:"type" enum:"stdout,stderr,result"`
	Text string `json:"text,omitempty" doc:"For stdout and stderr."`
	// Index is a result's place in the event's Results.
	Index *int `json:"index,omitempty" doc:"A result's place in the event's results."`
	// Main marks the value of the cell's last expression.
	Main bool `json:"main,omitempty" doc:"The result is the value of the cell's last expression."`
}

// The actions of a Display.
const (
	DisplayShow   = "show"
	DisplayUpdate = "update"
	DisplayClear  = "clear"
)

// A Display changes what a running cell shows. It adds a result, replaces the results that have its ID, or
// clears all that the cell has shown and printed.
type Display struct {
	Action string     `json:"action" enum:"show,update,clear"`
	Result CellResult `json:"result,omitempty"`
	// Main marks the value of the cell's last expression.
	Main bool `json:"main,omitempty" doc:"The result is the value of the cell's last expression."`
	// ID is set for a result that the cell may update.
	ID string `json:"id,omitempty" doc:"Set for a result that the cell may update."`
}

// An Exception is what ended a cell early.
type Exception struct {
	Name      string `json:"name" doc:"KernelDied if the kernel ended."`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// A Kernel keeps the state of one context and language between code operations.
type Kernel struct {
	Context  string `json:"context"`
	Language string `json:"language"`
	// Kernel is "ipykernel", "builtin", "node", "bun", "bash" or the name of a kernelspec.
	Kernel    string    `json:"kernel" doc:"ipykernel, builtin, node, bun, bash or the name of a kernelspec."`
	Status    string    `json:"status" enum:"idle,busy"`
	StartedAt time.Time `json:"startedAt"`
}

func (o Operation) validateCode() *Error {
	switch {
	case o.Code == "":
		return Invalid("code", "is required, and must not be empty")
	case len(o.Code) > MaxCommandBytes:
		return fieldError(CodeTooLarge, "code",
			"is %d bytes, over the limit of %d MiB; write the data to a file with createFile and read that",
			len(o.Code), MaxCommandBytes>>20)
	}
	return cmp.Or(checkKernelName("language", o.Language, "._-+#"), checkKernelName("context", o.Context, "._-"),
		checkRange("timeout", o.Timeout, 1, maxSeconds*1000))
}

func checkKernelName(field, name, marks string) *Error {
	foreign := func(c rune) bool { return !isIdentifier("_"+string(c)) && !strings.ContainsRune(marks, c) }
	if len(name) > maxKernelNameBytes || strings.HasPrefix(name, ".") || strings.ContainsFunc(name, foreign) {
		return Invalid(field, "%s is not a name: use up to %d letters, digits and any of %q, and no dot first",
			quote(name), maxKernelNameBytes, marks)
	}
	return nil
}
