package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A lineError is an error and the line at fault. Parse adds the file's name.
type lineError struct {
	error
	line int
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &lineError{fmt.Errorf(format, args...), node.Line}
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: cannot read the config file: %w", printable(name), err)
}

// printable quotes text that could break a line or steer a terminal.
func printable(text string) string {
	if quoted := strconv.Quote(text); quoted != `"`+text+`"` {
		return quoted
	}
	return text
}

var (
	syntaxPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	// For errors of its parser, unlike those of its scanner, the library counts lines from 0.
	parserPattern = regexp.MustCompile(`^did not find expected (key|node|'-'|','|<document)`)
)

const saveAsUTF8 = "save the file as UTF-8 text"

// syntaxAdvice gives the way out for the library's messages that contain a phrase.
var syntaxAdvice = []struct{ phrase, advice string }{
	{"UTF-", saveAsUTF8},
	{"Unicode", saveAsUTF8},
	{"control characters", saveAsUTF8},
	{"tab character", "indent with spaces"},
	{"cannot start any token", "indent with spaces, and quote a value that starts with a symbol"},
	{"unknown anchor", "define it with & further up, or quote a value that starts with *"},
	{"alphabetic or numeric", "quote a value that starts with * or &"},
}

// syntaxError rewrites an error of the YAML library, which has the line only in its text.
func syntaxError(err error, data []byte) error {
	m := syntaxPattern.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1])
	problem, advice := m[2], "check the indentation and brackets from here on, and quote values that hold a colon"
	if parserPattern.MatchString(problem) {
		line++
	}
	if bytes.ContainsRune(data, '\u00a0') {
		advice = "the file has no-break spaces, as pasted text often does; replace them with plain spaces"
	}
	for _, known := range syntaxAdvice {
		if strings.Contains(problem, known.phrase) {
			advice = known.advice
		}
	}
	err = fmt.Errorf("not YAML or JSON (%.120s): %s", printable(problem), advice)
	if advice == saveAsUTF8 || strings.HasPrefix(problem, "unknown anchor") {
		return err // the library gives no place for these
	}
	return &lineError{err, max(line, 1)} // it leaves out line 1
}
