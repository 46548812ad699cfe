package tool_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestAModelCanReadAllOfAnyTextByFollowingTheNotes(t *testing.T) {
	m := newModel(t)
	var source strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&source, "line_%d = 'é\x1b[K'\r\n", i+1)
	}
	note := regexp.MustCompile(`\[[^\[]*read on with start_line (\d+)(?: and start_byte (\d+))?\]$`)
	for _, content := range []string{source.String(), "a\n" + strings.Repeat("日本", 30000) + "\nb\n"} {
		m.write("f", content)
		var got string
		for next := (args{"path": "f"}); ; {
			text := m.call("read_file", next).Text
			found := note.FindStringSubmatch(text)
			if found == nil {
				got += text[:strings.LastIndex(text, "\n")+1]
				break
			}
			got += strings.TrimSuffix(text, found[0])
			if next = (args{"path": "f", "start_line": found[1]}); found[2] != "" {
				got, next["start_byte"] = strings.TrimSuffix(got, "\n"), found[2]
			}
		}
		if got != content {
			t.Errorf("read %d bytes of %d: %.200q", len(got), len(content), got)
		}
	}

	m.write("f", "a\nb\nc")
	m.gets("read_file", args{"path": "f", "end_line": 9}, "a\nb\nc")
	m.gets("read_file", args{"path": "f", "start_line": 2, "end_line": 2},
		"b\n[lines 2 to 2 of 3; read on with start_line 3]")
	m.gets("read_file", args{"path": "f", "start_line": 3}, "c\n[lines 3 to 3; the file ends here]")
	m.gets("read_file", args{"path": "f", "start_line": 4}, "Error: f has only 3 lines")
	m.gets("read_file", args{"path": "f", "start_byte": 5}, "Error: line 1 has fewer than 5 bytes")
	m.sees("read_file", args{"path": "f", "start_line": 3, "end_line": 2}, "Error: end_line")

	m.sees("read_file", args{"path": "."}, "Error: ", "directory")

	m.prepare("seq 5000000 > large") // more than an operation can carry
	m.sees("read_file", args{"path": "large", "end_line": 1}, "1\n[lines 1 to 1 of at least ")
	m.gets("read_file", args{"path": "large", "start_line": 4999999, "end_line": 4999999},
		"4999999\n[lines 4999999 to 4999999 of 5000000; read on with start_line 5000000]")
}

func TestAProjectShowsAmongItsDependencies(t *testing.T) {
	m := newModel(t)
	m.prepare(`mkdir -p .venv/lib node_modules/m app/empty data; printf 'a=1\r\nb=2\r\n' > app/main.py
		touch .venv/lib/{1..1500}.py node_modules/m/{1..30}.js data/{1..3000}.csv; echo b=2 > .venv/lib/1.py`)
	m.gets("list_files", args{"recursive": true}, `.venv/ (1500 files, not listed)
app/
app/empty/
app/main.py (10 bytes)
data/ (3000 files, not listed)
node_modules/ (30 files, not listed)`)
	m.sees("list_files", args{"path": "/workspace/node_modules/", "recursive": true},
		"/workspace/node_modules/m/\n/workspace/node_modules/m/1.js (0 bytes)")
	m.prepare("mkdir data/z; touch data/z/last")
	m.sees("list_files", args{"path": "data"}, "data/1.csv", "data/z/\n[and ", " more entries]")
	m.sees("list_files", args{"path": "data", "recursive": true}, "data/1.csv", "data/z/last (0 bytes)\n[and ")

	m.gets("search_files", args{"pattern": `b=\d`},
		"app/main.py:2:b=2\n[not searched, as vendored or unreadable: .venv, node_modules]")
	m.sees("search_files", args{"pattern": `b=\d`, "all": true}, ".venv/lib/1.py:1:b=2\napp/main.py:2:b=2")
	m.sees("search_files", args{"glob": "*.csv"}, "data/1.csv\n", "[the search stopped here")
	m.gets("search_files", args{"pattern": "none", "path": "app"}, "[no matches]")
	m.sees("search_files", args{"pattern": "f("}, "Error: pattern: ", `put \ before`)
	m.sees("search_files", args{}, "Error: give a pattern")

	m.sees("edit_file", args{"path": "app/main.py", "old_text": "a=1\nb=2", "new_text": "a=1\nb=3\nc=4"}, "Edited")
	m.gets("read_file", args{"path": "app/main.py"}, "a=1\r\nb=3\r\nc=4\r\n")
}

func TestATreeThatIsTooLargeForOneListingIsStillShown(t *testing.T) {
	m := newModel(t)
	// Paths of 3,600 bytes pass the 32 MiB of a listing with few files.
	m.prepare(`mkdir -p web/app; touch web/app/main.py; deep=web/node_modules$(printf '/%0240d' {1..15})
		mkdir -p $deep; (cd $deep; touch {1..9500})`)
	m.gets("list_files", args{"recursive": true},
		"web/\nweb/app/\nweb/app/main.py (0 bytes)\nweb/node_modules/ (too many files to count, not listed)")
}
