package llm

import "slices"

// A feature is a part of a request that some servers and models reject, and that we can do without.
type feature string

const (
	nativeSchema       feature = "a JSON schema"
	streamUsage        feature = "stream_options"
	thinking           feature = "thinking"
	reasoningSummary   feature = "a request for summaries of reasoning"
	encryptedReasoning feature = "a request for encrypted reasoning"
	reasoningField     feature = "reasoning in the history"
	images             feature = "images"
	// chatCompletions is refused by OpenAI's newer models behind a proxy. The Responses API is then used.
	chatCompletions feature = "this on chat completions"
	// maxTokensField is the provider's choice of max_tokens or max_completion_tokens. If rejected, the other is sent.
	maxTokensField feature = "the name of the reply's bound"
)

// mentions are the words by which a server's refusal names a feature.
func (f feature) mentions() []string {
	switch f {
	case nativeSchema:
		return []string{
			"response_format", "response format", "output_config", "text.format",
			"output format", "schema", "structured output", "grammar", "json",
		}
	case maxTokensField:
		return []string{"'max_tokens' is not supported", "max_completion_tokens"}
	case reasoningSummary:
		return []string{"reasoning.summary", "reasoning.effort", "reasoning summar", "'reasoning'"}
	case encryptedReasoning:
		return []string{"encrypted content is not", "reasoning.encrypted_content"}
	case reasoningField:
		return []string{"reasoning"}
	case images:
		return []string{"image"}
	case chatCompletions:
		return []string{"v1/responses"}
	default:
		return []string{string(f)}
	}
}

// featureKey tells schemas apart, since a server that refuses one keyword may take the next schema.
func (a *attempt) featureKey(f feature) string {
	if f == nativeSchema {
		return string(a.request.Schema.JSON)
	}
	return string(f)
}

// uses reports whether the request is to have a feature, and notes that it does.
func (a *attempt) uses(f feature) bool {
	_, dropped := a.dropped[f]
	_, lacking := a.lacking.Load(a.featureKey(f))
	if dropped || lacking {
		return false
	}
	a.used = append(a.used, f)
	return true
}

// dropFeature leaves out of this request's further tries the feature that a refusal names, if it names one.
func (a *attempt) dropFeature(f *providerError) (feature, bool) {
	// OpenRouter says that a model cannot see with a 404, and llama.cpp with a 500.
	if slices.Contains(a.used, images) && f.mentions("support image input", "image input is not supported") {
		a.dropped[images] = true
		return images, true
	}
	// Where Groq finds that the output does not fit the schema, our own reading of it may yet succeed.
	retry := f.retryable() && !f.hasKind("json_validate_failed")
	if retry || f.contextFull() || f.outOfQuota() || f.moderated() {
		return "", false
	}
	for _, used := range a.used {
		// A model that has only the Responses API is a 404 on chat completions.
		if (f.badRequest() || used == chatCompletions) && f.mentions(used.mentions()...) {
			a.dropped[used] = f.mentions("not support", "n't support", "unsupported", "only supported", "unavailable",
				"unknown", "unrecognized", "not permitted", "not allowed", "must be verified", "must be one of")
			return used, true
		}
	}
	return "", false
}

// rememberDropped spares later requests a feature once there are two signs that the server lacks it:
// the refusal said so, and the request then worked without it.
func (a *attempt) rememberDropped() {
	for f, unsupported := range a.dropped {
		if unsupported {
			a.lacking.Store(a.featureKey(f), true)
		}
	}
}
