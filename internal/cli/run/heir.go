package run

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// A launcher ends once it has started the real program. nettb must end with it, as its caller waits, so
// an heir goes on in the background: another nettb that keeps the same cgroups and rules.

// HeirCommand is the hidden command that calls Inherit.
const HeirCommand = "run-on"

const (
	// lastMoments is how long processes get to end with their command, as after a Ctrl-C.
	lastMoments = 200 * time.Millisecond
	heirIsReady = "ready\n"
)

// An estate is all that an heir needs to go on.
type estate struct {
	Chosen     []policy.Target
	Rates      map[policy.Direction]policy.Rate
	Holder     string
	Homes      []estateHome
	Interfaces map[int]string
	Sockets    map[uint64]bool
	Processes  []int
}

type estateHome struct {
	Path   string
	IsMade bool
}

// survivors lists the processes of the family that still run, also those whose parents have ended.
func (k *keeper) survivors() []int {
	pids := k.family.members()
	for _, h := range k.homes {
		if h.group != nil {
			pids = append(pids, pidsBelow(h.path, "cgroup.procs")...)
		}
	}
	return stillRunning(pids)
}

// awaitSurvivors is survivors for a command that has just ended.
func (k *keeper) awaitSurvivors() []int {
	for deadline := time.Now().Add(lastMoments); ; time.Sleep(5 * time.Millisecond) {
		if pids := k.survivors(); len(pids) == 0 || time.Now().After(deadline) {
			return pids
		}
	}
}

func leftRunning(name string, pids []int) string {
	return fmt.Sprintf("%s has left %s running", name, display.Plural(len(pids), "program"))
}

// bequeath leaves the limit to an heir, if some process outlives the command.
func (k *keeper) bequeath(name string) {
	pids := k.awaitSurvivors()
	if len(pids) == 0 {
		return
	}
	left := estate{Chosen: k.Interfaces, Rates: k.Rates, Holder: k.holder, Interfaces: k.interfaces, Sockets: k.old.inodes, Processes: pids}
	for _, h := range k.homes {
		left.Homes = append(left.Homes, estateHome{h.path, h.group != nil})
	}
	heir, err := left.startHeir(k.dir)
	if k.hasHeir = err == nil; k.hasHeir {
		k.say(fmt.Sprintf("%s, still under the limit; `kill %d` lifts it", leftRunning(name, pids), heir))
	} else {
		k.say(fmt.Sprintf("%s, no longer under the limit: %s", leftRunning(name, pids), err))
	}
}

// startHeir returns once the heir holds the limit.
func (e estate) startHeir(dir state.Dir) (pid int, err error) {
	text, err := json.Marshal(e)
	stateDir, unfound := filepath.Abs(string(dir))
	// It must not keep what the caller has passed on, such as a script's lock.
	if err := errors.Join(err, unfound, unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)); err != nil {
		return 0, err
	}
	cmd := exec.Command("/proc/self/exe", HeirCommand, "--state-dir", stateDir)
	cmd.Args[0], cmd.Dir, cmd.Stdin, cmd.SysProcAttr = "nettb", "/", bytes.NewReader(text), &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(os.Environ(), "NETTB_DATA_DIR=") // the state folder knows it
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, err
	}
	if answer, _ := bufio.NewReader(output).ReadString('\n'); answer != heirIsReady {
		return 0, fmt.Errorf("nettb cannot go on in the background: %s (%w)", answer, cmd.Wait())
	}
	return cmd.Process.Pid, nil
}

// Inherit reads an estate, answers once it holds that, and keeps it until its processes or the context end.
func Inherit(ctx context.Context, l *loader.Loader, from io.Reader, answer io.Writer) (err error) {
	var left estate
	if err := json.NewDecoder(from).Decode(&left); err != nil || len(left.Homes) == 0 {
		return errors.Join(errors.New("only `nettb run` starts this command"), err)
	}
	k := &keeper{
		Options: Options{Loader: l, Interfaces: left.Chosen, Rates: left.Rates, Note: func(string) {}},
		family:  &family{isAdopted: true, roots: left.Processes}, isHeir: true,
		old: oldSockets{inodes: left.Sockets}, interfaces: left.Interfaces,
	}
	if err := k.join(left.Holder); err != nil {
		fmt.Fprint(answer, err)
		return err
	}
	defer func() { err = errors.Join(err, k.end()) }()
	links, err := watchLinks(ctx)
	for _, h := range left.Homes {
		err = errors.Join(err, k.inherit(h))
	}
	if err == nil && len(k.homes) == 0 {
		err = errors.New("the command's cgroup is gone")
	}
	if err == nil {
		err = errors.Join(k.follow(ctx), k.apply(ctx))
	}
	if err != nil {
		fmt.Fprint(answer, err)
		return err
	}
	fmt.Fprint(answer, heirIsReady)
	k.keep(ctx, links)
	return nil
}

// inherit takes over a home. Its gate is open where the rules already are.
func (k *keeper) inherit(left estateHome) error {
	err := k.loadSpare()
	for index := range k.interfaces {
		if err == nil {
			err = k.spare.open(index)
		}
	}
	if err != nil {
		return err
	}
	h, err := k.adopt(left.Path)
	if h == nil {
		err = errors.Join(err, k.closeSpare()) // the next home's must be closed
	} else if left.IsMade {
		h.group, err = openGroup(k.dir, left.Path)
	}
	return err
}
