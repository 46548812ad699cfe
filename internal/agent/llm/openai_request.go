package llm

import (
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/shared"
)

// fields are members of a request for which the SDK has no place, or one that loses a schema's order.
type fields = map[string]any

// unsignedCall is what Gemini takes in place of a signature, on a call that another model made.
const unsignedCall = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

func (a *attempt) completionRequest() openai.ChatCompletionNewParams {
	body := openai.ChatCompletionNewParams{Model: a.endpoint.Model, Messages: a.completionMessages()}
	if a.uses(streamUsage) {
		body.StreamOptions.IncludeUsage = openai.Bool(true)
	}
	if bound := openai.Int(int64(a.request.MaxTokens)); a.uses(maxTokensField) == a.provider.completionTokens {
		body.MaxCompletionTokens = bound
	} else {
		body.MaxTokens = bound
	}
	if a.endpoint.Temperature != nil {
		body.Temperature = openai.Float(*a.endpoint.Temperature)
	}
	for _, tool := range a.request.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		function.SetExtraFields(fields{"parameters": toolSchema(tool.Input)})
		body.Tools = append(body.Tools, openai.ChatCompletionFunctionTool(function))
	}
	if s := a.request.Schema; s != nil && a.uses(nativeSchema) {
		format := shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: s.Name, Schema: s.JSON}
		if a.provider.strictSchemas {
			schema, closed, total := strictSchema(s.JSON)
			format.Schema, format.Strict = schema, openai.Bool(closed && total)
		}
		body.ResponseFormat.OfJSONSchema = &shared.ResponseFormatJSONSchemaParam{JSONSchema: format}
	}
	return body
}

func (a *attempt) completionMessages() (messages []openai.ChatCompletionMessageParamUnion) {
	if a.request.System != "" {
		messages = append(messages, openai.SystemMessage(a.request.System))
	}
	for _, message := range a.request.Messages {
		for _, result := range message.Results {
			messages = append(messages, openai.ToolMessage(orPlaceholder(result.Text), result.CallID))
		}
		switch parts := imageParts(message); {
		case len(parts) > 0:
			messages = append(messages, openai.UserMessage(parts))
		case len(message.Calls) > 0:
			messages = append(messages, openai.ChatCompletionMessageParamUnion{OfAssistant: a.completionCalls(message)})
		case message.Role == Assistant:
			messages = append(messages, openai.AssistantMessage(orPlaceholder(message.Text)))
		case len(message.Results) == 0 || strings.TrimSpace(message.Text) != "":
			messages = append(messages, openai.UserMessage(orPlaceholder(message.Text)))
		}
	}
	return messages
}

// imageParts make a user's message of the results' images, since a tool's message can hold only text.
func imageParts(message Message) (parts []openai.ChatCompletionContentPartUnionParam) {
	for _, result := range message.Results {
		for _, image := range result.Images {
			parts = append(parts,
				openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: image.dataURL()}))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return append(parts, openai.TextContentPart(strings.TrimSpace("(Images from the calls above.)\n\n"+message.Text)))
}

func (a *attempt) completionCalls(message Message) *openai.ChatCompletionAssistantMessageParam {
	native, sent := a.nativeOf(message), new(openai.ChatCompletionAssistantMessageParam)
	for i, call := range message.Calls {
		made := &openai.ChatCompletionMessageFunctionToolCallParam{ID: call.ID}
		made.Function.Name, made.Function.Arguments = call.Name, string(call.Arguments)
		if extra := native.CallExtras[call.ID]; extra != nil {
			made.SetExtraFields(fields{"extra_content": extra})
		} else if a.provider.signedCalls && i == 0 {
			made.SetExtraFields(fields{"extra_content": json.RawMessage(unsignedCall)})
		}
		sent.ToolCalls = append(sent.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{OfFunction: made})
	}
	if strings.TrimSpace(message.Text) != "" {
		sent.Content.OfString = openai.String(message.Text)
	}
	extra := fields{}
	if native.ReasoningContent != "" {
		extra["reasoning_content"] = native.ReasoningContent
	}
	if native.Reasoning != "" && a.uses(reasoningField) {
		extra["reasoning"] = native.Reasoning
	}
	if native.ReasoningDetails != nil {
		extra["reasoning_details"] = native.ReasoningDetails
	}
	sent.SetExtraFields(extra)
	return sent
}
