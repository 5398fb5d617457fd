package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"sync"
)

var keepFile = flag.String("keep", "", "add each trial's figures to this `file`, and take from it those that it has already")

// keptTrial is one line of that file.
type keptTrial struct {
	Row, Entry string
	Round      int
	Sample     sample
}

var keptTrials = sync.OnceValue(func() (trials []keptTrial) {
	text, err := os.ReadFile(*keepFile)
	if !errors.Is(err, fs.ErrNotExist) {
		check(err)
	}
	for line := range bytes.Lines(text) {
		trials = append(trials, decode[keptTrial](line))
	}
	return trials
})

// recallOrMeasure spares a long suite the trials that an earlier run has made.
func (t *trial) recallOrMeasure() sample {
	if *keepFile == "" {
		return t.entry.measure(t)
	}
	for _, kept := range keptTrials() {
		if kept.Row == t.row.name && kept.Entry == t.entry.name && kept.Round == t.round {
			return kept.Sample
		}
	}
	measured := t.entry.measure(t)
	file := must(os.OpenFile(*keepFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644))
	check(errors.Join(json.NewEncoder(file).Encode(keptTrial{t.row.name, t.entry.name, t.round, measured}), file.Close()))
	return measured
}
