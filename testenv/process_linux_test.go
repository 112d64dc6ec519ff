package testenv

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// The test runs itself again as the owner to be killed. PostgreSQL is the hard case, since changing
// user clears the parent-death signal.
func TestServerDiesWithItsKilledOwner(t *testing.T) {
	const ownerVariable = "LAKEFEED_TEST_BE_OWNER"
	if os.Getenv(ownerVariable) != "" {
		p := startPostgres(t, PostgresOptions{})
		fmt.Println(p.server.process.cmd.Process.Pid, p.server.dir)
		_, err := io.Copy(io.Discard, os.Stdin)
		must(t, err)
		return
	}

	self, err := os.Executable()
	must(t, err)
	owner := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	_, err = owner.StdinPipe()
	must(t, err)
	stdout, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	pid, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	if !isRunning(pid) {
		t.Fatalf("the owner started no server: %s", line)
	}
	defer os.RemoveAll(dir)

	must(t, owner.Process.Kill())
	wantError(t, owner.Wait(), "killed")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, poll(ctx, func(context.Context) error {
		if isRunning(pid) {
			return fmt.Errorf("process %s still runs", pid)
		}
		return nil
	}))
}

// isRunning counts a zombie as dead, since a container's first process may never reap it.
func isRunning(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
