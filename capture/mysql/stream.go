package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
)

// followed is one table of a stream, as it is at the stream's position.
type followed struct {
	stream     *stream
	index      int
	name       capture.Name
	after      checkpoint.Position
	before     bool // old rows are wanted
	definition *definition
	decoder    *decoder // made when first needed
	// mapped is the table map that the decoder is bound to, without its id.
	mapped []byte
	// skips says that it has the transaction that last mapped it.
	skips bool
	// ddlAhead says that an audit has seen the statement that will change its definition.
	ddlAhead bool
}

func (f *followed) batch() *buffer.Batch { return f.stream.sink.Batch(f.index) }

func (f *followed) changed() error {
	if f.decoder != nil && f.decoder.omitted { // before the sink can pass the row on
		f.decoder.omitted = false
		f.stream.omitted.Store(true)
	}
	return f.stream.sink.Changed()
}

func (f *followed) stale(reason string) error {
	return &capture.StaleError{Table: f.name, Reason: reason}
}

type stream struct {
	source  *source
	server  server
	scanner *scanner
	tables  []*followed
	byName  map[string]map[string][]*followed
	// byID has the tables that the transaction in hand has mapped.
	byID map[uint64][]*followed
	xa   undecided
	sink capture.Sink
	// within is the transaction in hand, and start where it begins.
	within *inside
	start  place
	// from is the position that Follow was given.
	from *position
	// omitted says that a value was left out since the last Verify.
	omitted   atomic.Bool
	nextAudit time.Time
}

func (s *source) Follow(ctx context.Context, from checkpoint.Position, tables []capture.Subscription) (capture.Stream, error) {
	h, err := s.history(ctx)
	if err != nil {
		return nil, err
	}
	st := &stream{source: s, server: h.server, from: from.(*position), byName: map[string]map[string][]*followed{}, byID: map[uint64][]*followed{}}
	for i, t := range tables {
		f := &followed{stream: st, index: i, name: t.Name, after: t.After, before: t.Before}
		if f.definition, err = parseDefinition(t.Definition); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		name := h.fold(t.Name)
		if st.byName[name.Schema] == nil {
			st.byName[name.Schema] = map[string][]*followed{}
		}
		st.byName[name.Schema][name.Table], st.tables = append(st.byName[name.Schema][name.Table], f), append(st.tables, f)
	}
	start, err := h.locate(st.from)
	if err != nil {
		return nil, fmt.Errorf("%w, those after %s: %w", checkpoint.ErrLostPosition, from, err)
	}
	if start.server != "" && start.created == 0 {
		if start, err = s.complete(ctx, h, start); err != nil {
			return nil, err
		}
	}
	if st.from.server == h.identity {
		st.xa.inherited = st.from.restart
	}
	if st.scanner, err = s.openScanner(ctx, start, true); err != nil {
		return nil, err
	}
	st.scanner.useGTIDs, st.scanner.keep = h.logged != nil, st.follows
	return st, nil
}

func (st *stream) find(database, table []byte) []*followed {
	if st.server.foldsNames {
		database, table = bytes.ToLower(database), bytes.ToLower(table)
	}
	return st.byName[string(database)][string(table)]
}

func (st *stream) follows(database, table []byte) bool { return st.find(database, table) != nil }

// Run leaves the connection unread while the sink blocks. The server waits: see sessionSettings.
func (st *stream) Run(ctx context.Context, sink capture.Sink) error {
	st.sink = sink
	st.scanner.dump.conn.socket.Pace()
	defer context.AfterFunc(ctx, st.scanner.dump.conn.abort)()
	if err := st.lookAhead(ctx); err != nil {
		return interrupted(ctx, err)
	}
	for ctx.Err() == nil {
		if err := st.audit(ctx); err != nil {
			return interrupted(ctx, err)
		}
		t, err := st.scanner.next()
		switch {
		case err != nil:
			return interrupted(ctx, st.explain(ctx, err))
		case t != nil:
			err = st.take(ctx, t)
		case st.scanner.dump.idle:
			err = sink.Idle(st.position(), time.Now())
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (st *stream) position() *position {
	if !st.scanner.placed {
		return st.from
	}
	p := st.scanner.position
	if restart := st.xa.oldest(); restart != p.restart {
		marked := *p
		marked.restart = restart
		return &marked
	}
	return p
}

func isUnreadable(err error) bool { return hasCode(err, wire.ER_MASTER_FATAL_ERROR_READING_BINLOG) }

// explain reports a log that went away under the stream as a lost connection,
// so that the caller plans again and hears from Holds what is left.
func (st *stream) explain(ctx context.Context, err error) error {
	lost := errors.Is(err, io.EOF) // a server that shuts down ends the log politely
	if isUnreadable(err) || errors.Is(err, errReplaced) {
		h, failure := st.source.history(ctx)
		lost = failure != nil || h.Holds(st.position()) != nil
	}
	if lost && !errors.Is(err, capture.ErrDisconnected) {
		err = fmt.Errorf("%w: %w", capture.ErrDisconnected, err)
	}
	return fmt.Errorf("read the binary log: %w", err)
}

func (st *stream) take(ctx context.Context, t *transaction) error {
	content := t
	switch t.outcome {
	case prepared:
		st.xa.add(t)
		return st.sink.Idle(st.position(), t.time)
	case xaRolledBack:
		st.xa.remove(t.xid)
		return st.sink.Idle(st.position(), t.time)
	case xaCommitted:
		found, release, err := st.preparedHalf(ctx, t)
		if err != nil {
			return interrupted(ctx, err)
		}
		defer release()
		content = found
	}
	end := st.position()
	if content.rows.size() == 0 && content.definitions == nil && content.unlogged.why == "" {
		return st.sink.Idle(end, t.time)
	}
	within := &inside{end, t.gtid}
	effects, err := st.judge(ctx, content, within)
	if err != nil {
		return interrupted(ctx, err)
	}
	st.within, st.start = within, t.start
	st.sink.Begin(within)
	for _, e := range effects {
		if err := e.table.apply(e.effect); err != nil {
			return err
		}
	}
	clear(st.byID)
	err = content.rows.replay(func(kind byte, body []byte) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if kind == tableMapEvent {
			return st.mapTable(ctx, body)
		}
		return st.deliver(kind, body)
	})
	if err != nil {
		return err
	}
	return st.sink.Commit(end, t.time)
}

type tableEffect struct {
	table *followed
	effect
}

// judge returns what a transaction's statements do to the tables, or an error
// that joins a *StaleError for each table that cannot follow.
func (st *stream) judge(ctx context.Context, t *transaction, within *inside) (effects []tableEffect, err error) {
	if t.definitions == nil && t.unlogged.why == "" {
		return nil, nil
	}
	statements, err := st.parse(ctx, t)
	if err != nil {
		return nil, err
	}
	var stale []error
	for _, f := range st.tables {
		if f.after.Covers(within) {
			continue
		}
		if t.unlogged.includes(f.name.Schema) {
			stale = append(stale, f.stale(t.unlogged.why))
			continue
		}
		for _, s := range statements {
			if e := s.on(f.name, f.definition); e.stale != "" {
				stale = append(stale, f.stale(e.stale))
			} else if e.truncated || e.evolved != nil {
				effects = append(effects, tableEffect{f, e})
			}
		}
	}
	return effects, errors.Join(stale...)
}

func (st *stream) parse(ctx context.Context, t *transaction) (statements []*ddl, err error) {
	for _, s := range t.definitions {
		if s, err = st.source.inUTF8(ctx, s); err != nil {
			return nil, err
		}
		statements = append(statements, parseDDL(s, st.server))
	}
	return statements, nil
}

func (f *followed) apply(e effect) error {
	if e.evolved != nil {
		f.definition, f.decoder, f.mapped, f.ddlAhead = e.evolved, nil, nil, false
		return f.stream.sink.Evolve(f.index, e.evolved.table(f.name), e.origins)
	}
	b := f.batch()
	if b == nil {
		return nil
	}
	b.Truncate()
	return f.changed()
}

func (st *stream) mapTable(ctx context.Context, body []byte) error {
	r := cursor{data: body}
	id, database, table := readTableName(&r)
	st.byID[id] = st.find(database, table)
	for _, f := range st.byID[id] {
		if f.skips = f.after.Covers(st.within); !f.skips && (f.mapped == nil || !bytes.Equal(r.data, f.mapped)) {
			if err := f.bind(ctx, r.data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *followed) bind(ctx context.Context, tableMap []byte) (err error) {
	if f.decoder == nil {
		if f.decoder, err = f.stream.source.logDecoder(ctx, f.name, f.definition); err != nil {
			return err
		}
		f.decoder.oldRows = f.before
	}
	m, err := parseTableMap(tableMap)
	if err != nil {
		return f.stale("its table map in the log is malformed")
	}
	if difference := f.decoder.bind(m); difference != "" {
		return f.stale(difference)
	}
	f.mapped = bytes.Clone(tableMap)
	return nil
}

func (st *stream) deliver(kind byte, body []byte) error {
	for _, f := range st.byID[littleEndian(body[:min(6, len(body))])] {
		if f.skips {
			continue
		}
		if err := f.decoder.decodeRows(kind, body, f); errors.Is(err, errDamaged) {
			return f.stale("its rows in the log do not fit its known definition")
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Transaction is the GTID, or without one where the transaction begins.
func (st *stream) Transaction() string {
	if st.within.gtid.number != 0 {
		return st.within.gtid.String()
	}
	return st.start.String()
}

// Verify has no DDL to look for: Run meets it in the log, or in an audit.
func (st *stream) Verify(ctx context.Context) error {
	if !st.omitted.Swap(false) {
		return nil
	}
	err := st.source.Settle(ctx)
	if err != nil {
		st.omitted.Store(true)
	}
	return err
}

// Acknowledge has nobody to tell: the server drops its log by age alone.
func (st *stream) Acknowledge(checkpoint.Position) {}

func (st *stream) Close() { st.scanner.close() }
