package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
)

const keyCount = 12

var (
	tableNames = []capture.Name{{Schema: "s", Table: "a"}, {Schema: "s", Table: "b"}}
	schema     = &buffer.Schema{Key: []int{0}, Columns: []buffer.Column{{Name: "id", Type: buffer.Type{Kind: buffer.Long}},
		{Name: "n", Type: buffer.Type{Kind: buffer.Long}}, {Name: "body", Type: buffer.Type{Kind: buffer.String}}}}
)

type row struct {
	n    int64
	body string
}

type rows map[int64]row

type change struct {
	table   int
	op      buffer.Op
	from    int64 // the old key of a Move
	id      int64
	row     row
	omitted bool // the body did not change, and is not logged
}

// database is the model: its log, and its tables after each transaction. A
// position is a number of transactions.
type database struct {
	log     [][]change
	history [][]rows
	// visible lags behind the log, as on real servers.
	visible int
	// dropped is how much of the log has been acknowledged, and is gone.
	dropped int
	serial  int64
}

func newDatabase(r *rand.Rand) *database {
	db := &database{history: [][]rows{{{}, {}}}}
	db.transact(r, 2*keyCount)
	db.visible, db.dropped = 1, 1
	return db
}

func (db *database) transact(r *rand.Rand, changes int) {
	db.begin()
	for range changes {
		db.serial++
		c := change{table: r.IntN(4) / 3, id: r.Int64N(keyCount), row: row{db.serial, fmt.Sprint("body ", db.serial)}}
		table, other := db.history[len(db.log)][c.table], r.Int64N(keyCount)
		old, exists := table[c.id]
		_, taken := table[other]
		if exists && r.IntN(2) == 0 {
			c.row.body, c.omitted = old.body, true
		}
		switch {
		case r.IntN(150) == 0:
			c.op = buffer.Truncate
		case !exists:
			c.op = buffer.Insert
		case r.IntN(4) == 0:
			c.op = buffer.Delete
		case !taken:
			c.op, c.from, c.id = buffer.Move, c.id, other
		default:
			c.op = buffer.Update
		}
		db.apply(c)
	}
}

func (db *database) begin() {
	tables := slices.Clone(db.history[len(db.log)])
	for i := range tables {
		tables[i] = maps.Clone(tables[i])
	}
	db.log, db.history = append(db.log, nil), append(db.history, tables)
}

// apply adds a change to the last transaction.
func (db *database) apply(c change) {
	last := len(db.log) - 1
	db.log[last] = append(db.log[last], c)
	switch table := db.history[last+1][c.table]; c.op {
	case buffer.Truncate:
		clear(table)
	case buffer.Delete:
		delete(table, c.id)
	case buffer.Move:
		delete(table, c.from)
		fallthrough
	default:
		table[c.id] = c.row
	}
}

type position int

func (p position) String() string                        { return strconv.Itoa(int(p)) }
func (p position) Covers(other checkpoint.Position) bool { return p >= other.(position) }

type heldLog struct{ from position }

func (heldLog) Source() string         { return "model" }
func (heldLog) Continues(string) error { return nil }

func (heldLog) Parse(offset string) (checkpoint.Position, error) {
	n, err := strconv.Atoi(offset)
	return position(n), err
}

func (l heldLog) Holds(p checkpoint.Position) error {
	if !p.Covers(l.from) {
		return fmt.Errorf("the log begins at %s", l.from)
	}
	return nil
}

// source is the database as one process sees it.
type source struct {
	*process
	// view is the position that chunks are read at, or zero for the latest visible.
	view int
}

func (s source) call(ctx context.Context, name string, effect func()) error {
	return s.step(ctx, "source "+name, capture.ErrDisconnected, func() error {
		effect()
		return nil
	})
}

func (source) Close()                                        {}
func (source) Drift(_, _ string) string                      { return "" }
func (source) Claim(context.Context) error                   { return nil }
func (source) Prepare(context.Context, []capture.Name) error { return nil }
func (s source) Position() checkpoint.Position               { return position(s.view) }
func (s source) Tables(ctx context.Context) ([]capture.Name, error) {
	return tableNames, s.call(ctx, "tables", func() {})
}

func (source) Check(context.Context, []capture.Name, capture.Needs) ([]capture.Problem, error) {
	return nil, nil
}

func (source) Seek(context.Context, time.Time) (checkpoint.Position, error) {
	return nil, errors.ErrUnsupported
}

func (source) Restore(name capture.Name, definition string) (*capture.Table, error) {
	return &capture.Table{Name: name, Schema: schema, Definition: definition}, nil
}

func (source) Describe(_ context.Context, names []capture.Name) (tables []*capture.Table, _ error) {
	for _, name := range names {
		tables = append(tables, &capture.Table{Name: name, Schema: schema, Definition: "three columns"})
	}
	return tables, nil
}

func (s source) Log(ctx context.Context) (log checkpoint.Log, err error) {
	err = s.call(ctx, "log", func() { log = heldLog{position(s.db.dropped)} })
	return log, err
}

func (s source) Head(ctx context.Context) (head checkpoint.Position, err error) {
	err = s.call(ctx, "head", func() { head = position(len(s.db.log)) })
	return head, err
}

func (s source) Settle(ctx context.Context) error {
	return s.call(ctx, "settle", func() { s.db.visible = len(s.db.log) })
}

func (s source) View(ctx context.Context, _ []*capture.Table, _ int, _ bool) (capture.View, error) {
	err := s.call(ctx, "view", func() { s.db.visible, s.view = len(s.db.log), len(s.db.log) })
	return s, err
}

func (s source) NextChunk(ctx context.Context, _ *capture.Table, cursor string, size int64) (chunk, next string, err error) {
	from, _ := strconv.ParseInt(cursor, 10, 64)
	if err := s.call(ctx, "next chunk", func() {}); err != nil || from >= keyCount {
		return "", "", err
	}
	return fmt.Sprint(from, " ", from+size), fmt.Sprint(from + size), nil
}

func (s source) ReadChunk(ctx context.Context, t *capture.Table, chunk string, out capture.Rows) error {
	var from, to int64
	if _, err := fmt.Sscan(chunk, &from, &to); err != nil {
		return err
	}
	return s.read(ctx, "read "+t.Name.Table+" "+chunk, t, out, func(id int64) bool { return from <= id && id < to })
}

func (s source) ReadKeys(ctx context.Context, t *capture.Table, keys *buffer.Record, wanted []int32, out capture.Rows) error {
	return s.read(ctx, "read keys of "+t.Name.Table, t, out, func(id int64) bool {
		return slices.ContainsFunc(wanted, func(i int32) bool { return keys.Column(0).(*array.Int64).Value(int(i)) == id })
	})
}

func (s source) read(ctx context.Context, name string, t *capture.Table, out capture.Rows, wanted func(int64) bool) error {
	var table rows
	err := s.call(ctx, name, func() {
		at := s.view
		if at == 0 {
			at = s.db.visible
		}
		table = s.db.history[at][slices.Index(tableNames, t.Name)]
	})
	for id := int64(0); id < keyCount && err == nil; id++ {
		if r, exists := table[id]; exists && wanted(id) {
			appendChange(out.Batch, change{op: buffer.Insert, id: id, row: r})
			err = out.Added()
		}
	}
	return err
}

func appendChange(b *buffer.Batch, c change) {
	if c.op == buffer.Truncate {
		b.Truncate()
		return
	}
	if c.op == buffer.Move {
		appendChange(b, change{op: buffer.Delete, id: c.from})
	}
	b.Column(0).Int64(c.id)
	if c.op == buffer.Delete {
		b.Column(1).Omit()
	} else {
		b.Column(1).Int64(c.row.n)
	}
	if c.omitted || c.op == buffer.Delete {
		b.Column(2).Omit()
	} else {
		b.Column(2).Bytes([]byte(c.row.body))
	}
	b.End(c.op)
}

type stream struct {
	source
	tables    []capture.Subscription
	delivered int
}

func (s source) Follow(ctx context.Context, from checkpoint.Position, tables []capture.Subscription) (capture.Stream, error) {
	return &stream{s, tables, int(from.(position))}, s.call(ctx, "follow", func() {})
}

func (s *stream) Run(ctx context.Context, sink capture.Sink) error {
	for {
		var next []change
		var gone bool
		err := s.call(ctx, "stream", func() {
			if gone = s.delivered < s.db.dropped; !gone && s.delivered < len(s.db.log) {
				next = s.db.log[s.delivered]
				s.delivered++
			}
		})
		switch {
		case err != nil:
		case gone: // another reader has acknowledged it
			err = capture.ErrDisconnected
		case next != nil:
			err = s.deliver(sink, next)
		default:
			err = sink.Idle(position(s.delivered), time.Now())
			time.Sleep(40 * time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
}

func (s *stream) deliver(sink capture.Sink, changes []change) error {
	sink.Begin(position(s.delivered))
	for _, c := range changes {
		for i, t := range s.tables {
			if t.Name != tableNames[c.table] {
				continue
			}
			batch := sink.Batch(i)
			if batch == nil {
				continue
			}
			if t.Before && c.op == buffer.Update {
				appendChange(batch, change{op: buffer.Delete, id: c.id})
			}
			appendChange(batch, c)
			if err := sink.Changed(); err != nil {
				return err
			}
		}
	}
	return sink.Commit(position(s.delivered), time.Now())
}

func (s *stream) Verify(ctx context.Context) error {
	return s.call(ctx, "verify", func() { s.db.visible = max(s.db.visible, s.delivered) })
}

func (s *stream) Transaction() string { return strconv.Itoa(s.delivered) }

func (s *stream) Acknowledge(p checkpoint.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dead {
		s.db.dropped = max(s.db.dropped, int(p.(position)))
	}
}
