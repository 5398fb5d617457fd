package cli

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
)

// ownShell runs this program again, on the same state. A command has a session of its own, so it
// outlasts top and its terminal, and asks no questions.
type ownShell struct{ stateDir, dataDir string }

func (s ownShell) command(args []string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Args[0], cmd.SysProcAttr, cmd.Env = "nettb", &syscall.SysProcAttr{Setsid: true}, os.Environ()
	for name, dir := range map[string]string{"NETTB_STATE_DIR": s.stateDir, "NETTB_DATA_DIR": s.dataDir} {
		if dir != "" {
			cmd.Env = append(cmd.Env, name+"="+dir)
		}
	}
	return cmd
}

func (s ownShell) Run(args ...string) error {
	var messages strings.Builder
	cmd := s.command(args)
	cmd.Stderr = &messages
	return explained(cmd.Run(), messages.String())
}

// explained puts a command's last message in the place of its exit status.
func explained(failure error, messages string) error {
	if messages = strings.TrimSpace(messages); failure == nil || messages == "" {
		return failure
	}
	return errors.New(strings.TrimPrefix(messages[strings.LastIndex(messages, "\n")+1:], "nettb: "))
}

func (s ownShell) Start(args ...string) (pid int, stop func() error, err error) {
	var messages strings.Builder
	cmd := s.command(args)
	cmd.Stderr = &messages
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, nil, err
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		failure := cmd.Wait()
		return 0, nil, explained(cmp.Or(failure, io.ErrUnexpectedEOF), messages.String())
	}
	ended := sync.OnceValue(func() error {
		failure := cmd.Wait()
		return explained(failure, messages.String())
	})
	go ended() //nolint:errcheck // stop reports it
	return cmd.Process.Pid, func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended by itself
		return ended()
	}, nil
}
