// Command nettb limits network bandwidth with eBPF.
package main

import (
	"os"

	"github.com/nettb/nettb/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
