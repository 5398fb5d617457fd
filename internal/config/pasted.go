package config

import (
	"bytes"
	"errors"
	"regexp"
)

// pasted lists what comes along when a file is copied from elsewhere, and makes a YAML parser
// complain of something else. The pattern's first group is what stays when it is taken out.
var pasted = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile("(?m)^(\ufeff?[ \t]*)(?:```|~~~).*"), "this line is a Markdown fence: remove it, and keep only what is between the two"},
	{regexp.MustCompile(`(?m)(^|[ \t{,\x{feff}])(?://|/\*).*`), "// and /* start no comment in YAML or JSON: write # instead"},
}

// blamePasted returns a better error than err if the file fails differently, or not at all, once
// something pasted is taken out.
func blamePasted(data []byte, err error) error {
	if len(data) > maxSize {
		return err
	}
	for _, kind := range pasted {
		found := firstOutsideComments(kind.pattern, data)
		if found < 0 {
			continue
		}
		if _, without := readFile(kind.pattern.ReplaceAll(data, []byte("$1"))); without == nil || without.Error() != err.Error() {
			return &lineError{errors.New(kind.message), found}
		}
	}
	return err
}

// firstOutsideComments returns the number of the first line that matches ahead of any #, or -1.
func firstOutsideComments(pattern *regexp.Regexp, data []byte) int {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if code, _, _ := bytes.Cut(line, []byte("#")); pattern.Match(code) {
			return number
		}
	}
	return -1
}
