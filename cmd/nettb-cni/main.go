// Command nettb-cni is a chained CNI plugin that limits a pod's bandwidth.
package main

import (
	"os"

	"github.com/nettb/nettb/internal/service/cni"
)

func main() { os.Exit(cni.Main(os.Args[1:])) }
