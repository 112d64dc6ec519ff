package pipeline

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/config"
)

// markCost is the memory of a mark, roughly.
const markCost = 48

// round is the changes between two positions.
type round struct {
	parts []part
	// end is nil if the round stops inside a transaction that outgrew memory.
	// Its files then wait for the round that has an end.
	end  checkpoint.Position
	time time.Time
}

// part is one table's share of a round.
type part struct {
	mirror *mirror
	record *buffer.Record
	marks  []mark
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
	batch         *buffer.Batch
	marks         []mark
	inTransaction bool
}

// collector is the stream's sink. It cuts the stream into rounds.
type collector struct {
	mirrors  []*mirror
	handover *handover
	gone     <-chan struct{} // closed when the committer takes no more
	budget   buffer.Budget
	interval time.Duration

	tables  []filling
	changed []int // the tables with a batch
	touched []int // those of them that are in the transaction
	size    int
	// last is the batch of the change in hand, and lastSize its size before.
	last     *buffer.Batch
	lastSize int

	within   checkpoint.Position // nil between transactions
	spilled  bool                // part of the transaction has been handed over
	position checkpoint.Position
	time     time.Time
	// handed is where the last round ended, and deadline when this one should.
	handed   checkpoint.Position
	deadline time.Time
}

func newCollector(mirrors []*mirror, h *handover, gone <-chan struct{}, c *config.Config, from checkpoint.Position) *collector {
	return &collector{mirrors: mirrors, handover: h, gone: gone, budget: c.Memory, interval: c.Commit.Interval,
		tables: make([]filling, len(mirrors)), position: from, handed: from, deadline: time.Now().Add(c.Commit.Interval)}
}

func (c *collector) Begin(within checkpoint.Position) { c.within = within }

func (c *collector) Batch(i int) *buffer.Batch {
	m, t := c.mirrors[i], &c.tables[i]
	if !t.inTransaction {
		if checkpoint.Skips(m.after, c.within) {
			return nil
		}
		if t.batch == nil {
			t.batch = buffer.NewBatch(m.source.Schema)
			c.changed, c.size = append(c.changed, i), c.size+t.batch.Size()
		}
		if m.loading.Load() {
			t.marks, c.size = append(t.marks, mark{int32(t.batch.Len()), c.position}), c.size+markCost
		}
		t.inTransaction, c.touched = true, append(c.touched, i)
	}
	c.last, c.lastSize = t.batch, t.batch.Size()
	return t.batch
}

func (c *collector) Changed() error {
	if c.size += c.last.Size() - c.lastSize; c.size < c.budget.Spill() {
		return nil
	}
	if err := c.await(); err != nil {
		return err
	}
	c.spilled = true
	c.handover.rounds <- round{parts: c.seal()}
	if c.size > c.budget.Round()/2 {
		largest := slices.MaxFunc(c.changed, func(a, b int) int { return c.tables[a].batch.Size() - c.tables[b].batch.Size() })
		return &capture.StaleError{Table: c.mirrors[largest].source.Name, Reason: "a transaction that adds or moves rows under its deferrable key does not fit in memory"}
	}
	return nil
}

func (c *collector) Commit(end checkpoint.Position, at time.Time) error {
	for _, i := range c.touched {
		c.tables[i].batch.Commit()
		c.tables[i].inTransaction = false
	}
	c.touched, c.within = c.touched[:0], nil
	c.position, c.time = end, at
	return c.consider()
}

func (c *collector) Idle(position checkpoint.Position, at time.Time) error {
	c.position = position
	if len(c.changed) == 0 { // a round with rows keeps the time of its last commit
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
	case isDue || time.Now().After(c.deadline) && !c.handed.Covers(c.position):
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
	c.handover.rounds <- round{parts: c.seal(), end: c.position, time: c.time}
	c.spilled, c.handed, c.deadline = false, c.position, time.Now().Add(c.interval)
}

// seal takes every batch that can be cut here, and keeps the others.
func (c *collector) seal() []part {
	var parts []part
	changed := c.changed
	c.changed, c.touched, c.size, c.last = nil, nil, 0, nil
	for _, i := range changed {
		t := &c.tables[i]
		if t.batch.Splittable() {
			parts = append(parts, part{c.mirrors[i], t.batch.Seal(), t.marks})
			*t = filling{}
		} else {
			c.changed, c.touched, c.size = append(c.changed, i), append(c.touched, i), c.size+t.batch.Size()
		}
	}
	return parts
}

// finish hands over the whole transactions after the stream has stopped. Once
// they are in files with part of another, they are left for the next run.
func (c *collector) finish() {
	if c.spilled || c.handed.Covers(c.position) || c.await() != nil {
		return
	}
	for _, i := range c.touched {
		c.tables[i].batch.Rollback()
	}
	c.end()
}
