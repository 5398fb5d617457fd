// Command nettb-agent keeps the pods of one Kubernetes node limited as their annotations ask.
package main

import (
	"os"

	"github.com/nettb/nettb/internal/service/kube"
	_ "github.com/nettb/nettb/loader/sqlite"
)

func main() { os.Exit(kube.Main(os.Args[1:])) }
