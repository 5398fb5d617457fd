package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nettb/nettb/policy"
)

// commandSynonyms are what other tools call a command.
var commandSynonyms = map[string][]string{
	"set":    {"limit", "add", "shape", "throttle"},
	"status": {"show", "list", "ls", "get"},
	"clear":  {"remove", "rm", "delete", "del", "unset"},
	"top":    {"watch", "monitor"},
}

// flagSynonyms has the advice for what other tools call a flag. The first whose flag a command has is given.
var flagSynonyms = []struct {
	typed        []string
	flag, advice string
}{
	{[]string{"down", "download"}, "ingress-rate", "--ingress-rate"},
	{[]string{"down", "download"}, "rate", "--ingress --rate"},
	{[]string{"down", "download", "in"}, "ingress", "--ingress"},
	{[]string{"up", "upload", "limit", "speed"}, "rate", "--rate"},
	{[]string{"up", "upload", "out"}, "egress", "--egress"},
	{[]string{"port", "ports"}, "dport", "--dport or --sport"},
	{[]string{"host", "ip", "address"}, "dst", "--dst or --src"},
	{[]string{"mac"}, "dst-mac", "--dst-mac or --src-mac"},
}

// suggestCommand refuses a word that is no command, on one line.
func suggestCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	root.SuggestionsMinimumDistance = 2
	near := root.SuggestionsFor(args[0])
	for command, synonyms := range commandSynonyms {
		if slices.Contains(synonyms, args[0]) {
			near = []string{command}
		}
	}
	if len(near) > 0 {
		return usagef("unknown command %q (did you mean %s?)", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// suggestFlag adds what was probably meant to the error about an unknown flag.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if !isUnknown || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	if advice := flagLike(cmd.Flags(), unknown.GetSpecifiedName()); advice != "" {
		return fmt.Errorf("%w (did you mean %s?)", err, advice)
	}
	return err
}

func flagLike(flags *pflag.FlagSet, typed string) (advice string) {
	for _, synonym := range flagSynonyms {
		if slices.Contains(synonym.typed, typed) && flags.Lookup(synonym.flag) != nil {
			return synonym.advice
		}
	}
	nearest := 1 + min(2, len(typed)/2)
	flags.VisitAll(func(flag *pflag.Flag) {
		distance := levenshtein.ComputeDistance(typed, flag.Name)
		if slices.Contains(policy.KeyNamed(flag.Name).Synonyms, typed) {
			distance = 0
		}
		if distance < nearest && !flag.Hidden {
			nearest, advice = distance, "--"+flag.Name
		}
	})
	return advice
}
