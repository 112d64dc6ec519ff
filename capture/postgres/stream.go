package postgres

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"lakefeed/capture"
	"lakefeed/capture/internal/socket"
	"lakefeed/checkpoint"
)

const (
	// idleTick is how often a stream with nothing to read calls Idle.
	idleTick = 20 * time.Millisecond
	// heartbeat is well within any sensible wal_sender_timeout. Its reply also
	// tells how far the server has got through log that is none of ours.
	heartbeat    = 500 * time.Millisecond
	closeTimeout = 2 * time.Second
	// epoch is PostgreSQL's, in Unix microseconds.
	epoch = 946_684_800_000_000
)

// stream owns a replication connection. Run reads it while a goroutine of the
// stream writes it, so that the server hears from us while the lake is slow.
type stream struct {
	source   *source
	conn     net.Conn
	frontend *pgproto3.Frontend
	changes  *changeDecoder

	acknowledged atomic.Uint64
	wake, stop   chan struct{}
	writer       sync.WaitGroup
}

func (s *source) Follow(ctx context.Context, from checkpoint.Position, tables []capture.Subscription) (capture.Stream, error) {
	changes, err := newChangeDecoder(s, tables, from.(position))
	if err != nil {
		return nil, err
	}
	if err := changes.lookout.lookAtAll(ctx); err != nil {
		return nil, err
	}
	conn := s.owner
	if s.owner = nil; conn == nil {
		if conn, err = s.connectForReplication(ctx); err != nil {
			return nil, err
		}
	}
	hijacked, err := s.startReplication(ctx, conn, &changes.position)
	if err != nil {
		_ = conn.Close(ctx)
		return nil, fmt.Errorf("read replication slot %s: %w", s.name, err)
	}
	plain := hijacked.Conn
	if secure, ok := plain.(*tls.Conn); ok {
		plain = secure.NetConn()
	}
	plain.(*socket.Conn).Pace()
	st := &stream{source: s, conn: hijacked.Conn, frontend: hijacked.Frontend, changes: changes,
		wake: make(chan struct{}, 1), stop: make(chan struct{})}
	st.writer.Go(st.report)
	return st, nil
}

// startReplication moves from to the server's timeline.
func (s *source) startReplication(ctx context.Context, conn *pgconn.PgConn, from *position) (*pgconn.HijackedConn, error) {
	h, err := s.history(ctx, conn)
	if err != nil {
		return nil, err
	}
	publications, err := s.publicationNames(ctx)
	if err != nil {
		return nil, err
	}
	err = pglogrepl.StartReplication(ctx, conn, quote(s.slotName), from.lsn, pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", "publication_names '" + publications + "'"}})
	if err != nil {
		return nil, err
	}
	// Now that the slot is ours, nobody can move it between check and use.
	if h.slot, err = s.slot(ctx); err == nil {
		err = h.Holds(*from)
	}
	if err != nil {
		return nil, err
	}
	from.timeline = h.end.timeline
	return conn.Hijack()
}

func (st *stream) Run(ctx context.Context, sink capture.Sink) error {
	st.changes.sink = sink
	for {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := st.conn.SetReadDeadline(time.Now().Add(idleTick)); err != nil {
			return err
		}
		if err := st.receive(ctx); err != nil {
			return err
		}
		if err := st.changes.idle(); err != nil {
			return err
		}
	}
}

// receive handles messages until the read deadline.
func (st *stream) receive(ctx context.Context) error {
	for {
		message, err := st.frontend.Receive()
		if err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return nil
			}
			return fmt.Errorf("%w: %w", capture.ErrDisconnected, err)
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if err := st.handle(ctx, m.Data); err != nil {
				return err
			}
		case *pgproto3.ErrorResponse:
			if m.SeverityUnlocalized == "FATAL" {
				return fmt.Errorf("%w: %w", capture.ErrDisconnected, pgconn.ErrorResponseToPgError(m))
			}
			return fmt.Errorf("the source ended replication: %w", pgconn.ErrorResponseToPgError(m))
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return fmt.Errorf("%w: the server is shutting down", capture.ErrDisconnected)
		}
	}
}

func (st *stream) handle(ctx context.Context, data []byte) error {
	if len(data) == 0 {
		return errProtocol
	}
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return err
		}
		st.changes.keepalive(keepalive.ServerWALEnd, keepalive.ServerTime)
		// A server that is shutting down asks for replies until all is
		// acknowledged or we hang up, and takes no more queries.
		if keepalive.ReplyRequested {
			if err := st.source.pool.Ping(ctx); err != nil {
				return fmt.Errorf("%w: %w", capture.ErrDisconnected, err)
			}
		}
		return nil
	}
	logged, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return err
	}
	return st.changes.decode(ctx, logged.WALData)
}

func (st *stream) Verify(ctx context.Context) error {
	if err := st.source.awaitVisible(ctx, st.changes.takeUnverified()); err != nil {
		return err
	}
	return st.changes.lookout.lookAtAll(ctx)
}

func (st *stream) Transaction() string { return strconv.FormatUint(uint64(st.changes.xid), 10) }

func (st *stream) Acknowledge(p checkpoint.Position) {
	st.acknowledged.Store(uint64(p.(position).lsn))
	select {
	case st.wake <- struct{}{}:
	default:
	}
}

// report writes until Close. If writing fails, so does Run's reading.
func (st *stream) report() {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-st.stop:
			return
		case <-st.wake:
		case <-ticker.C:
		}
		if st.send(st.status()) != nil {
			return
		}
	}
}

// status reports the acknowledged position as written, flushed and applied, and
// asks for a reply. Until the first acknowledgement that is zero, which the
// server ignores.
func (st *stream) status() *pgproto3.CopyData {
	data, lsn := []byte{pglogrepl.StandbyStatusUpdateByteID}, st.acknowledged.Load()
	for _, n := range []uint64{lsn, lsn, lsn, uint64(time.Now().UnixMicro() - epoch)} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	return &pgproto3.CopyData{Data: append(data, 1)}
}

func (st *stream) send(message pgproto3.FrontendMessage) error {
	encoded, err := message.Encode(nil)
	if err == nil {
		_, err = st.conn.Write(encoded)
	}
	return err
}

// Close waits a moment for the server to finish, so that it has taken the last
// acknowledgement and freed the slot. If it has not, the next run reads a
// little again.
func (st *stream) Close() {
	defer st.conn.Close()
	_ = st.conn.SetDeadline(time.Now().Add(closeTimeout))
	close(st.stop)
	st.writer.Wait()
	if st.send(st.status()) != nil || st.send(&pgproto3.CopyDone{}) != nil {
		return
	}
	for {
		message, err := st.frontend.Receive()
		if _, ready := message.(*pgproto3.ReadyForQuery); ready || err != nil {
			_ = st.send(&pgproto3.Terminate{})
			return
		}
	}
}
