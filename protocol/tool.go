package protocol

// A ToolUse is a model's call of one of the tools that work in a space.
type ToolUse struct {
	Name string `json:"name"`
	// Arguments is an object, or its JSON text, as OpenAI's models give it.
	Arguments any `json:"arguments,omitempty" doc:"An object, or its JSON text."`
}

// A ToolResult is what to tell the model of a ToolUse.
type ToolResult struct {
	Text string `json:"text"`
	// Failed is set for a bad call and a denial too, since the model can act on those.
	Failed bool        `json:"failed"`
	Images []ToolImage `json:"images,omitempty"`
}

// A ToolImage is a plot, or a picture that was read.
type ToolImage struct {
	MIMEType string `json:"mimeType"`
	Data     string `json:"data" doc:"In base64."`
}
