package protocol

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// maxValues bounds the memory that a body of many tiny values can claim.
const maxValues = 1 << 20

// maxExactInteger is where a float64 starts to skip whole numbers.
const maxExactInteger = 1 << 53

// A reader fills Go values from text that is known to be valid JSON.
type reader struct {
	text          []byte
	offset        int
	depth, values int
}

// read fills target from the next value. tag belongs to the struct field that target is, if any.
func (r *reader) read(target reflect.Value, tag reflect.StructTag) *Error {
	r.values++
	if r.values > maxValues {
		return Invalid("", "the JSON holds more than the limit of %d values", maxValues)
	}
	found, kind := describe(r.peek()), target.Kind()
	switch {
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return r.read(target.Elem(), tag)
	case kind == reflect.Interface:
		return r.readAny(target, found)
	case target.Type() == reflect.TypeFor[json.RawMessage]():
		return r.readRaw(target)
	case found == aString && target.Type() == reflect.TypeFor[Volume]():
		return r.read(target.FieldByName("Name"), tag)
	case found != expectation(target):
		return Invalid("", "must be %s, not %s", expectation(target), found)
	case kind == reflect.Struct:
		return r.readStruct(target)
	case kind == reflect.Map:
		return r.readMap(target)
	case kind == reflect.Slice:
		return r.readSlice(target, tag)
	case kind == reflect.String:
		text, err := r.string()
		target.SetString(text)
		return err
	case kind == reflect.Bool:
		target.SetBool(r.literal() == "true")
		return nil
	}
	return setNumber(target, r.literal())
}

const (
	anObject = "an object"
	anArray  = "an array"
	aString  = "a string"
	aNumber  = "a number"
	aBoolean = "a boolean"
	null     = "null"
)

func describe(first byte) string {
	switch first {
	case '{':
		return anObject
	case '[':
		return anArray
	case '"':
		return aString
	case 't', 'f':
		return aBoolean
	case 'n':
		return null
	}
	return aNumber
}

func expectation(target reflect.Value) string {
	kind := target.Kind()
	switch {
	case kind == reflect.Struct, kind == reflect.Map:
		return anObject
	case kind == reflect.Slice:
		return anArray
	case kind == reflect.String:
		return aString
	case kind == reflect.Bool:
		return aBoolean
	case target.CanInt(), target.CanFloat():
		return aNumber
	}
	return "a Go " + target.Type().String()
}

func setNumber(target reflect.Value, literal string) *Error {
	if target.CanInt() {
		if whole, err := strconv.ParseInt(literal, 10, target.Type().Bits()); err == nil {
			target.SetInt(whole)
			return nil
		}
	}
	number, err := strconv.ParseFloat(literal, 64)
	switch {
	case err == nil && target.CanFloat():
		target.SetFloat(number)
	case err != nil || math.Abs(number) > maxExactInteger || target.OverflowInt(int64(number)):
		return Invalid("", "%s is out of range", shorten(literal))
	case number != math.Trunc(number):
		return Invalid("", "must be a whole number, not %s", shorten(literal))
	default:
		target.SetInt(int64(number))
	}
	return nil
}

// readAny gives what encoding/json would, except that a whole number too large
// for a float64 keeps its digits as a json.Number.
func (r *reader) readAny(target reflect.Value, found string) *Error {
	var value any
	switch found {
	case null:
		r.literal()
		return nil
	case anObject:
		value = new(map[string]any)
	case anArray:
		value = new([]any)
	case aString:
		value = new(string)
	case aBoolean:
		value = new(bool)
	default:
		literal := r.literal()
		number, err := strconv.ParseFloat(literal, 64)
		switch {
		case errors.Is(err, strconv.ErrRange):
			return Invalid("", "%s is out of range", shorten(literal))
		case math.Abs(number) >= maxExactInteger && !strings.ContainsAny(literal, ".eE"):
			target.Set(reflect.ValueOf(json.Number(literal)))
		default:
			target.Set(reflect.ValueOf(number))
		}
		return nil
	}
	concrete := reflect.ValueOf(value).Elem()
	err := r.read(concrete, "")
	target.Set(concrete)
	return err
}

func (r *reader) readStruct(target reflect.Value) *Error {
	members := membersOf(target.Type())
	var seen, given, unknown []string
	err := r.eachKey(func(key string) *Error {
		i := slices.IndexFunc(members, func(m member) bool { return m.Name == key })
		switch {
		case i < 0:
			// Reported at the end, when an operation's type is known.
			if unknown == nil {
				unknown = []string{key}
			}
			r.skip()
			return nil
		case slices.Contains(seen, key):
			return Invalid("", "is given twice")
		}
		seen = append(seen, key)
		if r.skipNull() {
			return nil
		}
		given = append(given, key)
		return r.read(target.FieldByIndex(members[i].index), members[i].tag)
	})
	if err != nil {
		return err
	}
	if operation, ok := target.Addr().Interface().(*Operation); ok {
		return checkOperationKeys(operation.Type, append(unknown, given...))
	}
	fields := make([]Field, len(members))
	for i, member := range members {
		fields[i] = member.Field
	}
	if unknown != nil {
		return Invalid(fieldPath(unknown[0]), "unknown field; %s", suggest(unknown[0], fieldNames(fields)))
	}
	return checkRequired(fields, given)
}

func checkOperationKeys(operationType OperationType, keys []string) *Error {
	if operationType == "" && len(keys) > 0 && strings.EqualFold(keys[0], "type") && keys[0] != "type" {
		return Invalid(fieldPath(keys[0]), `unknown field; did you mean "type"?`)
	}
	own, err := operationType.knownFields()
	if err != nil {
		return err
	}
	for _, key := range keys {
		if indexOf(own, key) < 0 {
			return operationType.unknownField(key)
		}
	}
	return checkRequired(own, keys)
}

func checkRequired(fields []Field, given []string) *Error {
	for _, field := range fields {
		if field.Presence == Required && !slices.Contains(given, field.Name) {
			return Invalid(field.Name, "is required")
		}
	}
	return nil
}

func (r *reader) readMap(target reflect.Value) *Error {
	mapType := target.Type()
	target.Set(reflect.MakeMap(mapType))
	// In free-form JSON null is a value: it is how an update removes a key.
	keepsNull := mapType.Elem().Kind() == reflect.Interface
	return r.eachKey(func(name string) *Error {
		key := reflect.ValueOf(name).Convert(mapType.Key())
		if target.MapIndex(key).IsValid() {
			return Invalid("", "is given twice")
		}
		if !keepsNull && r.skipNull() {
			return nil
		}
		value := reflect.New(mapType.Elem()).Elem()
		err := r.read(value, "")
		target.SetMapIndex(key, value)
		return err
	})
}

func (r *reader) readSlice(target reflect.Value, tag reflect.StructTag) *Error {
	limit, err := strconv.Atoi(tag.Get("maxItems"))
	if err != nil {
		limit = maxValues
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, 0))
	return r.eachItem(func() *Error {
		i := target.Len()
		if i == limit {
			return tooMany(limit)
		}
		target.Grow(1)
		target.SetLen(i + 1)
		if err := r.read(target.Index(i), ""); err != nil {
			return err.within("[" + strconv.Itoa(i) + "]")
		}
		return nil
	})
}
