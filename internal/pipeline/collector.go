package pipeline

import (
	"context"
	"runtime"
	"slices"
	"time"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/monitor"
	"lakefeed/internal/reading"
	"lakefeed/lake"
)

// markCost is the memory of a mark, and arrivalCost that of an arrival and of
// all that numbers it, roughly.
const markCost, arrivalCost = 48, 160

// A backlog fills rounds in quick succession, and a commit waits for the storage
// several times. So up to roundsPerCommit that begin within shareWindow share one.
const roundsPerCommit, shareWindow = 6, 5 * time.Second

// worthCollecting is the size of a round beside which a garbage collection costs little.
const worthCollecting = 16 << 20

// filling is a feed's changes in the round that is being collected.
type filling struct {
	sealed        []segment
	batch         *buffer.Batch
	marks         []mark
	arrivals      []arrival
	inTransaction bool
}

// input is a feed's table as the stream has it now.
type input struct {
	table   *capture.Table
	schema  *buffer.Schema
	rekeyed bool
}

// collector is the stream's sink. It cuts the stream into rounds.
type collector struct {
	ctx      context.Context // ends the waits of limit
	limit    *reading.Limit
	stream   capture.Stream
	monitor  *monitor.Monitor
	feeds    []feed
	handover *handover
	gone     <-chan struct{} // closed when the committer takes no more
	budget   buffer.Budget
	interval time.Duration

	inputs  []input
	tables  []filling
	changed []int // the tables with a batch or a segment
	changes int
	touched []int // those of them that are in the transaction
	size    int
	// full says that the round should end after the transaction.
	full bool
	// roomy are empty batches, by table, with room for what the last full round had.
	roomy map[int]*buffer.Batch
	// last is the batch of the change in hand, and lastSize its size before.
	last                *buffer.Batch
	lastSize, lastTable int

	within   checkpoint.Position // nil between transactions
	logged   *transaction        // nil until a changelog has a change of it
	arrived  int64
	spilled  bool // part of the transaction has been handed over
	evolving bool // or has been sealed by Evolve
	position checkpoint.Position
	time     time.Time
	// handed is where the last commit ends, handedAt when that was settled, and
	// deadline when the next should be. written counts the full rounds since.
	handed             checkpoint.Position
	handedAt, deadline time.Time
	written            int
}

func newCollector(ctx context.Context, from *committer, gone <-chan struct{}) *collector {
	interval := from.Config.Commit.Interval
	c := &collector{ctx: ctx, limit: from.limit, stream: from.stream, monitor: from.Monitor, feeds: from.feeds, handover: from.handover, gone: gone,
		budget: from.Config.Memory, interval: interval, handedAt: time.Now(), deadline: time.Now().Add(interval),
		tables: make([]filling, len(from.feeds)), position: from.position, handed: from.position}
	for _, f := range c.feeds {
		shard := f.mirror.shape.Shards[f.shard]
		c.inputs = append(c.inputs, input{shard.Table, shard.Input, shard.Rekeyed()})
	}
	return c
}

func (c *collector) Begin(within checkpoint.Position) { c.within = within }

func (c *collector) Batch(i int) *buffer.Batch {
	m, t := c.feeds[i].mirror, &c.tables[i]
	if !t.inTransaction {
		if checkpoint.Skips(m.after, c.within) {
			return nil
		}
		if t.batch == nil {
			c.list(i)
			if t.batch = c.roomy[i]; t.batch == nil {
				t.batch = buffer.NewBatch(c.inputs[i].schema)
			}
			c.size += t.batch.Size()
		}
		if m.loading.Load() {
			t.marks, c.size = append(t.marks, mark{int32(t.batch.Len()), c.position}), c.size+markCost
		}
		t.inTransaction, c.touched = true, append(c.touched, i)
	}
	if m.Changelog {
		if c.logged == nil {
			c.logged = &transaction{id: c.stream.Transaction()}
			c.size += len(c.logged.id) + arrivalCost
		}
		c.arrived++
		t.arrivals, c.size = append(t.arrivals, arrival{int32(t.batch.Len()), c.arrived, c.logged}), c.size+arrivalCost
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
	c.full = c.full || c.size >= c.budget.Round() || c.last.Size() >= c.budget.Batch()
	if err := reading.CheckRow(c.inputs[c.lastTable].table.Name, grown, c.budget); err != nil {
		return err
	}
	if err := c.limit.Take(c.ctx, grown); err != nil || c.size < c.budget.Spill() {
		return err
	}
	if err := c.await(); err != nil {
		return err
	}
	c.spilled = true
	c.handover.rounds <- round{parts: c.seal(), open: c.logged}
	if c.size > c.budget.Round()/2 {
		largest := slices.MaxFunc(c.changed, func(a, b int) int { return c.tables[a].batch.Size() - c.tables[b].batch.Size() })
		return c.feeds[largest].mirror.reload("a transaction under its deferrable key, or its rule's key, does not fit in memory")
	}
	return nil
}

// splittable reports whether a feed's batch may be sealed now. The source does
// not know when a change moves a rule's key.
func (c *collector) splittable(i int) bool {
	return c.tables[i].batch.Splittable() && (!c.inputs[i].rekeyed || !c.tables[i].inTransaction)
}

func (c *collector) Evolve(i int, to *capture.Table, origins []int) error {
	t, was, m := &c.tables[i], c.inputs[i], c.feeds[i].mirror
	if err := lake.Evolvable(was.table.Schema, to.Schema, origins); err != nil {
		return &capture.StaleError{Table: to.Name, Reason: err.Error()}
	}
	c.list(i)
	c.arrived++
	s := segment{shard: c.feeds[i].shard, to: to, origins: origins, order: c.arrived}
	if reshapes(was.table.Schema, to.Schema, origins) {
		if m.loading.Load() {
			return m.reload("its columns changed while it was being loaded")
		}
		if t.batch != nil {
			if !c.splittable(i) {
				return m.reload("it was altered by a transaction that added or moved rows under its deferrable key, or its rule's key")
			}
			s.record, s.marks, s.arrivals, *t = t.batch.Seal(), t.marks, t.arrivals, filling{sealed: t.sealed}
			c.touched = slices.DeleteFunc(c.touched, func(table int) bool { return table == i })
		}
		delete(c.roomy, i)
		c.inputs[i].schema = &buffer.Schema{Columns: to.Schema.Columns, DeferredKey: was.schema.DeferredKey}
		for column, origin := range origins {
			if slices.Contains(was.schema.Key, origin) {
				c.inputs[i].schema.Key = append(c.inputs[i].schema.Key, column)
			}
		}
	}
	t.sealed, c.inputs[i].table = append(t.sealed, s), to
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
	if c.logged != nil {
		c.logged.end, c.logged.time = end, at
	}
	c.touched, c.within, c.logged, c.evolving = c.touched[:0], nil, nil, false
	c.position, c.time = end, at
	return c.consider()
}

func (c *collector) Idle(position checkpoint.Position, at time.Time) error {
	c.position = position
	if c.changes == 0 { // a round with rows keeps the time of its last commit
		c.time = at
	}
	if c.changes == 0 && len(c.handover.free) > 0 {
		c.monitor.Current(at)
	}
	return c.consider()
}

// consider ends the round if it is full, or if it is time and the committer is free.
func (c *collector) consider() error {
	due := c.handover.due.Load()
	isDue := due != nil && c.position.Covers(*due)
	switch {
	case c.spilled || c.full:
		if err := c.await(); err != nil {
			return err
		}
		if !isDue && !c.spilled && c.share() {
			return nil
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

// share hands a full round over to be written, if its commit may wait for the next.
func (c *collector) share() bool {
	if limit := c.handedAt.Add(shareWindow); limit.Before(c.deadline) {
		c.deadline = limit
	}
	if c.written++; c.written == roundsPerCommit || !time.Now().Before(c.deadline) {
		return false
	}
	c.handover.rounds <- round{parts: c.seal()}
	return true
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
	c.spilled, c.changes, c.written, c.handed, c.handedAt = false, 0, 0, c.position, time.Now()
	c.deadline = c.handedAt.Add(c.interval)
}

// seal takes every batch that can be cut here, and keeps the others.
func (c *collector) seal() []part {
	var parts []part
	changed, seal := c.changed, (*buffer.Batch).Seal
	if c.roomy = nil; c.full {
		c.roomy, seal = map[int]*buffer.Batch{}, (*buffer.Batch).Next
		if c.size >= worthCollecting {
			runtime.GC() // so that the next round gets the memory of the one just written
		}
	}
	slices.Sort(changed) // a lake table's feeds are neighbours
	c.changed, c.touched, c.size, c.full, c.last = nil, nil, 0, false, nil
	for _, i := range changed {
		t, f := &c.tables[i], c.feeds[i]
		if len(parts) == 0 || parts[len(parts)-1].mirror != f.mirror {
			parts = append(parts, part{mirror: f.mirror})
		}
		p := &parts[len(parts)-1]
		p.segments, t.sealed = append(p.segments, t.sealed...), nil
		switch {
		case t.batch == nil:
		case c.splittable(i):
			p.segments = append(p.segments, segment{shard: f.shard, record: seal(t.batch), marks: t.marks, arrivals: t.arrivals})
			if c.roomy != nil {
				c.roomy[i] = t.batch
			}
			*t = filling{}
		default:
			c.changed, c.touched, c.size = append(c.changed, i), append(c.touched, i), c.size+t.batch.Size()
		}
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
		c.tables[i].inTransaction = false
	}
	c.end()
}
