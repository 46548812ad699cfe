package llm

import (
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
)

// minOutputTokens is the lowest bound on a reply that the Responses API takes.
const minOutputTokens = 16

type inputItem = responses.ResponseInputItemUnionParam

// responseRequest asks OpenAI to store nothing. Its reasoning comes encrypted, and goes back with the history.
func (a *attempt) responseRequest() responses.ResponseNewParams {
	body := responses.ResponseNewParams{
		Model: a.endpoint.Model, Store: openai.Bool(false),
		MaxOutputTokens: openai.Int(int64(max(a.request.MaxTokens, minOutputTokens))),
	}
	if a.request.System != "" {
		body.Instructions = openai.String(a.request.System)
	}
	if a.uses(encryptedReasoning) {
		body.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if a.uses(reasoningSummary) {
		body.Reasoning.Summary = shared.ReasoningSummaryAuto
	}
	if a.endpoint.Temperature != nil {
		body.Temperature = openai.Float(*a.endpoint.Temperature)
	}
	for _, message := range a.request.Messages {
		items := userItems
		if message.Role == Assistant {
			items = a.assistantItems
		}
		body.Input.OfInputItemList = append(body.Input.OfInputItemList, items(message)...)
	}
	for _, tool := range a.request.Tools {
		// Unlike chat completions, this API makes a tool strict unless told not to, and so all its arguments required.
		function := &responses.FunctionToolParam{
			Name: tool.Name, Description: openai.String(tool.Description), Strict: openai.Bool(false),
		}
		function.SetExtraFields(fields{"parameters": toolSchema(tool.Input)})
		body.Tools = append(body.Tools, responses.ToolUnionParam{OfFunction: function})
	}
	if s := a.request.Schema; s != nil && a.uses(nativeSchema) {
		schema, closed, total := strictSchema(s.JSON)
		format := &responses.ResponseFormatTextJSONSchemaConfigParam{Name: s.Name, Strict: openai.Bool(closed && total)}
		format.SetExtraFields(fields{"schema": schema})
		body.Text.Format.OfJSONSchema = format
	}
	return body
}

func userItems(message Message) (items []inputItem) {
	for _, result := range message.Results {
		text := orPlaceholder(result.Text)
		item := responses.ResponseInputItemParamOfFunctionCallOutput(text)
		if len(result.Images) > 0 {
			parts := responses.ResponseFunctionCallOutputItemListParam{
				{OfInputText: &responses.ResponseInputTextContentParam{Text: text}},
			}
			for _, image := range result.Images {
				parts = append(parts, responses.ResponseFunctionCallOutputItemUnionParam{
					OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: openai.String(image.dataURL())},
				})
			}
			item = responses.ResponseInputItemParamOfFunctionCallOutput(parts)
		}
		item.OfFunctionCallOutput.CallID = openai.String(result.CallID)
		items = append(items, item)
	}
	if len(items) == 0 || strings.TrimSpace(message.Text) != "" {
		items = append(items,
			responses.ResponseInputItemParamOfMessage(orPlaceholder(message.Text), responses.EasyInputMessageRoleUser))
	}
	return items
}

// assistantItems gives a reply back as it came or, if its items were not kept, as text and calls with no item ids.
func (a *attempt) assistantItems(message Message) (items []inputItem) {
	kept, calls := a.nativeOf(message).Items, message.Calls
	addCall := func(id string) {
		item := responses.ResponseInputItemParamOfFunctionCall(string(calls[0].Arguments), calls[0].ID, calls[0].Name)
		if id != "" {
			item.OfFunctionCall.ID = openai.String(id)
		}
		items, calls = append(items, item), calls[1:]
	}
	if len(kept) == 0 && (len(calls) == 0 || strings.TrimSpace(message.Text) != "") {
		items = append(items, responses.ResponseInputItemParamOfMessage(
			orPlaceholder(message.Text), responses.EasyInputMessageRoleAssistant))
	}
	for _, each := range kept {
		switch {
		case each.Type == reasoningItem:
			summary := []responses.ResponseReasoningItemSummaryParam{} // It is required, even if empty.
			for _, text := range each.Summary {
				summary = append(summary, responses.ResponseReasoningItemSummaryParam{Text: text})
			}
			item := responses.ResponseInputItemParamOfReasoning(each.ID, summary)
			item.OfReasoning.EncryptedContent = openai.String(each.Encrypted)
			items = append(items, item)
		case each.Type == messageItem:
			text := &responses.ResponseOutputTextParam{
				Text: each.Text, Annotations: []responses.ResponseOutputTextAnnotationUnionParam{},
			}
			item := responses.ResponseInputItemParamOfOutputMessage(
				[]responses.ResponseOutputMessageContentUnionParam{{OfOutputText: text}},
				each.ID, responses.ResponseOutputMessageStatusCompleted)
			item.OfOutputMessage.Phase = responses.ResponseOutputMessagePhase(each.Phase)
			items = append(items, item)
		case len(calls) > 0:
			addCall(each.ID)
		}
	}
	for len(calls) > 0 {
		addCall("")
	}
	return items
}
