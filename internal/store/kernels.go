package store

import "context"

// A Kernel names one of a space's kernels, or with Session, one of its shell sessions.
type Kernel struct {
	Context  string `json:"context"`
	Language string `json:"language"`
	Session  bool   `json:"session,omitempty"`
}

// SetKernels records which kernels of a space have state.
func (s *Store) SetKernels(ctx context.Context, spaceID string, kernels []Kernel) error {
	return s.exec(ctx, "SetKernels", spaceID, jsonText{append([]Kernel{}, kernels...)})
}

// KernelsOf returns what SetKernels recorded for one space.
func (s *Store) KernelsOf(ctx context.Context, spaceID string) ([]Kernel, error) {
	return queryOne(ctx, s, scanJSON[[]Kernel], "KernelsOfSpace", spaceID)
}

// Kernels returns what SetKernels recorded for the live spaces, by their ids.
func (s *Store) Kernels(ctx context.Context) (map[string][]Kernel, error) {
	bySpace := map[string][]Kernel{}
	var id string
	scan := func(r row) (kernels []Kernel, err error) {
		err = r.Scan(&id, jsonText{&kernels})
		return kernels, err
	}
	return bySpace, queryEach(ctx, s, scan, func(kernels []Kernel) bool {
		bySpace[id] = kernels
		return true
	}, "KernelsOfLiveSpaces")
}
