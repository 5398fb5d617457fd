// Command nettb limits network bandwidth with eBPF.
package main

import (
	"os"

	"github.com/nettb/nettb/internal/cli"
	_ "github.com/nettb/nettb/loader/sqlite"
)

func main() { os.Exit(cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
