package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is the version of the SDKs too. scripts/dist reads this line.
const release = "0.1.0"

// version adds the commit to the release, where the build knew it.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release
	}
	var commit, changed string
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			commit = "+" + setting.Value[:min(len(setting.Value), 12)]
		case setting.Key == "vcs.modified" && setting.Value == "true":
			changed = ".dirty"
		}
	}
	if commit == "" {
		return release
	}
	return release + commit + changed
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show the version",
		Args:  argsBetween(0, 0),
		RunE: func(*cobra.Command, []string) error {
			build := struct {
				Version  string `json:"version"`
				Platform string `json:"platform"`
				Go       string `json:"go"`
			}{version(), runtime.GOOS + "/" + runtime.GOARCH, runtime.Version()}
			return a.printResult(build, []string{"spaces " + build.Version + " " + build.Platform + " " + build.Go})
		},
	}
}
