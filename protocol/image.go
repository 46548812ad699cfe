package protocol

import "time"

// An Image is what a space can start from: a root filesystem, or a snapshot of a space.
type Image struct {
	Name string    `json:"name"`
	Kind ImageKind `json:"kind" enum:"image,snapshot"`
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
