package protocol

import "encoding/json"

// A Tool is one function of a capability.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// InputSchema and OutputSchema are JSON Schemas. Without one, any object, or any result, will do.
	InputSchema  json.RawMessage `json:"inputSchema,omitempty" doc:"A JSON Schema for the arguments. By default any object."`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty" doc:"A JSON Schema for the result."`
	// RequireApproval makes each call wait until someone approves it.
	RequireApproval bool `json:"requireApproval,omitempty"`
}

// OpCapability is the OperationType of a PendingApproval for a call of a tool. No message can hold it.
const OpCapability OperationType = "capability"

// CapabilitySource says where a capability's calls are carried out.
type CapabilitySource string

// The sources.
const (
	SourceBuiltin CapabilitySource = "builtin"
	SourceMCP     CapabilitySource = "mcp"
	SourceProgram CapabilitySource = "program"
)

// A Capability is a set of tools that code in a space can import.
type Capability struct {
	Name        string           `json:"name"`
	Description string           `json:"description,omitempty"`
	Source      CapabilitySource `json:"source" enum:"builtin,mcp,program"`
	// Error says why it cannot be called now, if it cannot.
	Error        string       `json:"error,omitempty" doc:"Why it cannot be called now."`
	Tools        []Tool       `json:"tools"`
	Declarations Declarations `json:"declarations"`
}

// Declarations give a capability's functions and types as code in a space sees them.
type Declarations struct {
	TypeScript string `json:"typescript"`
	Python     string `json:"python"`
}

// A CapabilityOffer defines a capability whose calls the sender carries out.
type CapabilityOffer struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Tools       []Tool `json:"tools"`
}

// A ToolCall asks the program that offers a capability to carry out a tool.
type ToolCall struct {
	ID      string `json:"id"`
	SpaceID string `json:"spaceId"`
	Tool    string `json:"tool"`
	// Arguments is an object that fits the tool's InputSchema.
	Arguments json.RawMessage `json:"arguments"`
}

// A ToolAnswer ends a ToolCall. It is a failure if Error is set.
type ToolAnswer struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}
