package run

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// relayed are the signals that would end this process, or that are meant for the command. The
// others stop and continue the whole process group.
var relayed = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}

// catchSignals leaves alone a signal that is ignored, as under nohup, so that the command inherits that.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, len(relayed))
	for _, each := range relayed {
		if !signal.Ignored(each) {
			signal.Notify(signals, each)
		}
	}
	return signals
}

// Command is a program's name and arguments, and its standard streams.
type Command struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// start tries each place in turn, as execvp does. It is the new process that tries, with the caller's rights.
func (c Command) start(as caller, cgroup *os.File) (*exec.Cmd, error) {
	var refusal error = &exec.Error{Name: c.Args[0], Err: exec.ErrNotFound}
	for _, place := range as.places(c.Args[0]) {
		cmd := exec.Command(place)
		cmd.Args, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Args, as.environment, c.Stdin, c.Stdout, c.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: as.credential, Pdeathsig: syscall.SIGKILL, UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
		err := cmd.Start()
		if err == nil || place == c.Args[0] || errors.Is(err, unix.ENOEXEC) {
			return cmd, err
		}
		if _, unseen := os.Stat(place); unseen == nil {
			refusal = err
		}
	}
	return nil, refusal
}

// supervise runs the command in a cgroup, from its first instruction to its end, and relays signals to it.
func (c Command) supervise(as caller, cgroup *os.File, signals <-chan os.Signal, started func(pid int)) (*os.ProcessState, error) {
	// SIGKILL cannot be relayed, so the kernel sends it when the thread that started the command ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd, err := c.start(as, cgroup)
	if err != nil {
		return nil, &StartError{err}
	}
	started(cmd.Process.Pid)
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case caught := <-signals:
			if !isFromKeyboard(caught) {
				_ = cmd.Process.Signal(caught) // it may just have ended
			}
		case err := <-ended:
			if errors.As(err, new(*exec.ExitError)) {
				err = nil
			}
			return cmd.ProcessState, err
		}
	}
}

// isFromKeyboard reports whether the terminal has sent the signal, and so to the command as well.
// Many programs take a second Ctrl-C as the order to stop without cleaning up.
func isFromKeyboard(caught os.Signal) bool {
	if caught != syscall.SIGINT && caught != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}

// StartError means that the command could not be started.
type StartError struct{ Err error }

func (e *StartError) Error() string { return e.Err.Error() }

func (e *StartError) Unwrap() error { return e.Err }
