package main

import (
	"regexp"
	"strings"
)

const configHead = `% NETTB.YAML 5 "" nettb "File Formats"

# NAME

nettb.yaml - limits that nettb applies and keeps in force

# SYNOPSIS

/etc/nettb/nettb.yaml

# DESCRIPTION
`

var (
	link    = regexp.MustCompile(`\[([^\[\]]+)\]\([^)]+\)`)
	section = regexp.MustCompile(`(?m)^## .*`)
	table   = regexp.MustCompile(`(?m)(^\|.*\n)+`)
)

// configPage turns the reference of the config file into the Markdown of nettb.yaml(5).
func configPage(reference string) string {
	_, body, _ := strings.Cut(reference, "\n")
	body = link.ReplaceAllString(body, "$1")
	body = section.ReplaceAllStringFunc(body, func(heading string) string { return strings.ToUpper(heading[1:]) })
	return configHead + table.ReplaceAllStringFunc(body, definitions) + "\n# SEE ALSO\n\n**nettb**(8), **nettb-apply**(8), **nettb-serve**(8)\n" + manual
}

// definitions turns a table, which would not fit a terminal, into a list under its first column.
func definitions(table string) string {
	var rows [][]string
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Split(strings.TrimSuffix(strings.TrimPrefix(line, "|"), " |\n")+" ", " | "))
	}
	var list strings.Builder
	titles := rows[0]
	for _, row := range rows[2:] {
		var facts []string
		for i, cell := range row[1:] {
			if cell = strings.TrimSpace(cell); cell != "" && len(titles) > 2 {
				facts = append(facts, "*"+strings.TrimSpace(titles[i+1])+":* "+cell)
			} else if cell != "" {
				facts = append(facts, cell)
			}
		}
		list.WriteString(strings.TrimSpace(row[0]) + "\n: " + strings.Join(facts, ". ") + "\n\n")
	}
	return list.String()
}
