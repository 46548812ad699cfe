package protocol

import "time"

// RunStatus is where a run stands in its life.
type RunStatus string

// The statuses of a run. A run whose commands failed is still RunCompleted.
const (
	RunRunning          RunStatus = "running"
	RunCompleted        RunStatus = "completed"
	RunAwaitingApproval RunStatus = "awaiting_approval"
	RunCancelled        RunStatus = "cancelled"
	RunError            RunStatus = "error"
)

// A Run is the execution of one message.
type Run struct {
	ID      string `json:"id"`
	SpaceID string `json:"spaceId"`
	// InputID is the ID of the OneShot that the run answers.
	InputID         string           `json:"inputId,omitempty"`
	Status          RunStatus        `json:"status" enum:"running,completed,awaiting_approval,cancelled,error"`
	ProtocolVersion string           `json:"protocolVersion"`
	Events          []Event          `json:"events"`
	PendingApproval *PendingApproval `json:"pendingApproval,omitempty"`
	StartedAt       time.Time        `json:"startedAt"`
	CompletedAt     *time.Time       `json:"completedAt,omitempty"`
}

// Succeeded reports whether the run completed and all its operations succeeded.
func (r Run) Succeeded() bool {
	for _, event := range r.Events {
		if !event.Success && event.Type != EventApprovalRequired {
			return false
		}
	}
	return r.Status == RunCompleted
}
