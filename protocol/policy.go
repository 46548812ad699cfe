package protocol

import "time"

// PolicyOverrides replace single fields of a policy. A nil field, a nil list
// included, changes nothing; an empty list replaces the policy's with none.
type PolicyOverrides struct {
	Filesystem FilesystemPolicy `json:"filesystem,omitzero"`
	Shell      ShellPolicy      `json:"shell,omitzero"`
	Network    NetworkPolicy    `json:"network,omitzero"`
}

// A FilesystemPolicy governs file operations and the file routes.
type FilesystemPolicy struct {
	Enabled *bool `json:"enabled,omitempty"`
	// ReadOnly mounts the workspace read-only, and so binds programs too.
	ReadOnly     *bool    `json:"readOnly,omitempty" doc:"Mounts the workspace read-only, and so binds programs too."`
	MaxFileSize  *int64   `json:"maxFileSize,omitempty" minimum:"0" doc:"In bytes."`
	AllowedPaths []string `json:"allowedPaths,omitzero" doc:"As in .gitignore. [\"*\"] allows all."`
	BlockedPaths []string `json:"blockedPaths,omitzero" doc:"As in .gitignore."`
}

// A ShellPolicy governs commands. A pattern is a command with flags and
// arguments, such as "rm -r".
type ShellPolicy struct {
	Enabled          *bool    `json:"enabled,omitempty"`
	AllowedCommands  []string `json:"allowedCommands,omitzero" doc:"Patterns. [\"*\"] allows all."`
	BlockedPatterns  []string `json:"blockedPatterns,omitzero"`
	ApprovalRequired []string `json:"approvalRequired,omitzero"`
	// Timeout and MaxTimeout are in milliseconds.
	Timeout    *int64 `json:"timeout,omitempty" minimum:"1" doc:"An operation's default, in milliseconds."`
	MaxTimeout *int64 `json:"maxTimeout,omitempty" minimum:"1" doc:"In milliseconds."`
}

// A NetworkPolicy governs connections that leave a space. A rule is
// example.com, *.example.com or db.example.com:5432; without a port it means
// 80 and 443.
type NetworkPolicy struct {
	// Enabled defaults to true when AllowedDomains is given.
	Enabled        *bool    `json:"enabled,omitempty" doc:"True by default when allowedDomains is given."`
	AllowedDomains []string `json:"allowedDomains,omitzero"`
	BlockedDomains []string `json:"blockedDomains,omitzero"`
}

// A PendingApproval is an operation that waits for someone's answer.
type PendingApproval struct {
	OperationID   string        `json:"operationId"`
	OperationType OperationType `json:"operationType"`
	Reason        string        `json:"reason"`
	// Details show what would happen: the rule, and the operation's own fields.
	Details map[string]any `json:"details"`
}

// Decision is the answer to a PendingApproval.
type Decision string

// The decisions.
const (
	Approved Decision = "approved"
	Denied   Decision = "denied"
)

// An Approval answers a PendingApproval.
type Approval struct {
	OperationID string   `json:"operationId"`
	Decision    Decision `json:"decision" enum:"approved,denied"`
	Reason      string   `json:"reason,omitempty"`
}

// A Resumption lets a run that awaits approval go on.
type Resumption struct {
	Approval Approval `json:"approval"`
}

// AuditKind says what an AuditEntry records.
type AuditKind string

// The kinds of audit entry.
const (
	AuditDecision   AuditKind = "decision"   // the policy judged a request
	AuditApproval   AuditKind = "approval"   // someone answered
	AuditConnection AuditKind = "connection" // a program looked up or connected to a host
	AuditPolicy     AuditKind = "policy"     // the space's policy was changed
	AuditCapability AuditKind = "capability" // a program called a tool
	AuditSecret     AuditKind = "secret"     // a program's request was given a secret, or refused one
)

// Outcome is the result that an AuditEntry records.
type Outcome string

// The outcomes.
const (
	OutcomeAllowed  Outcome = "allowed"
	OutcomeDenied   Outcome = "denied"
	OutcomeAsked    Outcome = "asked"
	OutcomeApproved Outcome = "approved"
	// OutcomeFailed is a connection or a call that was allowed, and did not succeed.
	OutcomeFailed Outcome = "failed"
)

// An AuditEntry is one line of a space's audit log.
type AuditEntry struct {
	Timestamp time.Time `json:"timestamp"`
	Kind      AuditKind `json:"kind" enum:"decision,approval,connection,policy,capability,secret"`
	Outcome   Outcome   `json:"outcome" enum:"allowed,denied,asked,approved,failed"`
	// Action is an operation's type, or what a route or a program did.
	Action string `json:"action" doc:"An operation's type, or what a route or a program did."`
	// Target is the command, the path or the host.
	Target      string `json:"target,omitempty" doc:"The command, the path or the host."`
	Rule        string `json:"rule,omitempty"`
	Reason      string `json:"reason,omitempty"`
	RunID       string `json:"runId,omitempty"`
	OperationID string `json:"operationId,omitempty"`
	// User is the one that the request named, if any.
	User User `json:"user,omitempty" doc:"The user that the request named, if any."`
	// KeyID is the API key that answered an approval or changed the policy.
	KeyID string `json:"keyId,omitempty" doc:"The API key that answered an approval or changed the policy."`
	// Address is the one that a connection was made to.
	Address string `json:"address,omitempty"`
	// Secret is the name of the one that was sent.
	Secret string `json:"secret,omitempty" doc:"The name of the secret that was sent."`
	// Repeats counts the similar entries that this one also stands for.
	Repeats int `json:"repeats,omitempty" doc:"How many like entries this one also stands for."`
}
