package protocol

import (
	"strings"
	"time"
)

// An Image is what a space can start from: a root filesystem, shared or built by a key, or a snapshot of a space.
type Image struct {
	Name string    `json:"name"`
	Kind ImageKind `json:"kind" enum:"image,snapshot"`
	// KeyID names the API key that a snapshot or a built image belongs to.
	KeyID string `json:"keyId,omitempty" doc:"The API key that a snapshot or a built image belongs to."`
	// Size is in bytes. A snapshot's counts only what was written on top of its image.
	Size      int64     `json:"size" doc:"In bytes. A snapshot's counts only what was written on top of its image."`
	CreatedAt time.Time `json:"createdAt,omitzero"`
}

// ImageKind says where an image came from.
type ImageKind string

// The kinds of image.
const (
	KindImage    ImageKind = "image"
	KindSnapshot ImageKind = "snapshot"
)

// SnapshotOptions describe a snapshot to take.
type SnapshotOptions struct {
	Name string `json:"name" doc:"Up to 128 letters, digits and . _ - / :, beginning with a letter or a digit."`
}

// Validate checks the options. Its error is an *Error that names the field.
func (o SnapshotOptions) Validate() error {
	const (
		longest      = 128
		alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	)
	if o.Name == "" || len(o.Name) > longest || !strings.Contains(alphanumeric, o.Name[:1]) ||
		strings.Trim(o.Name, alphanumeric+"._-/:") != "" {
		return Invalid("name",
			"must be 1 to %d letters, digits and . _ - / :, beginning with a letter or a digit, not %s",
			longest, quote(o.Name))
	}
	return nil
}
