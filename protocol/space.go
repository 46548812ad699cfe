package protocol

import "time"

// SpaceStatus is where a space stands in its life.
type SpaceStatus string

// The statuses of a space.
const (
	SpaceCreating  SpaceStatus = "creating"
	SpaceReady     SpaceStatus = "ready"
	SpaceRunning   SpaceStatus = "running"
	SpacePaused    SpaceStatus = "paused"
	SpaceDestroyed SpaceStatus = "destroyed"
)

// Limits bound what a space may use. In a request, zero means the default, or
// no change.
type Limits struct {
	MemoryMB  int     `json:"memoryMb,omitempty"`
	CPUs      float64 `json:"cpus,omitempty"`
	Processes int     `json:"processes,omitempty"`
	DiskMB    int     `json:"diskMb,omitempty"`
}

// DefaultLimits returns the limits of a space that asks for none.
func DefaultLimits() Limits {
	return Limits{MemoryMB: 1024, CPUs: 1, Processes: 512, DiskMB: 2048}
}

// SpaceOptions describe a space to create. Every field is optional.
type SpaceOptions struct {
	Name            string            `json:"name,omitempty"`
	Description     string            `json:"description,omitempty"`
	Policy          string            `json:"policy,omitempty" doc:"restrictive, standard (the default), permissive, or one that the server's configuration names."`
	PolicyOverrides PolicyOverrides   `json:"policyOverrides,omitzero"`
	Env             map[string]string `json:"env,omitempty"`
	Metadata        map[string]any    `json:"metadata,omitempty"`
	// TTLSeconds defaults to 12 hours. Zero means that the space never expires.
	TTLSeconds *int64 `json:"ttlSeconds,omitempty" minimum:"0" doc:"12 hours by default. Zero means that the space never expires."`
	Image      string `json:"image,omitempty"`
	Limits     Limits `json:"limits,omitzero"`
}

// A SpaceUpdate changes the fields that it gives.
type SpaceUpdate struct {
	Name        *string `json:"name,omitempty"`
	Description *string `json:"description,omitempty"`
	// Metadata is merged key by key, and a null value removes its key.
	Metadata map[string]any `json:"metadata,omitempty"`
	Limits   Limits         `json:"limits,omitzero"`
	// PolicyOverrides are laid over the space's own, field by field.
	PolicyOverrides PolicyOverrides `json:"policyOverrides,omitzero"`
}

// A Space is an isolated environment with a workspace, limits and a policy.
type Space struct {
	ID              string          `json:"id"`
	Name            string          `json:"name"`
	Description     string          `json:"description,omitempty"`
	Status          SpaceStatus     `json:"status" enum:"creating,ready,running,paused,destroyed"`
	Policy          string          `json:"policy"`
	PolicyOverrides PolicyOverrides `json:"policyOverrides,omitzero"`
	Image           string          `json:"image"`
	Limits          Limits          `json:"limits"`
	Capabilities    []string        `json:"capabilities"`
	Metadata        map[string]any  `json:"metadata"`
	CreatedAt       time.Time       `json:"createdAt"`
	// ExpiresAt is nil for a space that never expires.
	ExpiresAt   *time.Time `json:"expiresAt" nullable:"true"`
	DestroyedAt *time.Time `json:"destroyedAt,omitempty"`
}
