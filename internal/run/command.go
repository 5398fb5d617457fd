package run

import (
	"errors"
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

// supervise runs the command in a cgroup, from its first instruction to its end, and relays signals to it.
func supervise(cmd *exec.Cmd, cgroup *os.File, signals <-chan os.Signal) error {
	// SIGKILL cannot be relayed, so the kernel sends it when the thread that started the command ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(cgroup.Fd())
	if err := cmd.Start(); err != nil {
		return &StartError{err}
	}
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
				return nil
			}
			return err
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
