// Command mangen writes nettb's man pages into a folder. It runs at the top of the source tree.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/cpuguy83/go-md2man/v2/md2man"

	"github.com/nettb/nettb/internal/cli"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: mangen DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal("mangen: ", err)
	}
}

func write(dir string) error {
	reference, err := os.ReadFile("docs/config.md")
	if err != nil {
		return err
	}
	pages := map[string]string{"nettb.yaml.5": configPage(string(reference))}
	addCommandPages(pages, cli.Command())
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, markdown := range pages {
		if err := os.WriteFile(filepath.Join(dir, name), md2man.Render([]byte(markdown)), 0o644); err != nil {
			return err
		}
	}
	return nil
}
