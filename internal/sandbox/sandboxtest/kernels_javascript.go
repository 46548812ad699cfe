package sandboxtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

// nodeVariable names a conda environment with Node 22, which can strip types.
const nodeVariable = "SPACES_TEST_NODE"

// RunJavaScript runs cells on Node, Bun and Deno. The backend's default image must be the host's.
func RunJavaScript(t *testing.T, open Constructor) {
	machinetest.Long(t)
	newNode, clients := os.Getenv(nodeVariable), os.Getenv(clientsVariable)
	if newNode == "" || clients == "" {
		t.Skipf("needs conda environments in %s and %s, which make test-all provides if it has micromamba",
			nodeVariable, clientsVariable)
	}
	bun, err := exec.LookPath("bun")
	if _, missing := os.Stat("/usr/bin/node"); err != nil || missing != nil {
		t.Skip("needs /usr/bin/node, and bun on PATH")
	}
	t.Setenv("PATH", newNode+"/bin:"+clients+"/bin:"+os.Getenv("PATH")) // which brings them into the image
	s := newSuite(t, open)
	t.Cleanup(Mirror(t, s.service, caller, "mirror"))

	// with runs body in a space whose PATH has only the given programs.
	with := func(name, blocked string, body func(subject), programs ...string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := protocol.SpaceOptions{
				Env: map[string]string{"PATH": "/tmp/only"}, Capabilities: []string{"mirror"},
			}
			if blocked != "" {
				options.PolicyOverrides.Shell.BlockedPatterns = []string{blocked}
			}
			s := s.newSpace(t, options)
			s.output("/bin/mkdir /tmp/only")
			for _, program := range programs {
				s.output(fmt.Sprintf("/bin/ln -s '%s' /tmp/only/%s", program, filepath.Base(program)))
			}
			body(s)
		})
	}
	with("Node", "", func(s subject) {
		s.javaScriptCells("node")
		if s.output("node -p \"typeof require('module').stripTypeScriptTypes\"") == "undefined\n" {
			s.expectRefused(cellIn("", "typescript", "1"), "needs Bun, or Node 22.13 or later")
		}
	}, "/usr/bin/node")
	with("Node22", "", func(s subject) { s.typeScriptCells("node") }, newNode+"/bin/node")
	with("Bun", "", func(s subject) {
		s.javaScriptCells("bun")
		s.typeScriptCells("bun")
	}, bun)
	with("Both", "", func(s subject) {
		s.expectValue(jsCell("typeof Bun"), "'undefined'")
		s.expectValue(cellIn("", "ts", "typeof Bun"), "'object'")
	}, "/usr/bin/node", bun)
	with("Neither", "", func(s subject) {
		s.expectRefused(jsCell("1"), "need Node or Bun")
		s.expectRefused(cellIn("", "ts", "1"), "need Bun, or Node 22.13")
	})
	with("BunIsBlocked", "bun", func(s subject) { s.expectRefused(jsCell("1"), "the policy allows only node") }, bun)
	with("BunIsBlockedLater", "", func(s subject) {
		s.expectValue(jsCell("typeof Bun"), "'object'")
		s.output("/bin/ln -s /usr/bin/node /tmp/only")
		var update protocol.SpaceUpdate
		update.PolicyOverrides.Shell.BlockedPatterns = []string{"bun"}
		_, err := s.space().Update(s.Context(), update)
		must(s, err)
		s.expectRefused(jsCell("1"), "the policy no longer allows")
		s.stopKernels("default")
		s.expectValue(jsCell("typeof Bun"), "'undefined'")
	}, bun)
	with("Deno", "", subject.denoKernel, clients+"/bin/deno")
}

func jsCell(code string) protocol.Operation { return cellIn("", "js", code) }

func (s subject) expectThrown(operation protocol.Operation, name, value string) protocol.Exception {
	s.Helper()
	e := s.do(operation)
	if e.Success || e.KernelRestarted || e.Exception == nil ||
		e.Exception.Name != name || !strings.Contains(e.Exception.Value, value) {
		s.check(e, false)
		s.FailNow()
	}
	return *e.Exception
}

func (s subject) javaScriptCells(runtime string) {
	e := s.succeed(cellIn("", "javascript", "const kept = 42"))
	s.check(e, e.Kernel == runtime && !e.KernelRestarted && len(e.Results) == 0)
	s.succeed(create("lib.mjs", "export default 1; export const two = 2; export function fail() { null.x }"))
	s.succeed(create("data.json", `{"three": 3}`))
	s.succeed(create("node_modules/four/index.js", "module.exports = 4"))

	// Each row's cells run in turn, and the last gives the value.
	for name, cells := range map[string][]string{
		"declarations last": {
			"let a = 1; const {b, c: [d = 3]} = {b: 2, c: []}; class K { n = 4 }\nfunction five() { return 5 }",
			"for (var i = 0; i < 6; i++) {}", "[a, b, d, new K().n, five(), i].join()", "'1,2,3,4,5,6'",
		},
		"names are declared again": {
			"const p = 1; let q = 2; class R {}; function u() {}",
			"let p; class q {}; function R() {}; const u = 4",
			"[p, q.name, typeof R, u]", "[ undefined, 'q', 'function', 4 ]",
		},
		"a function sees a later version of another": {
			"outer(); function outer() { return inner() }\nfunction inner() { return 1 }",
			"function inner() { return 2 }", "outer()", "2",
		},
		"await": {
			"const w = await Promise.resolve(1)\nfor await (const n of [2]) var x = n", "w + x + await 3", "6",
		},
		"a promise": {"(async () => { await new Promise((wake) => setTimeout(wake, 5)); return 1 })()", "1"},
		"an object": {"{a: 1, b: 'é😀'}", "{ a: 1, b: 'é😀' }"},
		"import statements": {
			"import one, {two as second} from './lib.mjs'\nimport * as path from 'node:path'\nimport four from 'four'",
			"[one, second, four, path.sep]", "[ 1, 2, 4, '/' ]",
		},
		"import() and require": {
			"[(await import('./lib.mjs')).two, require('./data.json').three, require('four'), require('os').EOL]",
			`[ 2, 3, 4, '\n' ]`,
		},
		"what a script has": {
			"export const here = [__dirname, import.meta.dirname, require.main === module]", "here",
			"[ '/workspace', '/workspace', true ]",
		},
		"a module that is written later": {
			"await import('./late.mjs').catch(() => {}); require('fs').writeFileSync('late.mjs', 'export default 7')",
			"import late from './late.mjs'; late", "7",
		},
		"a global is only shadowed": {"const URL = 'mine'", "[URL, typeof globalThis.URL]", "[ 'mine', 'function' ]"},
		"capabilities": {
			"import { mirror } from '@capabilities/mirror'", "await mirror.reflect({n: 1})", "{ n: 1 }",
		},
	} {
		s.step(name, func(s subject) {
			last := len(cells) - 2
			for _, code := range cells[:last] {
				s.succeed(jsCell(code))
			}
			s.expectValue(jsCell(cells[last]), cells[last+1])
		})
	}
	s.step("output keeps its order", subject.javaScriptOutput)
	s.step("errors keep the state", subject.javaScriptErrors)
	s.step("a freeze keeps the state", func(s subject) {
		s.freeze()
		s.expectValue(jsCell("await new Promise((wake) => setTimeout(wake, 1)); kept"), "42")
	})
	s.step("timeouts", func(s subject) { s.javaScriptTimeouts(runtime) })
	s.step("a death is reported", func(s subject) {
		s.output("PATH=/usr/bin:/bin; " + insideOnly)
		e := s.do(jsCell("process.kill(process.pid, 'SIGKILL'); await new Promise(() => {})"))
		s.check(e, e.KernelRestarted && e.Exception != nil && e.Exception.Name == "KernelDied")
		s.expectValue(jsCell("typeof kept"), "'undefined'")
	})
}

func (s subject) javaScriptOutput() {
	e := s.succeed(jsCell(`await require('stream/promises').pipeline(['piped'], process.stdout)`))
	s.check(e, e.Stdout == "piped")
	e = s.succeed(jsCell(`console.log('a'); process.stdout.write('b'.repeat(200000))
		require('child_process').execSync('echo c', {stdio: 'inherit'})
		display({[Symbol.for('Jupyter.display')]: () => ({'text/html': '<p>'})})
		console.log('d'); console.error('e'); 1`))
	var order []string
	for _, output := range e.Outputs {
		order = append(order, fmt.Sprintf("%s %t %s", output.Type, output.Main, output.Text))
	}
	s.check(e, slices.Equal(order, []string{
		"stdout false a\n" + strings.Repeat("b", 200000) + "c\n", "result false ",
		"stdout false d\n", "stderr false e\n", "result true ",
	}) && e.Results[0]["text/html"] == "<p>")
}

func (s subject) javaScriptErrors() {
	const nested = "import {fail} from './lib.mjs'\nfunction caller() {\n  fail()\n}\nawait 1; caller()"
	traceback := s.expectThrown(jsCell(nested), "TypeError", "null").Traceback
	if frames := strings.Split(traceback, "\n    at "); len(frames) != 4 ||
		!strings.Contains(frames[1], "/workspace/lib.mjs:1") || !strings.HasPrefix(frames[2], "caller (<cell ") ||
		!strings.Contains(frames[2], ">:3:3") && !strings.HasSuffix(frames[2], "fail();") {
		s.Errorf("the traceback is %s", traceback)
	}
	if got := s.expectThrown(jsCell("1\nlet a = ;"), "SyntaxError", "Unexpected"); !strings.HasSuffix(
		got.Traceback, ">:2:9\nlet a = ;\n        ^") {
		s.Errorf("got %+v", got)
	}
	s.expectThrown(jsCell("await Promise.reject(new RangeError('far'))"), "RangeError", "far")
	s.expectThrown(jsCell("throw 'text'"), "Error", "text")
	s.expectThrown(jsCell("process.exit(3); kept = 0"), "ProcessExit", "3")
	s.expectThrown(jsCell("setTimeout(() => process.exit(4)); await new Promise(() => {})"), "ProcessExit", "4")
	e := s.succeed(jsCell(`Promise.reject(new Error('lost'))
		await new Promise((wake) => setTimeout(() => { setTimeout(wake); throw new Error('late') }))`))
	s.check(e, strings.Contains(e.Stderr, "Uncaught Error: lost") && strings.Contains(e.Stderr, "Uncaught Error: late"))

	s.succeed(jsCell(`const timer = setInterval(() => {
		if (!require('fs').existsSync('go')) return
		clearInterval(timer); setTimeout(() => require('fs').writeFileSync('thrown', '')); throw new Error('between')
	}, 5)`))
	s.output(": >go; until [ -e thrown ]; do /bin/sleep 0.01; done")
	e = s.succeed(jsCell("0"))
	s.check(e, strings.Contains(e.Stderr, "Uncaught Error: between"))
	s.expectValue(jsCell("kept"), "42")
}

func (s subject) javaScriptTimeouts(runtime string) {
	for _, code := range []string{"import os from 'os'; while (true) {}", "await new Promise(() => {})"} {
		s.expectTimeout(jsCell(code))
		s.expectValue(jsCell("kept"), "42")
	}
	if runtime == "node" {
		s.expectTimeout(jsCell("await new Promise((wake) => { globalThis.wake = wake }); kept = 0"))
		s.expectValue(jsCell("wake(); await new Promise(setImmediate); kept"), "42")
	}
	// This is cancelled once it prints, since a timeout might come before the await has ended.
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	run, err := s.space().Run(ctx, message(jsCell("await new Promise(setImmediate); console.log(); while (true) {}")),
		space.Observer{Output: func(protocol.Output) { cancel() }})
	if len(run.Events) != 1 || run.Events[0].KernelRestarted != (runtime == "bun") {
		s.Errorf("got %+v, %v", run, err)
	}
	s.expectValue(jsCell("typeof kept"), map[string]string{"node": "'number'", "bun": "'undefined'"}[runtime])
}

func (s subject) typeScriptCells(runtime string) {
	ts := func(code string) protocol.Operation { return cellIn("", "typescript", code) }
	s.succeed(create("shapes.ts", "export interface Point { x: number }\nexport const origin: Point = { x: 1 }"))
	e := s.succeed(ts(`import { Point, origin } from './shapes.ts'
		import type { Nothing } from 'nowhere'
		enum Side { Left, Right }
		function first<T>(items: T[]): T { return items[0] }
		const point: Point = await Promise.resolve(origin)`))
	s.check(e, e.Kernel == runtime && len(e.Results) == 0)
	s.succeed(ts("type OnlyTypes = 1"))
	s.expectThrown(ts("let broken: = 1"), "SyntaxError", "Unexpected")
	s.expectValue(ts("const point: number = first<number>([origin.x]) + Side.Right; point as number"), "2")
	s.expectValue(ts("import { mirror } from '@capabilities/mirror'; await mirror.reflect({n: 1})"), "{ n: 1 }")
}

// denoKernel tries a kernel that speaks only TCP.
func (s subject) denoKernel() {
	s.output("DENO_NO_UPDATE_CHECK=1 deno jupyter --install")
	e := s.succeed(cellIn("", "deno", "const n: number = await Promise.resolve(6); console.log('set')"))
	s.check(e, e.Kernel == "deno" && e.Stdout == "set\n")
	s.expectThrown(cellIn("", "deno", "throw new RangeError('far')"), "RangeError", "far")
	e = s.succeed(cellIn("", "typescript", "n * 7"))
	s.check(e, len(e.Results) == 1 && strings.Contains(fmt.Sprint(e.Results[0]["text/plain"]), "42"))

	settings := s.output("/bin/cat /dev/shm/.kernel-*/connection.json")
	if !strings.Contains(settings, `"tcp"`) || strings.Contains(settings, `"key":""`) {
		s.Errorf("the connection file holds %s", settings)
	}
	usage, err := s.space().Usage(s.Context())
	if err != nil || len(usage.Ports) > 0 {
		s.Errorf("the space's ports are %v (%v)", usage.Ports, err)
	}
}
