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
	// TTLSeconds is a fixed deadline, or zero for none. Without it the space expires 12 hours after its last use.
	TTLSeconds *int64 `json:"ttlSeconds,omitempty" minimum:"0" doc:"A fixed deadline, or zero for none. Without it the space expires 12 hours after its last use."`
	Image      string `json:"image,omitempty" doc:"The name of an image, or of one of the key's snapshots."`
	Limits     Limits `json:"limits,omitzero"`
	// User defaults to that of the snapshot, if Image is one, and else to UserAgent. Any other implies Sudo.
	User User `json:"user,omitempty" doc:"agent, root or an account of the image. By default that of the snapshot, if the image is one, and else agent. Any but agent implies sudo."`
	// Sudo makes the whole root writable, lets commands and file calls name a user, and provides the command sudo.
	Sudo bool `json:"sudo,omitempty" doc:"Make the whole root writable, let commands and file calls name a user, and provide the command sudo."`
	// Workdir is absolute. It defaults to that of the snapshot, if Image is one, and else to /workspace.
	Workdir string   `json:"workdir,omitempty" doc:"Where commands and kernels start, and what relative paths are relative to. By default that of the snapshot, if the image is one, and else /workspace."`
	Volumes []Volume `json:"volumes,omitempty"`
	// Capabilities names those that code in the space may import and call.
	Capabilities []string `json:"capabilities,omitempty" doc:"The names of those that code in the space may import and call."`
	// Secrets maps a variable to the name of a secret. The variable holds a placeholder for its value.
	Secrets map[string]string `json:"secrets,omitempty" doc:"Maps a variable to the name of a secret. The variable holds a placeholder for its value."`
}

// ForkOptions say how a fork differs from its source. Every field is optional.
type ForkOptions struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Env and Metadata are laid over the source's, key by key.
	Env      map[string]string `json:"env,omitempty"`
	Metadata map[string]any    `json:"metadata,omitempty"`
	// TTLSeconds is as in SpaceOptions, and counts from the fork.
	TTLSeconds *int64 `json:"ttlSeconds,omitempty" minimum:"0" doc:"A fixed deadline, or zero for none. Without it the space expires 12 hours after its last use."`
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
	User            User            `json:"user"`
	Sudo            bool            `json:"sudo"`
	Workdir         string          `json:"workdir"`
	Volumes         []Volume        `json:"volumes,omitempty"`
	// MaxTimeout is the most that an operation may ask for now, in milliseconds.
	MaxTimeout   int64          `json:"maxTimeout,omitempty" doc:"The most that an operation may ask for now, in milliseconds."`
	Capabilities []string       `json:"capabilities"`
	Metadata     map[string]any `json:"metadata"`
	CreatedAt    time.Time      `json:"createdAt"`
	// Secrets maps a variable to the name of a secret, and SecretHosts maps it to the hosts that get its value.
	Secrets     map[string]string   `json:"secrets,omitempty" doc:"Maps a variable to the name of a secret."`
	SecretHosts map[string][]string `json:"secretHosts,omitempty" doc:"Maps each variable in secrets to the hosts that get its value. Lists of spaces leave it out."`
	// SecretHeaders maps a variable to the name of the header that its secret sets, if it sets one.
	SecretHeaders map[string]string `json:"secretHeaders,omitempty" doc:"Maps a variable in secrets to the name of the header that its secret sets, if it sets one."`
	// ExpiresAt is nil for a space that never expires. Each use postpones it, unless TTLSeconds was given.
	ExpiresAt   *time.Time `json:"expiresAt" nullable:"true"`
	DestroyedAt *time.Time `json:"destroyedAt,omitempty"`
	// Frozen is set for a paused space whose processes were kept.
	Frozen bool `json:"frozen,omitempty" doc:"The space is paused, and its processes were kept."`
	// Interruption is the latest, if there has been one.
	Interruption *Interruption `json:"interruption,omitempty"`
}

// PauseOptions say how to pause a space.
type PauseOptions struct {
	// KeepProcesses freezes the processes instead of ending them.
	KeepProcesses bool `json:"keepProcesses,omitempty" doc:"Freezes the processes instead of ending them. They keep their memory, and go on at the next use."`
}

// An Interruption tells that a space's processes were ended unasked, as when a cluster takes its sandbox away.
type Interruption struct {
	Reason string    `json:"reason" doc:"In a cluster's own words, where it gave any."`
	At     time.Time `json:"at"`
	// FilesLost says that the files went too, and the space was destroyed for that.
	FilesLost bool `json:"filesLost" doc:"The files went too, and the space was destroyed for that."`
}
