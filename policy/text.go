package policy

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// none is how a value that is not set is written.
const none = "none"

// Quote makes text from outside fit for a one-line message: a plain word stays
// as it is, anything else is quoted, and long text is cut short.
func Quote(text string) string {
	const longest = 80
	if utf8.RuneCountInString(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	if !isWord(text) {
		return strconv.Quote(text)
	}
	return text
}

// refuse returns an error that starts with the value, so that the caller can
// put the flag or the file and line in front.
func refuse(value, format string, args ...any) error {
	return fmt.Errorf("%s %s", Quote(value), fmt.Sprintf(format, args...))
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func isWord(text string) bool {
	return text != "" && isPrintable(text) && !strings.Contains(text, " ")
}

func isNone(text string) bool {
	return strings.EqualFold(strings.TrimSpace(text), none)
}

// assign parses text into dst, and leaves dst alone on an error.
func assign[T any](dst *T, text string, parse func(string) (T, error)) error {
	value, err := parse(text)
	if err == nil {
		*dst = value
	}
	return err
}

// assignOptional is assign, with "none" for the zero value.
func assignOptional[T any](dst *T, text string, parse func(string) (T, error)) error {
	if isNone(text) {
		var zero T
		*dst = zero
		return nil
	}
	return assign(dst, text, parse)
}

// ParseBool reads true, yes, on or 1, and false, no, off or 0, in any case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, refuse(text, "is neither true nor false: write one of the two")
}
