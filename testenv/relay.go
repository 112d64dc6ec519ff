package testenv

import (
	"io"
	"net"
	"sync"
)

// Relay passes loopback connections on to a server, until they are cut.
type Relay struct {
	listener net.Listener
	copiers  sync.WaitGroup

	mu      sync.Mutex
	open    map[net.Conn]bool
	stopped bool
}

// StartRelay starts a relay to host:port.
func StartRelay(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, open: map[net.Conn]bool{}}
	r.copiers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", target); err != nil {
				_ = client.Close()
			} else {
				r.join(client, server)
			}
		}
	})
	return r, nil
}

func (r *Relay) join(client, server net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[client] = true; r.stopped {
		_ = client.Close()
	}
	for _, way := range [][2]net.Conn{{client, server}, {server, client}} {
		r.copiers.Go(func() {
			_, _ = io.Copy(way[0], way[1])
			_, _ = client.Close(), server.Close()
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.open, client)
		})
	}
}

// Address returns the relay's host:port.
func (r *Relay) Address() string { return r.listener.Addr().String() }

// Cut ends every connection. New ones are accepted as before.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.open {
		_ = c.Close()
	}
}

// Stop ends the relay and its connections.
func (r *Relay) Stop() {
	r.mu.Lock()
	r.stopped = true
	r.mu.Unlock()
	_ = r.listener.Close()
	r.Cut()
	r.copiers.Wait()
}
