package cli_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

const worldAddress = "198.51.100.7"

// withWorld plays the outside world on a port of loopback, with files at a package index.
func (u *user) withWorld(files map[string][]byte) (_ *user, port string) {
	routes := http.NewServeMux()
	routes.HandleFunc("ip.test/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"ip": %q}`, worldAddress)
	})
	routes.HandleFunc("news.test/top.json",
		func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[11, 12, 13]") })
	routes.HandleFunc("news.test/item/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"title": "Story %s"}`, r.PathValue("id"))
	})
	routes.HandleFunc("index.test/", func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(files[r.URL.Path]) })
	server := httptest.NewServer(routes)
	u.Cleanup(server.Close)
	_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
	u.write("world.yaml", "network: {hosts: {ip.test: 127.0.0.1, news.test: 127.0.0.1, index.test: 127.0.0.1}}")
	return u.with("AGENT_SPACES_CONFIG=" + filepath.Join(u.dir, "world.yaml")), port
}

// flaskIndex makes wheels of Debian's Flask and all that it needs.
func (u *user) flaskIndex() map[string][]byte {
	const packages = "/usr/lib/python3/dist-packages"
	if exec.Command("/usr/bin/python3", "-c", "import flask, pip, venv").Run() != nil {
		u.Skip("needs /usr/bin/python3 with Flask, pip and venv (python3-flask, python3-pip, python3-venv)")
	}
	files := map[string][]byte{}
	needs := []string{"werkzeug", "jinja2", "markupsafe", "itsdangerous", "click", "blinker"}
	for _, name := range append(needs, "flask") {
		var wheel bytes.Buffer
		zipper := zip.NewWriter(&wheel)
		add := func(path string, content []byte) error {
			file, err := zipper.CreateHeader(&zip.FileHeader{Name: path})
			if err == nil {
				_, err = file.Write(content)
			}
			return err
		}
		u.must(fs.WalkDir(os.DirFS(packages), name, func(path string, _ fs.DirEntry, err error) error {
			content, readErr := os.ReadFile(filepath.Join(packages, path))
			if err == nil && readErr == nil && strings.HasSuffix(path, ".py") {
				return add(path, content)
			}
			return err
		}))
		metadata := "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n"
		info := name + "-1.0.dist-info/"
		file := "/" + name + "-1.0-py3-none-any.whl"
		if name == "flask" {
			metadata += "Requires-Dist: " + strings.Join(needs, "\nRequires-Dist: ") + "\n"
		}
		u.must(add(info+"METADATA", []byte(metadata)),
			add(info+"WHEEL", []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")),
			add(info+"RECORD", nil), zipper.Close())
		files[file], files["/simple/"+name+"/"] = wheel.Bytes(), []byte(`<!DOCTYPE html><a href="`+file+`">wheel</a>`)
	}
	return files
}

func TestChatCarriesOutEverydayRequests(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u, port := u.withWorld(u.flaskIndex())
	python := func(name string) llmtest.Reply {
		code, err := os.ReadFile("testdata/chat/" + name)
		u.must(err)
		return toolCall("execute_python", toolArguments{"code": strings.ReplaceAll(string(code), "PORT", port)})
	}
	app, err := os.ReadFile("testdata/chat/app.py")
	u.must(err)
	end := llmtest.Reply{Text: "That is all."}
	provider := llmtest.New(t, llmtest.Anthropic,
		python("address.py"), end,
		shellCall("ls -a ~"), end,
		shellCall("python3 -m venv --without-pip v && v/bin/python -c 'import flask'"),
		toolCall("run_shell", toolArguments{
			"timeout": 120,
			"command": "pip --isolated --disable-pip-version-check --python v/bin/python install " +
				"--no-compile -i http://index.test:" + port + "/simple --trusted-host index.test flask",
		}),
		toolCall("write_file", toolArguments{"path": "app.py", "content": string(app)}),
		toolCall("run_shell", toolArguments{"command": "v/bin/python app.py", "background": true, "timeout": 60}), end,
		python("stories.py"), end,
		python("picture.py"), end)
	w := u.with(provider.Env()...).with("PATH=/usr/bin:/bin").openChat("--env", "PIP_CONFIG_FILE=/dev/null")

	w.types("check my ip address\r", "╭─ execute_python", "connect to ip.test:"+port, "[y/N] ")
	w.types("y\r", "Your address is "+worldAddress, end.Text, "you> ")
	w.types("list files in the home directory\r", "╭─ result", "│ ..", end.Text, "you> ")

	w.types("create a simple flask app and run it\r",
		"No module named 'flask'", "connect to index.test:"+port, "[y/N] ")
	shown := w.types("yes\r", "Successfully installed",
		"╭─ write_file app.py", "listening on port 5000", end.Text, "you> ")
	link := regexp.MustCompile(`Port 5000 is at (http://(\w+\.localhost:(\d+))/)`).FindStringSubmatch(shown)
	if link == nil || !strings.Contains(provider.Requests()[8].Text(), link[1]) {
		t.Fatalf("the user and the model were not both told the URL: %q", link)
	}
	// A browser resolves *.localhost itself.
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:"+link[3], nil)
	u.must(err)
	request.Host = link[2]
	response, err := new(http.Transport).RoundTrip(request)
	u.must(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil || !strings.HasPrefix(string(page), "Flask from /workspace/v/") {
		t.Errorf("the page is %q, %v", page, err)
	}

	w.types("download and parse the top stories\r", "connect to news.test:"+port, "[y/N] ")
	w.types("y\r", "1. Story 11", "3. Story 13", end.Text, "you> ")

	w.types("draw something\r", "Image saved: ")
	path := strings.TrimSpace(w.types("", "\r\n"))
	if image, err := os.ReadFile(path); err != nil ||
		!bytes.HasPrefix(image, []byte("\x89PNG")) || !strings.HasSuffix(path, "/plots/1.png") {
		t.Errorf("%s holds %q, %v", path, image, err)
	}
	w.types("", "you> ")
	w.leaves("quit\r", 0)
}

func TestOnlyAnAnswerToAQuestionAnswersIt(t *testing.T) {
	t.Parallel()
	u, port := newUser(t).withParrot().withWorld(nil)
	u.write("rules.yaml", "shell: {approvalRequired: [mv]}")
	u.write("shared/keep", "")
	fetch := func(host string) string { return "curl -s http://" + host + ".test:" + port + "/" }
	w := u.openChat("--policy", "rules.yaml", "--mount", "shared:/mnt/s:ro")

	// What was typed ahead goes to the prompt.
	w.types(fetch("ip")+"\ry\r", "[y/N] ")
	w.types("maybe\r", "Please answer", "[y/N] ")
	w.types("\r", "it said: ", "the user said no", "y: command not found", "you> ")
	w.types(fetch("ip")+"\r", "it said: ", "the user said no", "you> ")

	w.types("touch a; mv a b; ls\r", "command: touch a; mv a b", "[y/N] ")
	w.types("\x03", "spaces: cancelled", "you> ")
	w.types("touch c; mv c d; ls\r", "[y/N] ")
	w.types("y\r", "it said: d\r\n", "you> ")

	w.types(fetch("index")+"\r", "[y/N] ")
	w.types("\x03", "spaces: cancelled", "you> ")

	// A program in the background does not break into a line.
	w.types("(until [ -e /mnt/s/go ]; do sleep 0.02; done; "+fetch("news")+"top.json >got; touch done) &\r",
		"it said: ", "you> ")
	w.types("until [ -e done ]; do ", "done ]; do ")
	u.write("shared/go", "")
	w.types("", "waits for an answer", "you> until")
	w.types("sleep 0.02; done; cat got\r", "connect to news.test", "[y/N] ")
	w.types("y\r", "it said: [11, 12, 13]", "you> ")
	w.leaves("quit\r", 0)

	u.chatSays(fetch("news")+"top.json; ls /mnt/s", "[11, 12, 13]go", "--resume")
}
