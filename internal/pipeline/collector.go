package pipeline

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/reading"
	"lakefeed/lake"
)

// markCost is the memory of a mark, roughly.
const markCost = 48

// round is the changes between two positions.
type round struct {
	parts []part
	// end is nil if the round stops inside a transaction that outgrew memory.
	// Its files then wait for the round that has an end.
	end     checkpoint.Position
	time    time.Time
	changes int
}

// part is one table's share of a round.
type part struct {
	mirror   *mirror
	segments []segment
}

// segment is rows of one schema, and the change of schema that follows them.
type segment struct {
	record *buffer.Record // nil if there are no rows
	marks  []mark
	// to is nil if the table stays as it is.
	to      *capture.Table
	origins []int
}

// mark says that the rows from row on were committed after a position. Only a
// table that is loading needs them.
type mark struct {
	row   int32
	after checkpoint.Position
}

// handover passes rounds to the committer. One round fills while another is
// written, and never more, which is what bounds memory.
type handover struct {
	rounds chan round
	// free holds a token while the committer has no round.
	free chan struct{}
	// due asks for a round to end as soon as it has passed this position.
	due atomic.Pointer[checkpoint.Position]
}

func newHandover() *handover {
	h := &handover{rounds: make(chan round, 1), free: make(chan struct{}, 1)}
	h.free <- struct{}{}
	return h
}

// filling is a table's changes in the round that is being collected.
type filling struct {
	sealed        []segment
	batch         *buffer.Batch
	marks         []mark
	inTransaction bool
}

// collector is the stream's sink. It cuts the stream into rounds.
type collector struct {
	ctx      context.Context // ends the waits of limit
	limit    *reading.Limit
	mirrors  []*mirror
	handover *handover
	gone     <-chan struct{} // closed when the committer takes no more
	budget   buffer.Budget
	interval time.Duration

	shapes  []*capture.Table // as the stream has them now
	tables  []filling
	changed []int // the tables with a batch or a segment
	changes int
	touched []int // those of them that are in the transaction
	size    int
	// last is the batch of the change in hand, and lastSize its size before.
	last                *buffer.Batch
	lastSize, lastTable int

	within   checkpoint.Position // nil between transactions
	spilled  bool                // part of the transaction has been handed over
	evolving bool                // or has been sealed by Evolve
	position checkpoint.Position
	time     time.Time
	// handed is where the last round ended, and deadline when this one should.
	handed   checkpoint.Position
	deadline time.Time
}

func newCollector(ctx context.Context, from *committer, gone <-chan struct{}) *collector {
	interval := from.Config.Commit.Interval
	c := &collector{ctx: ctx, limit: from.limit, mirrors: from.mirrors, handover: from.handover, gone: gone,
		budget: from.Config.Memory, interval: interval, deadline: time.Now().Add(interval),
		tables: make([]filling, len(from.mirrors)), position: from.position, handed: from.position}
	for _, m := range c.mirrors {
		c.shapes = append(c.shapes, m.table)
	}
	return c
}

func (c *collector) Begin(within checkpoint.Position) { c.within = within }

func (c *collector) Batch(i int) *buffer.Batch {
	m, t := c.mirrors[i], &c.tables[i]
	if !t.inTransaction {
		if checkpoint.Skips(m.after, c.within) {
			return nil
		}
		if t.batch == nil {
			c.list(i)
			t.batch = buffer.NewBatch(c.shapes[i].Schema)
			c.size += t.batch.Size()
		}
		if m.loading.Load() {
			t.marks, c.size = append(t.marks, mark{int32(t.batch.Len()), c.position}), c.size+markCost
		}
		t.inTransaction, c.touched = true, append(c.touched, i)
	}
	c.last, c.lastSize, c.lastTable = t.batch, t.batch.Size(), i
	return t.batch
}

// list must be called before a table is given its first batch or segment.
func (c *collector) list(i int) {
	if c.tables[i].batch == nil && c.tables[i].sealed == nil {
		c.changed = append(c.changed, i)
	}
}

func (c *collector) Changed() error {
	grown := c.last.Size() - c.lastSize
	c.size, c.changes = c.size+grown, c.changes+1
	if err := reading.CheckRow(c.shapes[c.lastTable].Name, grown, c.budget); err != nil {
		return err
	}
	if err := c.limit.Take(c.ctx, grown); err != nil || c.size < c.budget.Spill() {
		return err
	}
	if err := c.await(); err != nil {
		return err
	}
	c.spilled = true
	c.handover.rounds <- round{parts: c.seal()}
	if c.size > c.budget.Round()/2 {
		largest := slices.MaxFunc(c.changed, func(a, b int) int { return c.tables[a].batch.Size() - c.tables[b].batch.Size() })
		return &reloadError{Table: c.shapes[largest].Name, Reason: "a transaction that adds or moves rows under its deferrable key does not fit in memory"}
	}
	return nil
}

func (c *collector) Evolve(i int, to *capture.Table, origins []int) error {
	t, was := &c.tables[i], c.shapes[i]
	if err := lake.Evolvable(was.Schema, to.Schema, origins); err != nil {
		return &capture.StaleError{Table: was.Name, Reason: err.Error()}
	}
	c.list(i)
	s := segment{to: to, origins: origins}
	if reshapes(was.Schema, to.Schema, origins) {
		if c.mirrors[i].loading.Load() {
			return &reloadError{Table: was.Name, Reason: "its columns changed while it was being loaded"}
		}
		if t.batch != nil {
			if !t.batch.Splittable() {
				return &reloadError{Table: was.Name, Reason: "it was altered by a transaction that added or moved rows under its deferrable key"}
			}
			s.record, *t = t.batch.Seal(), filling{sealed: t.sealed}
			c.touched = slices.DeleteFunc(c.touched, func(table int) bool { return table == i })
		}
	}
	t.sealed, c.shapes[i] = append(t.sealed, s), to
	c.size, c.evolving = c.size+len(to.Definition), c.within != nil
	return nil
}

// reshapes reports whether more has changed than the source's own notes.
func reshapes(from, to *buffer.Schema, origins []int) bool {
	for i, origin := range origins {
		if origin != i {
			return true
		}
	}
	return !from.Equal(to)
}

func (c *collector) Commit(end checkpoint.Position, at time.Time) error {
	for _, i := range c.touched {
		c.tables[i].batch.Commit()
		c.tables[i].inTransaction = false
	}
	c.touched, c.within, c.evolving = c.touched[:0], nil, false
	c.position, c.time = end, at
	return c.consider()
}

func (c *collector) Idle(position checkpoint.Position, at time.Time) error {
	c.position = position
	if c.changes == 0 { // a round with rows keeps the time of its last commit
		c.time = at
	}
	return c.consider()
}

// consider ends the round if it is full, or if it is time and the committer is free.
func (c *collector) consider() error {
	due := c.handover.due.Load()
	isDue := due != nil && c.position.Covers(*due)
	switch {
	case c.spilled || c.size >= c.budget.Round():
		if err := c.await(); err != nil {
			return err
		}
	case isDue || time.Now().After(c.deadline) && (len(c.changed) > 0 || !c.handed.Covers(c.position)):
		select {
		case <-c.handover.free:
		default:
			return nil
		}
	default:
		return nil
	}
	if isDue {
		c.handover.due.CompareAndSwap(due, nil)
	}
	c.end()
	return nil
}

func (c *collector) await() error {
	select {
	case <-c.handover.free:
		return nil
	case <-c.gone:
		return context.Canceled
	}
}

func (c *collector) end() {
	c.handover.rounds <- round{parts: c.seal(), end: c.position, time: c.time, changes: c.changes}
	c.spilled, c.changes, c.handed, c.deadline = false, 0, c.position, time.Now().Add(c.interval)
}

// seal takes every batch that can be cut here, and keeps the others.
func (c *collector) seal() []part {
	var parts []part
	changed := c.changed
	c.changed, c.touched, c.size, c.last = nil, nil, 0, nil
	for _, i := range changed {
		t := &c.tables[i]
		p := part{c.mirrors[i], t.sealed}
		t.sealed = nil
		switch {
		case t.batch == nil:
		case t.batch.Splittable():
			p.segments = append(p.segments, segment{record: t.batch.Seal(), marks: t.marks})
			*t = filling{}
		default:
			c.changed, c.touched, c.size = append(c.changed, i), append(c.touched, i), c.size+t.batch.Size()
		}
		parts = append(parts, p)
	}
	return parts
}

// finish hands over the whole transactions after the stream has stopped. Once
// they are sealed with part of another, they are left for the next run.
func (c *collector) finish() {
	if c.spilled || c.evolving || c.handed.Covers(c.position) || c.await() != nil {
		return
	}
	for _, i := range c.touched {
		c.tables[i].batch.Rollback()
	}
	c.end()
}
