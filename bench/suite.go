package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// suite is one table.
type suite struct {
	name, method string
	rows         func() []row
	// draw, if set, makes a picture of the results, which it gets by their row's name.
	draw func(map[string]results)
}

// row is one comparison: its entries run in turn, round after round.
type row struct {
	name    string
	entries []entry
	rounds  int
	// load is the share of the machine that one trial needs. Trials run side by
	// side while their loads fit; zero is the whole machine.
	load float64
	// show formats an entry's median sample, and summary adds to the first entry's cell.
	show    func(sample) string
	summary func(results) string
	targets []target
}

// entry is one contender of a row. The first is the one that targets are about.
type entry struct {
	name    string
	peer    bool
	measure func(*trial) sample
}

type target struct {
	text string
	met  func(results) bool
}

// sample is the figures of one trial, in an order that its row knows.
type sample []float64

const tableHead = "| case | nettb | beside | target | result |\n| --- | --- | --- | --- | --- |\n"

// run prints the suite's table, and returns the number of rows that failed.
func (s suite) run(ctx context.Context) (failed int) {
	rows := slices.DeleteFunc(s.rows(), func(r row) bool { return !selected.MatchString(r.name) })
	skipped := min(*skipRows, len(rows))
	rows, *skipRows = rows[skipped:], *skipRows-skipped
	if len(rows) == 0 || ctx.Err() != nil {
		return 0
	}
	start := time.Now()
	fmt.Printf("### %s\n\n%s\n\n%s", s.name, s.method, tableHead)
	var queue []*trial
	for i := range rows {
		queue = append(queue, rows[i].trials()...)
	}
	var outcomes results
	byRow := map[string]results{}
	for len(queue) > 0 {
		wave := nextWave(queue)
		queue = queue[len(wave):]
		runWave(ctx, wave)
		if ctx.Err() != nil {
			break
		}
		for _, t := range wave {
			if outcomes = append(outcomes, t); t.last {
				failed += t.row.print(outcomes)
				byRow[t.row.name], outcomes = outcomes, nil
			}
		}
	}
	fmt.Println()
	if s.draw != nil {
		if err := attempt(func() { s.draw(byRow) }); err != nil {
			fmt.Fprintln(os.Stderr, "bench: draw:", err)
			failed++
		}
	}
	fmt.Fprintf(os.Stderr, "bench: %s took %s\n", s.name, time.Since(start).Round(time.Second))
	return failed
}

func (r *row) trials() (trials []*trial) {
	for round := range max(1, shortened(cmp.Or(*rounds, r.rounds), 1)) {
		for _, e := range r.entries {
			if *withPeers || !e.peer {
				trials = append(trials, &trial{row: r, entry: e, round: round})
			}
		}
	}
	trials[len(trials)-1].last = true
	return trials
}

// nextWave is as many of the first trials as fit on the machine together, and at least one.
func nextWave(queue []*trial) []*trial {
	load := 0.0
	for i, t := range queue {
		if load += cmp.Or(t.row.load, 1); load > 1.001 && i > 0 {
			return queue[:i]
		}
	}
	return queue
}

// runWave sets the trials up one after another, lets them all measure, and only
// then takes them down, so that none measures beside another's set-up.
func runWave(ctx context.Context, wave []*trial) {
	var running sync.WaitGroup
	begin := make(chan struct{})
	for _, t := range wave {
		prepared := make(chan struct{})
		markPrepared := sync.OnceFunc(func() { close(prepared) })
		t.ready = func() { markPrepared(); <-begin }
		running.Go(func() {
			defer markPrepared()
			t.run(ctx)
		})
		<-prepared
	}
	close(begin)
	running.Wait()
	for _, t := range wave {
		t.tearDown()
	}
}

// shortened picks a value for a full run or for -quick.
func shortened[T int | time.Duration](full, short T) T {
	if *quick {
		return min(full, short)
	}
	return full
}
