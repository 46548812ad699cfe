// Command spaces runs the code that AI agents write, in isolated spaces.
package main

import (
	"os"

	"github.com/agent-spaces/spaces/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
