// Lockstep is a Redis-protocol proxy that keeps Redis consistent with SQL tables.
package main

import (
	_ "embed"
	"os"

	"lockstep/internal/cli"
)

//go:embed config.yaml
var demoConfig []byte

func main() { os.Exit(cli.Main(demoConfig)) }
