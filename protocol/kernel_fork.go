package protocol

// KernelForkOptions say where the copy of a context's Python kernel goes.
type KernelForkOptions struct {
	// Context names the new context, which must have no kernel.
	Context string `json:"context" doc:"The new context, which must have no kernel."`
}

// Validate checks the options. Its error is an *Error.
func (o KernelForkOptions) Validate() error {
	if o.Context == "" {
		return Invalid("context", "is required; name the new context")
	}
	return checkKernelName("context", o.Context, "._-").orNil()
}
