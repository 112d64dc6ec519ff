package pipeline

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/lake"
)

// errFinished ends a session that has done what --once asks.
var errFinished = errors.New("finished")

// committer is the one writer of a session's tables and ledger.
//
// Its order is what makes a crash harmless: the source is verified, then the
// tables are committed, then the ledger, and only then is the source
// acknowledged.
type committer struct {
	*run
	stream  capture.Stream
	mirrors []*mirror
	feeds   []feed
	ledger  *lake.Ledger
	// committed is what it holds.
	committed atomic.Pointer[committedLedger]
	identity  string
	handover  *handover
	keeper    *keeper // nil if upkeep is off
	events    <-chan loadEvent
	// idle are the ledger's rows for the tables that are parked or dropped.
	idle []checkpoint.Entry
	// position is where the last round ended, and time the source's clock there.
	position checkpoint.Position
	time     time.Time
	// target is the position that --once must pass, until it has.
	target checkpoint.Position
	// extensions counts how often it has been moved on.
	extensions int
	// outdated is closed when the plan is. replan then stops the reading.
	outdated <-chan struct{}
	replan   func()
}

// loop returns nil when the collector has stopped.
func (c *committer) loop(ctx context.Context) error {
	for {
		c.requestRound()
		outdated := c.outdated
		if slices.ContainsFunc(c.mirrors, (*mirror).wouldLoseWork) {
			outdated = nil
		}
		select {
		case <-outdated:
			c.outdated = nil
			c.replan()
		case e := <-c.events:
			if err := c.timed(ctx, func(ctx context.Context) error { return c.commitChunks(ctx, e) }); err != nil {
				return err
			}
		case r, open := <-c.handover.rounds:
			if !open {
				return c.timed(ctx, func(ctx context.Context) error { return c.commitChunks(ctx) })
			}
			if err := c.timed(ctx, func(ctx context.Context) error { return c.commitRound(ctx, r) }); err != nil {
				return err
			}
			if c.once && c.target == nil && !slices.ContainsFunc(c.mirrors, func(m *mirror) bool { return m.load != nil }) {
				return errFinished
			}
			c.handover.free <- struct{}{}
		}
	}
}

// requestRound keeps a finished load, or --once, from waiting for the interval.
func (c *committer) requestRound() {
	var wanted []checkpoint.Position
	if c.target != nil {
		wanted = append(wanted, c.target)
	}
	for _, m := range c.mirrors {
		if m.load != nil && m.load.progress.Read() {
			wanted = append(wanted, m.load.high)
		}
	}
	if len(wanted) == 0 {
		c.handover.due.Store(nil)
	} else {
		c.handover.due.Store(new(checkpoint.Earliest(wanted)))
	}
}

func (c *committer) commitRound(ctx context.Context, r round) error {
	began := time.Now()
	if err := c.stream.Verify(ctx); err != nil {
		return during(ctx, "checking the source for changes that its log hides", err)
	}
	began = c.Monitor.Step("verify", began)
	err := each(r.parts, func(p part) error {
		return during(ctx, "writing the files of lake table "+p.mirror.Name.String(), p.mirror.blame(c.stage(ctx, p, r.open)))
	})
	if began = c.Monitor.Step("write", began); err != nil || r.end == nil {
		return err
	}

	c.position, c.time = r.end, r.time
	var changed []*mirror
	for _, m := range c.mirrors {
		if !r.end.Covers(m.position) {
			continue // the stream has yet to reach the table
		}
		m.position, m.time = r.end, r.time
		if m.exactAfter != nil && r.end.Covers(m.exactAfter) {
			m.exactAfter, m.noted = nil, true
		}
		if len(m.staged) > 0 || m.truncated || m.noted || m.publishable() {
			changed = append(changed, m)
		}
	}
	if err := c.recordShapes(ctx); err != nil {
		return err
	}
	if err := each(changed, func(m *mirror) error { return c.commitStaged(ctx, m) }); err != nil {
		return err
	}
	began = c.Monitor.Step("tables", began)
	if err := c.commitLedger(ctx); err != nil {
		return err
	}
	c.Monitor.Step("ledger", began)
	c.Monitor.Changes(r.changes)
	if c.setbacks.progress(); r.changes > 0 {
		c.Log.Info("committed", "tables", len(changed), "changes", r.changes, "offset", r.end.String(), "lag", time.Since(r.time).Round(time.Millisecond))
	}
	if c.target != nil && r.end.Covers(c.target) {
		c.extend()
	}
	return nil
}

// extend lets --once go on a little for the tables that would then be exact.
// Under constant writes that moment may never come.
func (c *committer) extend() {
	const mostExtensions = 2
	c.target = nil
	for _, m := range c.mirrors {
		if m.exactAfter != nil && c.extensions < mostExtensions && (c.target == nil || m.exactAfter.Covers(c.target)) {
			c.target = m.exactAfter
		}
	}
	c.extensions++
}

func (c *committer) commitStaged(ctx context.Context, m *mirror) error {
	if m.open != nil {
		if err := c.endOpen(ctx, m); err != nil {
			return during(ctx, "writing the files of lake table "+m.Name.String(), err)
		}
	}
	finished := m.load
	if m.publishable() {
		m.load = nil
		m.loading.Store(false)
	}
	m.stored = m.state
	step := lake.Commit{Sets: m.staged, Truncate: m.truncated,
		ResolveDeletes: c.Config.PositionDeletes, Memory: c.Config.Memory.Writer(parallelTables)}
	if err := c.commit(ctx, m, step); err != nil {
		return err
	}
	m.staged, m.truncated, m.noted = nil, false, false
	if finished == m.load {
		return nil
	}
	finished.job.End()
	c.Log.Info("published", "table", m.Name.String(), "rows", finished.progress.Rows, "offset", m.position.String())
	defer c.keeper.notePublished(m)
	return m.blame(m.lake.Partition(ctx, m.PartitionBy()))
}

func (c *committer) commitLedger(ctx context.Context) error {
	ledger := checkpoint.Ledger{Pipeline: c.Config.Name, Source: c.identity, Offset: c.position.String(), SourceTime: c.time,
		Entries: slices.Clone(c.idle)}
	for _, m := range c.mirrors {
		// The cut names upkeep's latest snapshot, which every engine can read.
		if m.lake.Behind() {
			if err := m.lake.Refresh(ctx); err != nil {
				return during(ctx, "reading lake table "+m.Name.String(), m.blame(err))
			}
		}
		ledger.Entries = append(ledger.Entries, m.entries()...)
	}
	slices.SortStableFunc(ledger.Entries, func(a, b checkpoint.Entry) int { return strings.Compare(a.Table, b.Table) })
	if err := c.ledger.Commit(ctx, ledger); err != nil {
		return during(ctx, "committing the ledger", err)
	}
	c.committed.Store(&committedLedger{ledger, time.Now()})
	c.report()
	c.keeper.noteCut(c.mirrors)
	c.stream.Acknowledge(c.position)
	return nil
}
