package protocol

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"
)

const (
	maxLabelBytes       = 256
	maxImageBytes       = 512
	maxDescriptionBytes = 4096
	maxMetadataBytes    = 64 << 10
)

// Validate checks the options, but for the policy and its rules, which only a
// server can. Its error is an *Error that names the first place at fault.
func (o SpaceOptions) Validate() error { return o.validate().orNil() }

// Validate checks the update. Its error is an *Error that names the first
// place at fault.
func (u SpaceUpdate) Validate() error {
	options := SpaceOptions{Metadata: u.Metadata, Limits: u.Limits}
	if u.Name != nil {
		options.Name = *u.Name
	}
	if u.Description != nil {
		options.Description = *u.Description
	}
	return options.Validate()
}

// Validate checks the options. Its error is an *Error that names the first
// place at fault.
func (o ForkOptions) Validate() error {
	return SpaceOptions{
		Name: o.Name, Description: o.Description, Env: o.Env, Metadata: o.Metadata, TTLSeconds: o.TTLSeconds,
	}.Validate()
}

// Validate checks the answer. Its error is an *Error that names the first
// place at fault.
func (r Resumption) Validate() error {
	answer := r.Approval
	switch {
	case answer.OperationID == "":
		return Invalid("approval.operationId", "is required; the run's pendingApproval gives it")
	case answer.Decision != Approved && answer.Decision != Denied:
		return Invalid("approval.decision", "must be %q or %q, not %s", Approved, Denied, quote(answer.Decision))
	default:
		return cmp.Or(checkLabel("operationId", answer.OperationID, maxIDBytes),
			checkText("reason", answer.Reason, maxDescriptionBytes)).within("approval").orNil()
	}
}

func (o SpaceOptions) validate() *Error {
	var ttl int64
	if o.TTLSeconds != nil {
		ttl = *o.TTLSeconds
	}
	return cmp.Or(
		checkLabel("name", o.Name, maxLabelBytes),
		checkText("description", o.Description, maxDescriptionBytes),
		checkLabel("policy", o.Policy, maxLabelBytes),
		checkLabel("image", o.Image, maxImageBytes),
		checkEnv(o.Env).within("env"),
		checkMetadata(o.Metadata).within("metadata"),
		checkRange("ttlSeconds", ttl, 0, maxSeconds),
		o.Limits.validate().within("limits"),
		o.User.validate(),
		checkWorkdir(o.Workdir),
		checkVolumes(o.Volumes).within("volumes"),
		checkGrants(o.Capabilities).within("capabilities"),
		o.checkSecrets().within("secrets"),
	)
}

// maxGrantedSecrets is low, since each of a space's secrets is read for every request to one of their hosts.
const maxGrantedSecrets = 32

func (o SpaceOptions) checkSecrets() *Error {
	if len(o.Secrets) > maxGrantedSecrets {
		return tooMany(maxGrantedSecrets)
	}
	for _, variable := range slices.Sorted(maps.Keys(o.Secrets)) {
		if _, both := o.Env[variable]; both {
			return Invalid(fieldPath(variable), "is in env too; give the variable once")
		}
		if o.Secrets[variable] == "" {
			return Invalid(fieldPath(variable), "must be the name of a secret")
		}
		if err := checkLabel(fieldPath(variable), o.Secrets[variable], maxLabelBytes); err != nil {
			return err
		}
	}
	return checkEnv(o.Secrets)
}

func checkWorkdir(dir string) *Error {
	if dir != "" && !strings.HasPrefix(dir, "/") {
		return Invalid("workdir", "must be an absolute path, not %s", quote(dir))
	}
	return checkLabel("workdir", dir, maxPathBytes)
}

// The upper bounds only rule out overflow. The operator sets the real ceilings.
func (l Limits) validate() *Error {
	return cmp.Or(
		checkRange("memoryMb", l.MemoryMB, 16, 1<<30),
		checkRange("cpus", l.CPUs, 0.01, 1<<16),
		checkRange("processes", l.Processes, 4, 1<<22),
		checkRange("diskMb", l.DiskMB, 16, 1<<30),
	)
}

func checkMetadata(metadata map[string]any) *Error {
	if len(metadata) == 0 {
		return nil
	}
	for key := range metadata {
		if key == "" {
			return Invalid("", "holds an empty key")
		}
		if err := checkLabel(fieldPath(key), key, maxLabelBytes); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(metadata)
	if err != nil {
		return Invalid("", "cannot be written as JSON: %v", err)
	}
	if len(encoded) > maxMetadataBytes {
		return Invalid("", "is %d bytes as JSON, over the limit of %d KiB", len(encoded), maxMetadataBytes>>10)
	}
	return nil
}

// checkLabel is for text that is shown on one line, in a terminal too.
func checkLabel(field, text string, limit int) *Error {
	if err := checkText(field, text, limit); err != nil {
		return err
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return Invalid(field, "holds a control character")
	}
	return nil
}

func checkText(field, text string, limit int) *Error {
	if len(text) > limit {
		return Invalid(field, "is %d bytes, over the limit of %d", len(text), limit)
	}
	if strings.ContainsRune(text, 0) {
		return Invalid(field, "holds a NUL character")
	}
	return nil
}
