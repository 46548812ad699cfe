package rest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/agent-spaces/spaces/protocol"
)

const securityScheme = "apiKey"

// describe returns the OpenAPI document of the routes.
func describe(routes []route, version string) ([]byte, error) {
	schemas := newSchemas()
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "Agent Spaces", Version: cmp.Or(version, "unknown"),
			Description: "Run an agent's code in isolated spaces.",
			License:     &huma.License{Name: "MIT", Identifier: "MIT"},
		},
		Components: &huma.Components{
			Schemas:         schemas.Registry,
			SecuritySchemes: map[string]*huma.SecurityScheme{securityScheme: {Type: "http", Scheme: "bearer"}},
		},
	}
	for _, route := range routes {
		if route.undocumented {
			continue
		}
		for _, operation := range route.operations(schemas) {
			document.AddOperation(operation)
		}
	}
	schemas.forbidNullArrays()
	return json.Marshal(document)
}

// operations describes a route. OpenAPI cannot say "any method", so the usual ones stand for that.
func (r route) operations(schemas schemas) (all []*huma.Operation) {
	if r.method != anyMethod {
		return []*huma.Operation{r.describe(schemas)}
	}
	for _, method := range []string{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
	} {
		operation := r.describe(schemas)
		operation.Method, operation.OperationID = method, strings.ToLower(method)+strings.ToUpper(r.name[:1])+r.name[1:]
		operation.Responses["default"] = &huma.Response{
			Description: "The program's own answer", Content: rawContent(r.produces),
		}
		if !slices.Contains([]string{http.MethodGet, http.MethodDelete}, method) {
			operation.RequestBody = &huma.RequestBody{Content: rawContent(r.produces)}
		}
		all = append(all, operation)
	}
	return all
}

func (r route) describe(schemas schemas) *huma.Operation {
	operation := &huma.Operation{
		OperationID: r.name, Method: r.method, Path: strings.ReplaceAll(r.pattern, "...", ""),
		Summary: r.summary, Description: r.description, Tags: []string{r.group},
		Parameters:  r.parameters(),
		RequestBody: r.requestBody(schemas),
		Responses:   map[string]*huma.Response{strconv.Itoa(r.successStatus()): r.successResponse(schemas)},
	}
	if r.mayAwaitApproval {
		waiting := r.successResponse(schemas)
		waiting.Description = "The run waits for approval"
		delete(waiting.Content, mediaEvents) // a stream's status is sent before that is known
		operation.Responses[strconv.Itoa(http.StatusOK)] = waiting
	}
	errorStatuses := append([]int{http.StatusInternalServerError}, r.errorStatuses...)
	if r.access != accessPublic {
		operation.Security = []map[string][]string{{securityScheme: {}}}
		errorStatuses = append(errorStatuses, http.StatusBadRequest,
			http.StatusUnauthorized, http.StatusServiceUnavailable)
	}
	if r.access == accessAnyKey {
		errorStatuses = append(errorStatuses, http.StatusTooManyRequests)
	}
	if r.access == accessAdmin {
		errorStatuses = append(errorStatuses, http.StatusForbidden)
	}
	if strings.Contains(r.pattern, "{") {
		errorStatuses = append(errorStatuses, http.StatusNotFound)
	}
	if r.method == http.MethodPost || r.method == http.MethodPut || r.method == http.MethodPatch {
		errorStatuses = append(errorStatuses, http.StatusConflict, http.StatusRequestEntityTooLarge)
	}
	for _, status := range errorStatuses {
		response := &huma.Response{
			Description: http.StatusText(status),
			Content:     map[string]*huma.MediaType{mediaJSON: {Schema: schemas.of(failure{})}},
		}
		if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
			response.Headers = map[string]*huma.Param{"Retry-After": textHeader("Seconds to wait before trying again.")}
		}
		operation.Responses[strconv.Itoa(status)] = response
	}
	for _, response := range operation.Responses {
		for _, media := range response.Content {
			schemas.allowNewFields(media.Schema)
		}
	}
	return operation
}

func textHeader(description string) *huma.Param {
	return &huma.Param{Description: description, Schema: &huma.Schema{Type: huma.TypeString}}
}

func (r route) parameters() []*huma.Param {
	var parameters []*huma.Param
	for segment := range strings.SplitSeq(r.pattern, "/") {
		if strings.HasPrefix(segment, "{") {
			schema := &huma.Schema{Type: huma.TypeString}
			if segment == "{port}" {
				schema = &huma.Schema{Type: huma.TypeInteger, Minimum: new(1.0), Maximum: new(65535.0)}
			}
			parameters = append(parameters, &huma.Param{
				Name: strings.Trim(segment, "{.}"), In: "path", Required: true, Schema: schema,
			})
		}
	}
	for _, parameter := range r.query {
		parameters = append(parameters, parameter.describe())
	}
	if r.method == http.MethodPost && !r.noIdempotency {
		parameters = append(parameters, &huma.Param{
			Name: headerIdempotencyKey, In: "header",
			Description: "For 24 hours, a repeat with this key gets the first answer and runs nothing.",
			Schema: &huma.Schema{
				Type: huma.TypeString, Pattern: "^[ -~]+$", MaxLength: new(maxIdempotencyKeyBytes),
			},
		})
	}
	return parameters
}

func (p parameter) describe() *huma.Param {
	schema := &huma.Schema{Type: huma.TypeString}
	described := &huma.Param{
		Name: p.name, In: "query", Required: p.required, Description: p.description, Schema: schema,
	}
	switch p.kind {
	case boolean:
		schema.Type = huma.TypeBoolean
	case integer:
		schema.Type, schema.Minimum, schema.Maximum = huma.TypeInteger, new(float64(p.minimum)), new(float64(p.maximum))
	case choice:
		for _, choice := range p.choices {
			schema.Enum = append(schema.Enum, choice)
		}
	case family:
		// An exploded object is OpenAPI's way to say that the caller chooses the names.
		described.Style, described.Explode = "form", new(true)
		*schema = huma.Schema{
			Type: huma.TypeObject, AdditionalProperties: &huma.Schema{Type: huma.TypeString},
			Extensions: map[string]any{"propertyNames": map[string]any{"pattern": "^" + p.name + `\..+`}},
		}
	}
	return described
}

func (r route) requestBody(schemas schemas) *huma.RequestBody {
	if r.requestType == nil {
		return nil
	}
	content := rawContent(r.consumes)
	content[mediaJSON] = &huma.MediaType{Schema: schemas.of(r.requestType)}
	return &huma.RequestBody{Required: !r.bodyOptional, Content: content}
}

func (r route) successResponse(schemas schemas) *huma.Response {
	response := &huma.Response{
		Description: http.StatusText(r.successStatus()),
		Content:     rawContent(r.produces),
		Headers: map[string]*huma.Param{
			headerRequestID: textHeader("The id under which the server logs the request."),
		},
	}
	switch {
	case r.responseTypes == nil:
	case r.access == accessPublic:
		response.Content[mediaJSON] = &huma.MediaType{Schema: schemas.of(r.responseTypes[0])}
	default:
		response.Content[mediaJSON] = &huma.MediaType{Schema: schemas.envelope(r.responseTypes)}
	}
	if r.eventTypes != nil {
		messages := &huma.Schema{Description: "The data of the stream's messages."}
		for _, value := range r.eventTypes {
			messages.AnyOf = append(messages.AnyOf, schemas.of(value))
		}
		response.Content[mediaEvents].Schema = messages
	} else if slices.Contains(r.produces, mediaEvents) {
		response.Headers[headerRunID] = textHeader("The run's id, sent before a stream's first message.")
		response.Headers[headerSpaceID] = textHeader("The id of the run's space.")
		response.Content[mediaEvents].Schema = &huma.Schema{
			Description: "The data of the messages `output`, `event` and a last `run`, or `error` in its place.",
			AnyOf: []*huma.Schema{
				schemas.of(protocol.Output{}), schemas.of(protocol.Event{}),
				schemas.of(protocol.Run{}), schemas.of(protocol.Error{}),
			},
		}
	}
	return response
}

func rawContent(mediaTypes []string) map[string]*huma.MediaType {
	content := map[string]*huma.MediaType{}
	for _, mediaType := range mediaTypes {
		content[mediaType] = &huma.MediaType{}
	}
	return content
}
