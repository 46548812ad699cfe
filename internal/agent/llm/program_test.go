package llm

import "testing"

// These are written as extractCases are.
var programCases = []struct{ reply, want string }{
	{"~python\nprint({\"code\": \"inner()\"})\n~\nIt prints:\n~\n{\"a\": 1}\n~", "print({\"code\": \"inner()\"})"},
	{"~python\nq = '\"\"\"' # it's\n~", "q = '\"\"\"' # it's"},
	{"~python\ns = '''\n</think>\n'''\n~", "s = '''\n</think>\n'''"},
	{"~sh\necho $((1 << n))\ncat <<<word\n~", "echo $((1 << n))\ncat <<<word"},
	{"~sh\necho \"a << b\" 'c <<d' \\<<e\n~", "echo \"a << b\" 'c <<d' \\<<e"},
	{"~sh\na # or <<END\n~", "a # or <<END"},
	{"~\na()\n~", "a()"},
	{"~python\na()\n~\nOnce more:\n~python\na()\n~", "a()"},
	{"<think>\n~python\ndraft()\n~\n</think>\n~python\na()\n~", "a()"},

	{"I cannot help with that.", ""},
	{"~python\n \n~", ""},
	{"~sh\npython3 -c \"\nprint(1<<n, \\\"<<n\\\")\n\"\n~", "python3 -c \"\nprint(1<<n, \\\"<<n\\\")\n\""},
	{"~sh\necho $(( (1 << n) << m )) \"$(a) << b\"\n~", "echo $(( (1 << n) << m )) \"$(a) << b\""},
	{"~text\n{\"code\":\"no()\"}\n~\n~Python\na()\n~", "a()"},
	{"~python\n'''Doc.'''\nprint(1 << 2)\n~\nIt prints:\n~\n4\n~", "'''Doc.'''\nprint(1 << 2)"},
	{"~sh\ncat <<END\nx\nEND\n~\nThat prints x.", "cat <<END\nx\nEND"},
	{"`~python\nprint('''\n~\n''')\n`~", "print('''\n~\n''')"},
	{"1. Run:\n   ~python\n   if a:\n       b()\n   ~", "if a:\n    b()"},
	{"~python\na(", ""},
	{"~text\na()\n~", ""},
	{"~python\na()\n~\nor\n~python\nb()\n~", ""},

	// The first closing fence may be a line of the program.
	{"~text\n{\"code\":\"no()\"}\n~\n~Python\nprint(\"\"\"\n~\n\"\"\")\na()\n~", ""},
	{"~sh\ncat <<'END'\n~\nx\n~\nEND\n~", ""},
	{"~sh\ncat <<END-OF-TEXT\n~\nEND-OF-TEXT\n~", ""},
	{"~sh\nhead -$((1<<n)) <<END\n~\nEND\n~", ""},
	{"~sh\na \"$(cat <<\"END\"\nit's\n~\nEND\n)\" \"<<b\"\n~", ""},
	{"~sh\n# it's\necho $# '\\' \"it's\" <<END\n~\nEND\n~", ""},
	{"~python\nprint('''\n~\nx\n~\n''')\n~", ""},
}

func TestAProgramIsTakenWholeFromItsFencedBlock(t *testing.T) {
	format := ProgramFormat{Languages: []string{"python", "sh"}}
	for _, c := range programCases {
		got, err := format.read(textOf(withFences(c.reply), 1))
		if got.Code != withFences(c.want) || (err == nil) != (c.want != "") {
			t.Errorf("%q gave %q, %v; want %q", c.reply, got.Code, err, c.want)
		}
	}
}

func TestWhereATestWillJudgeItTheLikeliestProgramIsTaken(t *testing.T) {
	const want = "def f(n): return n + 1"
	for _, reply := range []string{
		"Not\n~python\nn - 1\n~\nbut\n~python\n" + want + "\n~\nas in\n~python\nf(1)\n~", want + "\n~",
	} {
		got, err := ProgramFormat{Languages: []string{"python"}, Tested: true}.read(withFences(reply))
		if err != nil || got.Code != want {
			t.Errorf("%q gave %q, %v", reply, got.Code, err)
		}
	}
}
