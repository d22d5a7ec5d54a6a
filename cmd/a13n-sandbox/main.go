// A13n-sandbox runs commands in a sandbox, through the daemon inside it.
package main

import (
	"os"

	"a13n-sandbox/cmd/a13n-sandbox/internal/cli"
	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/firstgc"
	"a13n-sandbox/cmd/internal/userns"
)

// version is set by the linker.
var version = "0.0.0-dev"

func main() {
	userns.Dispatch()
	engine.Dispatch()
	firstgc.Delay()
	os.Exit(cli.Main(version, os.Args[1:]))
}
