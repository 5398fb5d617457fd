package config

import (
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

var syntaxPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// syntaxAdvice gives the way out for the library's messages that contain a phrase.
var syntaxAdvice = []struct{ phrase, advice string }{
	{"UTF-", "save the file as UTF-8"},
	{"Unicode", "save the file as UTF-8"},
	{"control characters", "save the file as UTF-8 text"},
	{"tab character", "indent with spaces"},
	{"cannot start any token", "indent with spaces, and quote a value that starts with a symbol"},
	{"unknown anchor", "define it with & further up, or quote a value that starts with *"},
	{"alphabetic or numeric", "quote a value that starts with * or &"},
	{"", "check the indentation and brackets from here on, and quote values that hold a colon"},
}

// syntaxError rewrites an error of the YAML library, which has the line only in its text.
func syntaxError(err error) error {
	m := syntaxPattern.FindStringSubmatch(err.Error())
	for _, known := range syntaxAdvice {
		if strings.Contains(m[2], known.phrase) {
			err = fmt.Errorf("not YAML or JSON (%.120s): %s", printable(m[2]), known.advice)
			break
		}
	}
	if line, _ := strconv.Atoi(m[1]); line > 0 {
		return &lineError{err, line}
	}
	return err
}
