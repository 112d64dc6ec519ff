package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"

	"lakefeed/checkpoint"
)

// position is an LSN at the end of a record. It covers the transactions whose
// commit ends at or before it. A commit's start would not do: it can equal the
// end of the commit before.
type position pglogrepl.LSN

func (p position) String() string { return pglogrepl.LSN(p).String() }

func (p position) Covers(other checkpoint.Position) bool { return p >= other.(position) }

func parsePosition(text string) (position, error) {
	lsn, err := pglogrepl.ParseLSN(text)
	return position(lsn), err
}

// Head commits a marker. The marker lies after every commit so far, flushed or
// not, and its own commit flushes the log so that a stream can get there.
func (s *source) Head(ctx context.Context) (checkpoint.Position, error) {
	var lsn string
	if err := s.pool.QueryRow(ctx, `SELECT pg_logical_emit_message(true, 'lakefeed', '')::text`).Scan(&lsn); err != nil {
		return nil, fmt.Errorf("mark the source's log: %w", err)
	}
	return parsePosition(lsn)
}

// history is the part of the log that the slot holds.
type history struct {
	identity string
	slotName string
	slot     *slot // nil if there is none
	end      position
}

func (s *source) Log(ctx context.Context) (checkpoint.Log, error) {
	conn, err := s.connectForReplication(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	system, err := pglogrepl.IdentifySystem(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("identify the source: %w", err)
	}
	var database uint32
	var end string
	err = s.pool.QueryRow(ctx, `SELECT oid, pg_current_wal_insert_lsn()::text FROM pg_database WHERE datname = current_database()`).Scan(&database, &end)
	if err != nil {
		return nil, fmt.Errorf("identify the source: %w", err)
	}
	// The system identifier survives a promotion or a restore, after which LSNs
	// are used again. The timeline does not.
	h := &history{slotName: s.name, identity: fmt.Sprintf("postgres:system=%s,database=%d,timeline=%d", system.SystemID, database, system.Timeline)}
	if h.end, err = parsePosition(end); err != nil {
		return nil, err
	}
	h.slot, err = s.slot(ctx)
	return h, err
}

func (h *history) Source() string { return h.identity }

func (h *history) Continues(source string) error {
	if source != h.identity {
		return fmt.Errorf("the lake table was copied from %s and the source is %s, which is another database or a promoted or restored server: "+
			"connect to the first, or drop the lake table to load it afresh", source, h.identity)
	}
	return nil
}

func (h *history) Parse(offset string) (checkpoint.Position, error) { return parsePosition(offset) }

func (h *history) Holds(p checkpoint.Position) error {
	if !h.end.Covers(p) {
		return fmt.Errorf("the server's log ends at %s, so the server was restored to an earlier state", h.end)
	}
	return h.slot.holds(h.slotName, p.(position))
}
