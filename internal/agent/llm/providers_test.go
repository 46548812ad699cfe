package llm

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
)

func TestOnlyOpenAIItselfStartsOnTheResponsesAPI(t *testing.T) {
	for baseURL, want := range map[string]api{
		"": responsesAPI, "https://api.openai.com/v1/": responsesAPI, "https://eu.api.openai.com/v1": responsesAPI,
		"http://127.0.0.1:8080/v1": eitherOpenAI, "https://api.openai.com.example/v1": eitherOpenAI,
	} {
		if m, err := connect(Endpoint{Provider: "openai", BaseURL: baseURL}); err != nil || m.provider.api != want {
			t.Errorf("%q does not give API %d: %v", baseURL, want, err)
		}
	}
}

func TestOllamaHostIsReadInEachOfItsForms(t *testing.T) {
	for text, want := range map[string]string{
		"gpu.test": "http://gpu.test:11434/", "gpu.test:1": "http://gpu.test:1/", ":1": "http://127.0.0.1:1/",
		"0.0.0.0": "http://127.0.0.1:11434/", "[::]:1": "http://[::1]:1/", "::1": "http://[::1]:11434/",
		"[::1]": "http://[::1]:11434/", `" 192.0.2.1 "`: "http://192.0.2.1:11434/", "ollama.com": "https://ollama.com",
		"http://gpu.test": "http://gpu.test:80/", "https://gpu.test/llm": "https://gpu.test:443/llm",
		"gpu.test:1/llm": "http://gpu.test:1/llm", "gpu.test:-1": "", "ftp://gpu.test:1": "",
	} {
		if got, err := ollamaURL(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %q, %v", text, got, err)
		}
	}
}

func TestAProxyThatRefusesTheTunnelIsNamed(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	// HTTPS_PROXY is read once for the process, and never applies to loopback.
	address, _ := url.Parse(proxy.URL)
	shared := httpClient.Transport
	viaProxy := shared.(*http.Transport).Clone()
	viaProxy.Proxy, httpClient.Transport = http.ProxyURL(address), viaProxy
	defer func() { httpClient.Transport = shared }()
	m, _ := connect(Endpoint{Provider: "groq", BaseURL: "https://" + address.Host})
	_, err := m.Generate(t.Context(), Request{Messages: []Message{{Role: User, Text: "go"}}})
	if err == nil || !strings.Contains(err.Error(), "a proxy or firewall blocked") {
		t.Errorf("got %v", err)
	}
}

func TestTheManualListsEveryProvidersDefaults(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/models.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range providers {
		row := fmt.Sprintf("| %s | %s | %s | %d |", p.name, p.baseURL,
			cmp.Or(p.model, "The newest installed"), p.contextTokens)
		if !strings.Contains(strings.ReplaceAll(string(manual), "`", ""), row) {
			t.Errorf("docs/models.md lacks %s", row)
		}
	}
}
