package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"lakefeed/buffer"
	"lakefeed/checkpoint"
	"lakefeed/internal/reading"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// A changelog's _seq is a count that its checkpoint carries, and no position:
// positions start over when a server is replaced. Each load begins at a multiple
// of seqsPerEpoch, with its reset. Its rows follow, in the order in which they
// are read, and the stream's changes begin seqsPerLoad later.
const (
	seqsPerEpoch = 1_000_000_000_000
	seqsPerLoad  = 100_000_000_000
)

// journal is what only a changelog needs of a mirror.
type journal struct {
	// continues says that its load adds to the history that main has.
	continues bool
	// open is the transaction that outgrew memory, if staged has some of it, and
	// written counts those changes.
	open    *transaction
	written int64
	// shapes are its schema changes that have yet to be recorded.
	shapes []schemaChange
}

// published returns main's counts, which are zero unless it is a changelog.
func (m *mirror) published() checkpoint.Changelog {
	if m.lake == nil || m.lake.History().Copy == nil {
		return checkpoint.Changelog{}
	}
	return m.lake.History().Copy.Changelog
}

// beginEpoch readies a changelog that does not resume.
func (m *mirror) beginEpoch() error {
	var epoch int64
	if m.counts = m.published(); m.counts.Seq > 0 {
		old, err := m.lake.Schema()
		if err != nil {
			return err
		}
		shape, origins, err := m.shape.Succeed(old)
		if err != nil {
			return err
		}
		m.lake.Evolve(shape.Schema, origins)
		m.shape, m.continues, epoch = shape, true, (m.counts.Seq/seqsPerEpoch+1)*seqsPerEpoch
	}
	m.counts.Seq = epoch + seqsPerLoad + 1
	if m.load != nil {
		m.load.progress.Low, m.load.progress.Began = m.after.String(), m.time
		m.load.seq.Store(epoch + 1)
	}
	for _, shard := range m.shape.Shards {
		m.noteShape(shard, "load", epoch)
	}
	m.stored = m.state
	return nil
}

// writeReset writes the truncate that comes before a reload's rows.
func (c *committer) writeReset(ctx context.Context, m *mirror) ([]lake.FileSet, error) {
	w := m.lake.Format().NewWriter(ctx, c.Config.Memory.Writer(parallelTables))
	defer w.Abort()
	b := buffer.NewBatch(m.shape.Schema)
	m.shape.Envelop(b, nil, rules.Rows{}, rules.Change{Op: rules.Truncate, Row: rules.NoRow, Old: rules.NoRow,
		Seq: m.load.seq.Load() - 1, Tx: &rules.Transaction{Offset: m.load.progress.Low, Time: m.load.progress.Began}}, time.Now())
	if err := w.AddAll(b.Seal()); err != nil {
		return nil, err
	}
	set, err := w.Close()
	return []lake.FileSet{set}, err
}

// entries are a segment's changes, and the table's shape before and after it.
type entries struct {
	segment
	shape, next *rules.Shape
	origins     []int
	rows        rules.Rows
	changes     []rules.Change
	// nextSeq is that of the first change after the segment's change of schema.
	nextSeq int64
}

// stageChangelog numbers a part's changes in log order, across its shards, and
// writes them.
func (c *committer) stageChangelog(ctx context.Context, p part, open *transaction) error {
	m, all := p.mirror, make([]*entries, len(p.segments))
	shape := m.shape
	for i, s := range p.segments {
		e := &entries{segment: s, shape: shape}
		var err error
		if s.record != nil {
			if e.rows, err = shape.Shards[s.shard].Apply(s.record); err != nil {
				return err
			}
			e.changes = e.rows.Changes()
			c.countNulled(m, shape, nulledIn(e.rows.Record))
		}
		if s.to != nil {
			if e.next, e.origins, err = s.evolve(shape); err != nil {
				return err
			}
			shape = e.next
		}
		all[i] = e
	}
	m.number(all, open)

	for len(all) > 0 {
		// One file takes the segments up to a change of schema.
		n := 1
		for n < len(all) && all[n-1].next == nil {
			n++
		}
		if err := c.writeChanges(ctx, m, all[:n]); err != nil {
			return err
		}
		if last := all[n-1]; last.next != nil {
			if now := last.next.Shards[last.shard]; now.Describe() != last.shape.Shards[last.shard].Describe() {
				m.noteShape(now, "alter", last.nextSeq)
			}
			if err := c.evolve(m, last.next, last.origins); err != nil {
				return err
			}
		}
		all = all[n:]
	}
	return nil
}

func (m *mirror) number(all []*entries, open *transaction) {
	type event struct {
		arrival
		change  *rules.Change // nil for a change of schema
		altered *entries
	}
	var events []event
	for _, e := range all {
		for i := range e.changes {
			change := &e.changes[i]
			a := e.arrivals[sort.Search(len(e.arrivals), func(i int) bool { return e.arrivals[i].row > change.Row })-1]
			events = append(events, event{arrival: a, change: change})
		}
		if e.next != nil {
			events = append(events, event{arrival: arrival{order: e.order}, altered: e})
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.order, b.order) })

	var in *transaction
	var shared *rules.Transaction
	for _, e := range events {
		if e.change == nil {
			e.altered.nextSeq = m.counts.Seq
			continue
		}
		if e.transaction != in {
			if in, shared = e.transaction, e.transaction.describe(e.transaction != open); in == m.open {
				shared.Count = m.written
			}
		}
		shared.Count++
		e.change.Seq, e.change.Index, e.change.Tx = m.counts.Seq, shared.Count, shared
		if m.counts.Seq++; in == open || in == m.open {
			m.open, m.written = in, shared.Count
		}
	}
}

func (c *committer) writeChanges(ctx context.Context, m *mirror, all []*entries) error {
	memory, now := c.Config.Memory.Writer(parallelTables), time.Now()
	w := m.lake.Format().NewWriter(ctx, memory*3/4)
	defer w.Abort()
	out, flush := reading.Batched(m.shape.Schema, memory/8, w.AddAll)
	for _, e := range all {
		for _, change := range e.changes {
			e.shape.Envelop(out.Batch, e.shape.Shards[e.shard], e.rows, change, now)
			if err := out.Added(); err != nil {
				return err
			}
		}
	}
	if err := flush(); err != nil {
		return err
	}
	set, err := w.Close()
	if set.Rows() > 0 {
		m.staged = append(m.staged, set)
	}
	return err
}

// endOpen writes the files of a transaction that outgrew memory again, now that
// its offset and its count are known.
func (c *committer) endOpen(ctx context.Context, m *mirror) error {
	ended := m.open.describe(true)
	ended.Count, m.open, m.written = m.written, nil, 0
	set, err := m.lake.Restate(ctx, m.staged, c.Config.Memory.Writer(parallelTables), func(r *buffer.Record) *buffer.Record { return m.shape.Ended(r, ended) })
	m.staged = []lake.FileSet{set}
	return err
}

// addRead writes rows of a changelog's load.
func (t loadingTable) addRead(w *lake.Writer, shard *rules.Shard, rows rules.Rows) error {
	matching, b, now := rows.Matching(), buffer.NewBatch(t.shape.Schema), time.Now()
	change := rules.Change{Op: rules.Read, Old: rules.NoRow, Seq: t.seq.Add(int64(len(matching))) - int64(len(matching)),
		Tx: &rules.Transaction{Offset: t.from.Low, Time: t.from.Began}}
	for _, change.Row = range matching {
		t.shape.Envelop(b, shard, rows, change, now)
		change.Seq++
	}
	return w.AddAll(b.Seal())
}
