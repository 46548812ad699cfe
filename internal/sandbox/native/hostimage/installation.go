//go:build linux

package hostimage

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// prefixParts is what a space sees of any installation. Its etc, its var and its dot files stay out, since they
// hold data and the credentials of registries.
var prefixParts = []string{"bin", "lib", "lib64", "libexec", "include", "share"}

// layouts are the installations that a file marks as such, each with what it needs beyond prefixParts.
var layouts = []struct {
	mark  string
	parts []string
}{
	{"pyvenv.cfg", []string{"pyvenv.cfg"}},
	{"conda-meta", []string{"ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf", "*-conda-linux-gnu"}},
	{"Cellar", []string{"Cellar", "opt", "sbin", "etc/ca-certificates/cert.pem", "etc/openssl*/cert.pem"}},
	{"pkg/tool/*/compile", []string{"pkg", "src", "VERSION", "go.env"}},
	{"lib/libjava.so", []string{"conf/security", "conf/*.properties", "release"}},
	{"jre/lib/rt.jar", []string{"jre", "release"}},
	{"lib/node_modules", nil},
	{"lib/vscode", []string{"node_modules", "out", "package.json", "src/browser"}},
}

// credentials are where installers and package managers keep theirs, below a prefix. They are covered where
// they would show, as in a prefix under /usr.
var credentials = []string{
	"credentials", "credentials.toml", "config.toml", "pip.conf", "uv.toml", ".condarc", ".npmrc", "etc/npmrc",
	"lib/node_modules/npm/npmrc",
	"conf/management/jmxremote.password", "jre/lib/management/jmxremote.password",
}

// personalSigns show that a directory is a home or a project, whatever is installed in it too.
var personalSigns = []string{
	".ssh", ".profile", ".bashrc", ".config", ".env", ".git", ".hg", ".jj", ".svn",
	"src", "Makefile", "CMakeLists.txt", "meson.build", "go.mod", "Cargo.toml", "pyproject.toml", "setup.py",
	"package.json", "Gemfile", "pom.xml", "build.gradle", "build.gradle.kts",
}

// installationParts returns the patterns of what a space may see below a prefix, and false unless that is an
// installation and nothing else. private are the directories that none holds.
func installationParts(prefix string, private []string) (parts []string, ok bool) {
	for _, layout := range layouts {
		if len(matches(prefix, layout.mark)) > 0 {
			parts, ok = append(parts, layout.parts...), true
		}
	}
	for _, sign := range personalSigns {
		isPart := slices.ContainsFunc(parts, func(part string) bool { return within(part, sign) })
		isPips := sign == "src" && slices.Contains(parts, "pyvenv.cfg") // it checks editable packages out there
		if !isPart && !isPips && exists(filepath.Join(prefix, sign)) {
			return nil, false
		}
	}
	if prefix == "/" || filepath.Base(prefix) == ".local" ||
		slices.ContainsFunc(private, func(dir string) bool { return within(dir, prefix) }) {
		return nil, false
	}
	if !ok && !hasOwnLibrary(prefix) {
		return nil, false
	}
	return slices.Concat(prefixParts, parts), true
}

// hasOwnLibrary reports whether a compiled program in a prefix's bin has a library named after it, as
// bin/ruby has lib/ruby, and bin/rustc has lib/librustc_driver.so.
func hasOwnLibrary(prefix string) bool {
	libraries := map[string]bool{}
	for _, dir := range []string{"lib", "lib64", "libexec", "share"} {
		for _, name := range names(filepath.Join(prefix, dir)) {
			libraries[stem(name)] = true
		}
	}
	return len(libraries) > 0 && slices.ContainsFunc(names(filepath.Join(prefix, "bin")), func(name string) bool {
		return stem(name) != "" && (libraries[stem(name)] || libraries["lib"+stem(name)]) &&
			hasMagic(filepath.Join(prefix, "bin", name), elfMagic)
	})
}

// ownLibraries returns what is named after a program in a prefix's lib.
func ownLibraries(prefix, program string) []string {
	own := stem(program)
	return slices.DeleteFunc(matches(prefix, "lib/*", "lib64/*"), func(path string) bool {
		name := stem(filepath.Base(path))
		return name != own && name != "lib"+own
	})
}

// stem returns the letters that begin a name.
func stem(name string) string {
	return name[:len(name)-len(strings.TrimLeftFunc(name, unicode.IsLetter))]
}

const elfMagic, scriptMagic = "\x7fELF", "#!"

// hasMagic reports whether a path leads to a program that begins so.
func hasMagic(path, magic string) bool {
	if !executable(path) {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == magic
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// names lists a directory in order. One that cannot be read is empty.
func names(dir string) (all []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

// matches expands patterns below dir, whose own name is no pattern.
func matches(dir string, patterns ...string) (paths []string) {
	escaped := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(dir)
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "*") {
			if path := filepath.Join(dir, pattern); exists(path) {
				paths = append(paths, path)
			}
			continue
		}
		found, _ := filepath.Glob(filepath.Join(escaped, pattern)) // the patterns are ours, and valid
		paths = append(paths, found...)
	}
	return paths
}
