// Package socket reads a source's connection in few system calls.
package socket

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	size = 128 << 10
	// pause is what a paced reader leaves the server to fill the socket.
	pause = time.Millisecond
)

// Conn is a connection whose reads are buffered.
type Conn struct {
	net.Conn
	store, unread []byte
	paced         atomic.Bool
	// drained is when a read last took all that there was.
	drained time.Time
	silence time.Duration
}

// Buffer returns conn with a buffer, which grows if the server has much to say.
func Buffer(conn net.Conn) *Conn { return &Conn{Conn: conn, store: make([]byte, size/16)} }

// Pace is for a stream of many small messages. A reader that waits on the socket
// is woken for each, which costs the server as much again as sending it.
func (c *Conn) Pace() { c.paced.Store(true) }

// Expect makes a read fail after that much silence. Unlike a deadline for each
// message, it looks at the clock only when the buffer is empty.
func (c *Conn) Expect(within time.Duration) { c.silence = within }

func (c *Conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		if c.paced.Load() {
			time.Sleep(pause - time.Since(c.drained))
		}
		if c.silence > 0 {
			_ = c.SetReadDeadline(time.Now().Add(c.silence)) // the read reports a closed socket
		}
		n, err := c.Conn.Read(c.store)
		if n == 0 {
			return 0, err
		}
		switch c.unread = c.store[:n]; {
		case n < len(c.store):
			c.drained = time.Now()
		case n < size:
			c.store = make([]byte, size)
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
