// Command mangen writes nettb's man pages into a folder.
package main

import (
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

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
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := cli.Command()
	toMarkdown(root)
	return doc.GenManTree(root, &doc.GenManHeader{Section: "8", Source: "nettb", Manual: "System Administration"}, dir)
}

// toMarkdown keeps the layout of indented lines: cobra reads a description as Markdown, where
// only four spaces start a literal block.
func toMarkdown(cmd *cobra.Command) {
	var text strings.Builder
	wasIndented := false
	for line := range strings.Lines(cmd.Long) {
		isIndented := strings.HasPrefix(line, "  ")
		if isIndented && !wasIndented {
			text.WriteString("\n")
		}
		if wasIndented = isIndented; isIndented {
			text.WriteString("  ")
		}
		text.WriteString(line)
	}
	cmd.Long = text.String()
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}
