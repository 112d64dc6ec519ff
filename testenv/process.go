package testenv

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	stopGrace = 10 * time.Second
	tailLines = 40
)

// command describes a child process.
type command struct {
	path string
	args []string
	env  []string // nil inherits ours
	dir  string
	user *account
	// stopSignal ends the process, on request or when we die. The default is SIGKILL.
	stopSignal syscall.Signal
}

// process is a running command.
type process struct {
	cmd        *exec.Cmd
	stopSignal syscall.Signal
	exited     chan struct{}
	err        error // set before exited is closed
}

func (c command) start(output io.Writer) (*process, error) {
	cmd := exec.Command(c.path, c.args...)
	cmd.Env, cmd.Dir = c.env, c.dir
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = time.Second // a grandchild may keep the output pipe open
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.user.credential()}
	p := &process{cmd: cmd, stopSignal: cmp.Or(c.stopSignal, syscall.SIGKILL), exited: make(chan struct{})}
	tieToParent(cmd.SysProcAttr, p.stopSignal)

	started := make(chan error)
	go func() {
		// The parent-death signal fires when the forking thread ends, so hold that thread until the exit.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		if c.user != nil {
			return nil, fmt.Errorf("as user %s, who must be able to reach the program and %s: %w", c.user.name, c.dir, err)
		}
		return nil, err
	}
	return p, nil
}

// run waits for the command to end and returns what it printed.
func (c command) run(ctx context.Context) (string, error) {
	var output bytes.Buffer
	p, err := c.start(&output)
	if err != nil {
		return "", err
	}
	select {
	case <-p.exited:
		err = p.err
	case <-ctx.Done():
		p.stop()
		err = ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", c.path, err, tail(output.String()))
	}
	return output.String(), nil
}

// stop returns once the process is gone. Signalling fails only if it already is.
func (p *process) stop() {
	_ = p.cmd.Process.Signal(p.stopSignal)
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
