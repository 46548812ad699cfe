package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxCapabilities        = 64
	maxCapabilityNameBytes = 64
	maxTools               = 1000
	maxOfferBytes          = 4 << 20
)

// Validate checks the offer, but not its schemas: an odd one only checks less.
// Its error is an *Error that names the first place at fault.
func (o CapabilityOffer) Validate() error {
	err := cmp.Or(checkCapabilityName("name", o.Name), checkText("description", o.Description, maxDescriptionBytes))
	if err != nil {
		return err
	}
	if len(o.Tools) == 0 || len(o.Tools) > maxTools {
		return Invalid("tools", "must have from 1 to %d entries, not %d", maxTools, len(o.Tools))
	}
	size := 0
	for i, tool := range o.Tools {
		place := fmt.Sprintf("tools[%d].name", i)
		if tool.Name == "" {
			return Invalid(place, "is required")
		}
		if err := checkLabel(place, tool.Name, maxLabelBytes); err != nil {
			return err
		}
		if slices.ContainsFunc(o.Tools[:i], func(earlier Tool) bool { return earlier.Name == tool.Name }) {
			return Invalid(place, "%s is given twice; give each tool its own name", quote(tool.Name))
		}
		size += len(tool.Description) + len(tool.InputSchema) + len(tool.OutputSchema)
	}
	if size > maxOfferBytes {
		return Invalid("tools",
			"hold %d bytes of descriptions and schemas, over the limit of %d MiB", size, maxOfferBytes>>20)
	}
	return nil
}

// checkCapabilityName admits what can name a directory, and an import in each language.
func checkCapabilityName(field, name string) *Error {
	if name == "" || len(name) > maxCapabilityNameBytes || name[0] < 'a' || strings.Contains(name+"-", "--") ||
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return Invalid(field,
			"must be up to %d lower-case letters, digits and single hyphens, "+
				"beginning with a letter, such as my-crm, not %s", maxCapabilityNameBytes, quote(name))
	}
	return nil
}

func checkGrants(names []string) *Error {
	if len(names) > maxCapabilities {
		return Invalid("", "has %d entries, over the limit of %d", len(names), maxCapabilities)
	}
	for i, name := range names {
		if err := checkCapabilityName(fmt.Sprintf("[%d]", i), name); err != nil {
			return err
		}
	}
	return nil
}
