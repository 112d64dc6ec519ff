package testenv

import (
	"context"
	"errors"
	"net"
	"strconv"
	"testing"
)

func TestLaunchRetriesWhenThePortIsTaken(t *testing.T) {
	p := startPostgres(t, PostgresOptions{})
	p.server.process.stop()

	var taken net.Listener
	configure := func() (cmd command, err error) {
		if taken == nil {
			taken, err = net.Listen("tcp", p.server.address())
		}
		return p.command("postgres", "-p", strconv.Itoa(p.server.port)), err
	}
	must(t, p.server.launch(t.Context(), configure, p.ping))
	defer taken.Close()
	if p.server.address() == taken.Addr().String() {
		t.Errorf("the server claims the taken address %s", taken.Addr())
	}
}

func TestLaunchEndsAServerThatNeverGetsReady(t *testing.T) {
	s, err := newServer("stuck", nil)
	must(t, err)
	defer s.stop()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	err = s.launch(ctx,
		func() (command, error) { return s.command("sleep", "600"), nil },
		func(context.Context) error { cancel(); return errors.New("still warming up") })
	wantError(t, err, "context canceled", "still warming up")
	select {
	case <-s.process.exited:
	default:
		t.Error("the process still runs")
	}
}
