package mcpserver_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

func sendFile(path string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "send_file", Arguments: map[string]any{"path": path}}
}

func TestAFileOfAnyTypeReachesTheUser(t *testing.T) {
	server := resttest.Start(t)
	var options protocol.SpaceOptions
	options.PolicyOverrides.Filesystem.BlockedPaths = []string{"*.pem"}
	created, err := server.Service.Create(t.Context(), admin, options)
	must(t, err)
	path := "/v1/spaces/" + created.ID() + "/mcp"
	const large = "a #?% é.zip"

	eachVersion(t, func(t *testing.T, version string) {
		h := connect(t, server, path, version, nil)
		h.says(shell(`printf '%%PDF-\377' > r.pdf; : > empty; touch k.pem; truncate -s 33M huge; truncate -s 2M '`+large+`'`),
			"exit code 0", false)
		attached := func(path string) mcp.Content {
			result, err := h.CallTool(t.Context(), sendFile(path))
			must(t, err)
			if encoded, _ := json.Marshal(result); len(result.Content) != 2 || len(encoded) > 1_000_000 {
				t.Fatalf("%s: got %.500s", path, encoded)
			}
			return result.Content[1]
		}
		got := attached("r.pdf").(*mcp.EmbeddedResource).Resource
		if string(got.Blob) != "%PDF-\xff" || got.MIMEType != "application/pdf" || got.URI != "space:///workspace/r.pdf" {
			t.Errorf("got %+v", got)
		}
		if got := attached("empty").(*mcp.EmbeddedResource).Resource; got.Blob == nil {
			t.Errorf("got %+v", got)
		}
		link := attached(large).(*mcp.ResourceLink)
		read, err := h.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: link.URI})
		must(t, err)
		if link.Name != large || *link.Size != 2<<20 || !bytes.Equal(read.Contents[0].Blob, make([]byte, 2<<20)) {
			t.Errorf("got %+v, with %d bytes", link, len(read.Contents[0].Blob))
		}
		h.says(sendFile("huge"), "over the limit of 32 MiB", true)
		h.says(sendFile("k.pem"), "denied by the policy", true)
		_, err = h.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "space:///workspace/k.pem"})
		if err == nil || !strings.Contains(err.Error(), "denied by the policy") {
			t.Errorf("got %v", err)
		}
	})
	connect(t, server, path, "2025-03-26", nil).says(sendFile(large), "no file over 700 KiB", true)
}

func TestALinkLeadsToTheSpaceOfAHandle(t *testing.T) {
	server := resttest.Start(t)
	request := func(method, name, params string) string {
		const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + sessionless +
			`","io.modelcontextprotocol/clientCapabilities":{}}`
		return send(t, server, "POST /mcp",
			`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":{`+meta+`,`+params+`}}`,
			"Mcp-Protocol-Version", sessionless, "Mcp-Method", method, "Mcp-Name", name).body
	}
	body := request("tools/call", "send_file", `"name":"send_file","arguments":{"path":"/etc/passwd"}`)
	uri := regexp.MustCompile(`space:///etc/passwd\?space=[^"]+`).FindString(body)
	if got := request("resources/read", uri, `"uri":"`+uri+`"`); !strings.Contains(got, `"blob"`) {
		t.Errorf("after %s, got %s", body, got)
	}
	bare, _, _ := strings.Cut(uri, "?")
	if got := request("resources/read", bare, `"uri":"`+bare+`"`); !strings.Contains(got, "no space has the handle") {
		t.Errorf("got %s", got)
	}
}
