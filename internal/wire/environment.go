package wire

import (
	"maps"
	"slices"
)

// SystemPath is the search path of an image that names none.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Hostname is the name of every space's machine.
const Hostname = "space"

// MaxOpenFiles is each process's soft and hard RLIMIT_NOFILE, unless the machine's own hard limit is lower.
const MaxOpenFiles = 16384

// Environment returns a Workload's Env on any backend: an image's variables over
// a space's defaults. It is agent's, whatever the image says; the guest adapts it for any other user.
func Environment(image map[string]string, shell string) map[string]string {
	env := map[string]string{
		"PATH": SystemPath, "SHELL": shell, "LANG": "C.UTF-8",
		"PYTHONUNBUFFERED":          "1", // so that output streams, and survives a timeout
		"PIP_BREAK_SYSTEM_PACKAGES": "1",
		// Git falls back on this and on the account's full name. GIT_AUTHOR_EMAIL would override its config.
		"EMAIL": User + "@" + Hostname,
		// agent cannot write to the system directories, so installs land in the home.
		"NPM_CONFIG_PREFIX": Home + "/.local",
	}
	maps.Copy(env, image)
	env["HOME"], env["USER"], env["LOGNAME"] = Home, User, User
	env["PATH"] = Home + "/.local/bin:" + env["PATH"]
	return env
}

// Environ returns variables as exec takes them, sorted so that a warm child can compare them with its parent's.
func Environ(env map[string]string) (variables []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		variables = append(variables, name+"="+env[name])
	}
	return variables
}
