package sandboxtest

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const tableType = "application/vnd.dataresource+json"

// layout gives a cell's outputs in one line: prints in quotes, stderr after a !, and the last value after a =.
func layout(e protocol.Event) string {
	var parts []string
	for _, output := range e.Outputs {
		switch {
		case output.Type == "stdout":
			parts = append(parts, fmt.Sprintf("%q", output.Text))
		case output.Type == "stderr":
			parts = append(parts, fmt.Sprintf("!%q", output.Text))
		case output.Main:
			parts = append(parts, fmt.Sprint("=", e.Results[*output.Index]["text/plain"]))
		default:
			parts = append(parts, fmt.Sprint(e.Results[*output.Index]["text/plain"]))
		}
	}
	return strings.Join(parts, " ")
}

// streamCell also returns what was streamed, with each display in angle brackets.
func (s subject) streamCell(code string) (e protocol.Event, streamed string) {
	s.Helper()
	run, err := s.space().Run(s.Context(), message(cell(code)), space.Observer{Output: func(piece protocol.Output) {
		streamed += piece.Data
		if d := piece.Display; d != nil {
			text, _ := d.Result["text/plain"].(string)
			streamed += "<" + strings.TrimSpace(strings.Join([]string{d.Action, text, d.ID}, " ")) + ">"
		}
	}})
	must(s, err)
	return run.Events[0], streamed
}

func (s subject) orderedOutputs() {
	e, streamed := s.streamCell("for i in range(50): print(i); display(i)\nprint('!', file=sys.stderr); 'end'")
	var want, wantStreamed string
	for i := range 50 {
		want += fmt.Sprintf(`"%d\n" %[1]d `, i)
		wantStreamed += fmt.Sprintf("%d\n<show %[1]d>", i)
	}
	s.check(e, layout(e) == want+`!"!\n" ='end'`)
	if streamed != wantStreamed+"!\n<show 'end'>" {
		s.Errorf("streamed %q", streamed)
	}
}

func (s subject) clearsAndUpdates() {
	e, streamed := s.streamCell("print('a'); display(1); clear_output(); print('b')\n" +
		"shown = display(2, display_id='id'); print('c'); shown.update(3); clear_output(wait=True)")
	s.check(e, layout(e) == `"b\n" 3 "c\n"` && e.Stdout == "a\nb\nc\n" && len(e.Results) == 1)
	if streamed != "a\n<show 1><clear>b\n<show 2 id>c\n<update 3 id>" {
		s.Errorf("streamed %q", streamed)
	}
	e = s.succeed(cell("shown.update(4)"))
	s.check(e, layout(e) == "4")
	e = s.succeed(cell("for i in range(1100): clear_output(wait=True); print(i); display(i)"))
	s.check(e, layout(e) == `"1099\n" 1099` && !e.Truncated)
}

func (s subject) commandsAndPip() {
	e := s.succeed(cell("for word in ['hi']:\n    !echo {word} \\\n  there\n!echo a b | awk '{print $2}' # it's\n" +
		"text = '''\n!kept\n'''\n(7\n% 4), text"))
	s.check(e, strings.HasPrefix(layout(e), `"hi there\nb\n" =(3, '\n!kept\n')`))
	// This pip stands in for the real one, which the smallest image lacks.
	s.succeed(create("pip.py", "import sys; print(sys.argv[1:], sys.executable)"))
	e = s.succeed(cell("%pip install 'a b'\nprint(sys.executable)"))
	s.check(e, strings.HasPrefix(e.Stdout, "['install', 'a b'] /usr/bin/python3\n"))
	s.output("rm -rf pip.py __pycache__")
}

func (s subject) tablesAsData() {
	s.Helper()
	expect := func(code, want string) {
		s.Helper()
		e := s.succeed(cell(code))
		got, _ := json.Marshal(e.Results[0][tableType]) // it was JSON
		if !strings.HasSuffix(string(got), want) {
			s.Errorf("%s gave %.1000s", code, got)
		}
	}
	expect("pd.DataFrame({'n': [2**60 + 1, 2], 'f': [0.1 + 0.2, None], 'day': pd.to_datetime(['2024-01-02', None])})",
		`{"data":[{"day":"2024-01-02T00:00:00","f":0.30000000000000004,"n":1152921504606846977},`+
			`{"day":null,"f":null,"n":2}],"schema":{"fields":[{"name":"n","type":"integer"},`+
			`{"name":"f","type":"number"},{"name":"day","type":"string"}]},"totalRows":2}`)
	expect("pd.DataFrame([[1, 2]], columns=['a', 'a'], index=pd.Index(['x'], name='key'))",
		`{"data":[{"a":1,"a_":2,"key":"x"}],"schema":{"fields":[{"name":"key","type":"string"},`+
			`{"name":"a","type":"integer"},{"name":"a_","type":"integer"}],"primaryKey":["key"]},"totalRows":1}`)
	expect("pd.Series(range(5000))",
		`{"values":999}],"schema":{"fields":[{"name":"values","type":"integer"}]},"totalRows":5000}`)
	e := s.succeed(cell("wide = pd.DataFrame({'text': ['a' * 2**14] * 1000})\ndisplay(*[wide] * 3)"))
	s.check(e, len(e.Results) == 3 && !e.Truncated && e.Results[2][tableType] != nil)
	s.succeed(cell(`class Document:
    converted = 0
    def __str__(self):
        Document.converted += 1
        return 'a' * 2**18
pd.DataFrame({'text': [Document()] * 1000})`))
	s.expectValue(cell("Document.converted < 100"), "True")
}

func (s subject) plotlyFigures() {
	if _, err := os.Stat("/usr/lib/python3/dist-packages/plotly"); err != nil {
		s.Skip("needs Debian's python3-plotly")
	}
	const drawn = `<plotly figure 'Rain': bar 'coast' of 3 points, y axis 'mm'>`
	for _, context := range []string{"ipykernel", "builtin"} {
		e := s.succeed(cellIn(context, "", "import plotly.graph_objects as go\n"+
			"fig = go.Figure(go.Bar(y=[1, 2, 3], name='coast'), {'title': 'Rain', 'yaxis_title': 'mm'})\n"+
			"fig.show(); fig"))
		s.check(e, layout(e) == drawn+" ="+drawn && e.Results[0]["application/vnd.plotly.v1+json"] != nil)
		s.check(e, e.Kernel == context)
		s.succeed(overwrite("/tmp/shadow/ipykernel.py", "raise ImportError"))
	}
}
