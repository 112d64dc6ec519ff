package model

import (
	"net"
	"sync"
)

// Server accepts connections on loopback.
type Server struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	open    map[net.Conn]string // to its label
	stopped bool
}

// Listen starts a server with a protocol of its own. handle runs for each
// connection, and may give it a label for Cut.
func Listen(handle func(conn net.Conn, label func(string))) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{listener: listener, open: map[net.Conn]string{}}
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.label(conn, "")
			s.running.Go(func() {
				defer s.forget(conn)
				handle(conn, func(label string) { s.label(conn, label) })
			})
		}
	})
	return s, nil
}

func (s *Server) label(conn net.Conn, label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[conn] = label; s.stopped {
		_ = conn.Close()
	}
}

func (s *Server) forget(conn net.Conn) {
	_ = conn.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, conn)
}

// Address returns the server's host:port.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Cut ends the connections whose label matches. Serve labels each with its URL.
func (s *Server) Cut(match func(label string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn, label := range s.open {
		if match(label) {
			_ = conn.Close()
		}
	}
}

// Stop ends the server and its connections.
func (s *Server) Stop() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	_ = s.listener.Close()
	s.Cut(func(string) bool { return true })
	s.running.Wait()
}
