package layout

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

// A sourcePackage is what `go list` says of a package on one platform.
type sourcePackage struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// Checking types takes seconds, where compiling every dependency again takes minutes.
func TestTheCodeTypeChecksOnOtherPlatforms(t *testing.T) {
	machinetest.Long(t)
	for _, system := range []string{"darwin", "linux"} {
		t.Run(system+"/arm64", func(t *testing.T) {
			list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap", module+"...")
			list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH=arm64", "CGO_ENABLED=0"), os.Stderr
			listing, err := list.Output()
			if err != nil {
				t.Fatalf("go list: %v", err)
			}
			files, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
			// Each package is listed after those that it imports.
			for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
				var p sourcePackage
				if err := decoder.Decode(&p); err != nil {
					t.Fatal(err)
				}
				if checked[p.ImportPath] == nil {
					checked[p.ImportPath] = typeCheck(t, files, p, checked)
				}
			}
			if checked[module+"cmd/spaces"] == nil {
				t.Error("the spaces command was not checked")
			}
		})
	}
}

// typeCheck reads only the declarations of other people's packages.
func typeCheck(t *testing.T, files *token.FileSet, p sourcePackage, checked map[string]*types.Package) *types.Package {
	var syntax []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		syntax = append(syntax, file)
	}
	config := types.Config{
		IgnoreFuncBodies: !strings.HasPrefix(p.ImportPath, module),
		Sizes:            types.SizesFor("gc", "arm64"),
		Error:            func(err error) { t.Error(err) },
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if vendored, ok := p.ImportMap[path]; ok {
				path = vendored
			}
			return checked[path], nil
		}),
	}
	result, _ := config.Check(p.ImportPath, files, syntax, nil) // Error has had each fault
	return result
}
