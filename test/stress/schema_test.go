package stress

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/protocol"
	"github.com/agent-spaces/spaces/sdk/sdktest"
)

// Whatever schemathesis sends, the server reaches nothing: its ceiling allows no
// network, its only model provider is a listener here, and it has no Docker.
func TestSchemathesisFindsTheServerTrueToItsDocument(t *testing.T) {
	program := filepath.Join(sdktest.Tools(t), "venv", "bin", "schemathesis")
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	noModels := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(noModels.Close)
	server := clitest.Serve(t, []string{"LLM_PROVIDER=ollama", "OLLAMA_BASE_URL=" + noModels.URL},
		"--backend=native", "--guest-path", nativetest.GuestPath(t),
		"--config", filepath.Join(testdata, "offline.yaml"))

	arguments := []string{
		"--no-color", "--config-file", filepath.Join(testdata, "schemathesis.toml"),
		"run", server.URL + "/v1/openapi.json", "--phases=fuzzing", "--max-examples=3",
	}
	if *long {
		arguments = append(arguments, "--phases=coverage,fuzzing,stateful", "--max-examples=50")
	}
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Dir = t.TempDir()
	command.Env = append(realIDs(t, server), "KEY="+clitest.AdminKey,
		"HOME="+command.Dir, "PATH="+os.Getenv("PATH"), "COLUMNS=200",
		"TESTDATA="+testdata, "PYTHONDONTWRITEBYTECODE=1")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	_, summary, _ := strings.Cut(string(output), "SUMMARY")
	t.Log(summary, "It took", command.ProcessState.UserTime(), "of processor time.")
	// The long form alone asks this.
	// Its parts are valid.
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodDelete, server.URL+"/v1/images", nil)
	request.Header.Set("Authorization", "Bearer "+clitest.AdminKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusMethodNotAllowed {
		t.Errorf("deleting the list of images: got %s", response.Status)
	}
	if strings.Contains(server.Log(), "ERROR") {
		t.Error("the server logged an error")
	}
}

// realIDs makes what the routes name, and returns the variables for testdata/schemathesis.toml.
func realIDs(t *testing.T, server *clitest.Server) (variables []string) {
	api := server.Client()
	note := func(name, id string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		variables = append(variables, name+"="+id)
		return id
	}
	create := func(name string) string {
		created, err := api.CreateSpace(t.Context(), protocol.SpaceOptions{})
		return note(name, created.ID, err)
	}
	start := func(name, spaceID string) {
		process, err := api.StartProcess(t.Context(), spaceID, protocol.ProcessOptions{Command: "cat"})
		note(name, process.ID, err)
	}
	id := create("SPACE")
	create("SPARE_SPACE")
	create("CHANGED_SPACE")
	start("PROCESS", id)
	start("SPARE_PROCESS", id)
	run, err := api.Run(t.Context(), id, protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpCreateFile, Path: "file", Content: "text"}},
	})
	note("RUN", run.ID, err)
	return variables
}
