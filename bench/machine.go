package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

// emulated is set in the guests of scripts/in-kernel, which carry about 100 Mbit/s.
var emulated = os.Getenv("NETTB_TEST_EMULATED") == "1"

// hasQdisc reports whether the kernel has a kind of qdisc.
func hasQdisc(kind string) bool {
	ns, err := lab.NewNamespace()
	if err != nil {
		return false
	}
	defer ns.Close()
	_, err = ns.Output(exec.Command("tc", "qdisc", "add", "dev", "lo", "root", kind))
	return err == nil
}

var (
	hasFQ    = sync.OnceValue(func() bool { return hasQdisc("fq") })
	hasCodel = sync.OnceValue(func() bool { return hasQdisc("fq_codel") })
	hasCake  = sync.OnceValue(func() bool { return hasQdisc("cake") })
)

// loadAt is the share of the machine to reserve for TCP at a rate. From 10 Mbit/s a trial has a
// guest to itself: a flow that waits for the CPU loses its turn, which looks like unfairness.
func loadAt(rate float64) float64 {
	if emulated {
		return max(rate/(15*mbit), 1.0/32)
	}
	return max(rate/(2*gbit), 1.0/32)
}

// procField is the first capture of a pattern in a file under /proc, or "".
func procField(path, pattern string) string {
	text, _ := os.ReadFile(path)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

// procBytes reads a "Name: 12 kB" line of a file under /proc; it is 0 when there is none.
func procBytes(path, name string) float64 {
	kibibytes, _ := strconv.ParseFloat(procField(path, `(?m)^`+name+`:\s*(\d+) kB`), 64)
	return 1024 * kibibytes
}

func printHeader() {
	notes := ""
	if emulated {
		notes += ", emulated"
	}
	if os.Getenv("NETTB_TEST_STEADY") == "1" {
		notes += " with a steady clock"
	}
	if !hasFQ() {
		notes += ", no fq"
	}
	if *quick {
		notes += ", QUICK RUN"
	}
	fmt.Printf("## Linux %s, %d x %s%s, %s\n\n", procField("/proc/sys/kernel/osrelease", `(.+)`), runtime.NumCPU(),
		procField("/proc/cpuinfo", `model name\s*: (.+)`), notes, time.Now().Format(time.DateOnly))
}
