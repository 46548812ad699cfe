package llm

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
)

const nativeVersion = 1

// native is the form of Message.Native.
type native struct {
	Version int `json:"version"`
	// Model made it. No other can check its signatures.
	Model string `json:"model"`
	// Thinking is Anthropic's, and Prefix is the digest of the request that it answered.
	Thinking []thinkingBlock `json:"thinking,omitempty"`
	Prefix   string          `json:"prefix,omitempty"`
	// Items are those of OpenAI's Responses API.
	Items []outputItem `json:"items,omitempty"`
	// CallExtras holds Gemini's thought signatures, by call id.
	CallExtras map[string]json.RawMessage `json:"callExtras,omitempty"`
	// ReasoningDetails are OpenRouter's.
	ReasoningDetails []reasoningDetail `json:"reasoningDetails,omitempty"`
	// ReasoningContent is what DeepSeek and llama.cpp want back. Ollama, Groq and Cerebras call it Reasoning.
	ReasoningContent string `json:"reasoningContent,omitempty"`
	Reasoning        string `json:"reasoning,omitempty"`
}

func (m *model) nativeOf(message Message) (n native) {
	if json.Unmarshal(message.Native, &n) != nil || n.Version != nativeVersion || n.Model != m.Name() {
		return native{}
	}
	return n
}

// encodeNative returns what the provider wants back with a reply, if anything.
func (a *attempt) encodeNative(reply Reply) json.RawMessage {
	n := a.native
	// Servers of chat completions want reasoning back only while they wait for the results of calls.
	forCalls := len(n.CallExtras) + len(n.ReasoningDetails) + len(n.ReasoningContent) + len(n.Reasoning)
	if len(n.Thinking)+len(n.Items) == 0 && (forCalls == 0 || len(reply.Calls) == 0) {
		return nil
	}
	n.Version, n.Model = nativeVersion, a.Name()
	if len(n.Thinking) > 0 {
		n.Prefix = a.digest
	}
	text, _ := json.Marshal(n) // Its raw parts were decoded from JSON.
	return text
}

// pruneHistory takes from the request's messages the reasoning and the images that the server would refuse.
//
// Anthropic signs a thinking block together with all that came before it: the system prompt, the tools, the
// messages and the earlier blocks. So a block goes back only while the digest of those is what it was then.
func (a *attempt) pruneHistory() {
	hash := sha256.New()
	add := func(value any) { _ = json.NewEncoder(hash).Encode(value) } // What it cannot encode is never sent.
	add([]any{a.request.System, a.request.Tools})
	a.request.Messages = slices.Clone(a.request.Messages)
	for i := range a.request.Messages {
		message := &a.request.Messages[i]
		n := a.nativeOf(*message)
		_, refused := a.refusedNative.Load(nativeKey(*message))
		if n.Model == "" || refused || len(n.Thinking) > 0 && n.Prefix != hex.EncodeToString(hash.Sum(nil)) {
			message.Native = nil
		}
		message.Results = slices.Clone(message.Results)
		for j, result := range message.Results {
			if len(result.Images) > 0 && (!a.provider.seesImages || !a.uses(images)) {
				message.Results[j].Images = nil
			}
			add(len(message.Results[j].Images))
		}
		add(message)
	}
	a.digest = hex.EncodeToString(hash.Sum(nil))
}

func nativeKey(message Message) [sha256.Size]byte { return sha256.Sum256(message.Native) }

// dropNative gives up the reasoning in the history if the server refused it, as it does that of another account.
// Later replies' reasoning still goes back.
func (a *attempt) dropNative(f *providerError) (dropped bool) {
	if !f.badRequest() && f.status != http.StatusNotFound || !f.mentions(
		"signature", "`thinking` block", "redacted_thinking", "invalid_encrypted_content",
		"required following item", "required 'reasoning' item", "items are not persisted") {
		return false
	}
	for _, message := range a.request.Messages {
		if message.Native != nil {
			a.refusedNative.Store(nativeKey(message), true)
			dropped = true
		}
	}
	return dropped
}
