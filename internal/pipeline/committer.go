package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lakefeed/buffer"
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
	stream   capture.Stream
	mirrors  []*mirror
	ledger   *lake.Ledger
	identity string
	handover *handover
	events   <-chan loadEvent
	// target is the position that --once must pass, until it has.
	target checkpoint.Position
}

// loop returns nil when the collector has stopped.
func (c *committer) loop(ctx context.Context) error {
	for {
		c.requestRound()
		select {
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
			if c.once && c.target == nil && !c.anyLoading() {
				return errFinished
			}
			c.handover.free <- struct{}{}
		}
	}
}

func (c *committer) timed(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Config.Commit.Timeout)
	defer cancel()
	err := step(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("a commit took longer than commit.timeout, %s: %w", c.Config.Commit.Timeout, err)
	}
	return err
}

func (c *committer) anyLoading() bool {
	for _, m := range c.mirrors {
		if m.load != nil {
			return true
		}
	}
	return false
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
	now, err := c.stream.Verify(ctx)
	if err != nil {
		return err
	}
	changes := 0
	for _, p := range r.parts {
		changes += p.record.Len()
	}
	if err := each(r.parts, func(p part) error { return p.mirror.blame(c.stage(ctx, p)) }); err != nil || r.end == nil {
		return err
	}

	var changed []*mirror
	for i, m := range c.mirrors {
		if r.end.Covers(m.position) {
			m.position, m.time = r.end, r.time
		}
		if len(m.staged) > 0 || m.truncated || m.definition != now[i].Definition || m.publishable() {
			changed = append(changed, m)
		}
		m.definition = now[i].Definition
	}
	if err := each(changed, func(m *mirror) error { return c.commitStaged(ctx, m) }); err != nil {
		return err
	}
	if err := c.commitLedger(ctx); err != nil {
		return err
	}
	if changes > 0 {
		c.Log.Info("committed", "tables", len(changed), "changes", changes, "offset", r.end.String(), "lag", time.Since(r.time).Round(time.Millisecond))
	}
	if c.target != nil && r.end.Covers(c.target) {
		c.target = nil
	}
	return nil
}

// stage reduces a part and writes its files.
func (c *committer) stage(ctx context.Context, p part) error {
	m := p.mirror
	reduced := buffer.Reduce(p.record, m.load != nil)
	if reduced.Truncated {
		m.staged, m.truncated = nil, true
		if m.load != nil {
			m.load.truncate()
		}
	}
	c.countNulled(m, nulledOf(p.record, m.source.Schema))
	if len(reduced.Deletes)+len(reduced.Rows)+len(reduced.Gaps) == 0 {
		return nil
	}

	memory := c.Config.Memory.Writer(parallelTables)
	w := m.lake.NewWriter(ctx, memory)
	defer w.Abort()
	if err := w.Delete(p.record, reduced.Deletes); err != nil {
		return err
	}
	if err := w.Add(p.record, reduced.Rows); err != nil {
		return err
	}
	if len(reduced.Gaps) > 0 {
		f := filler{part: p, reduced: reduced, source: c.Source, writer: w, memory: memory / 4}
		if err := f.fill(ctx); err != nil {
			return err
		}
	}
	set, err := w.Close()
	m.staged = append(m.staged, set)
	return err
}

func (c *committer) commitStaged(ctx context.Context, m *mirror) error {
	finished := m.load
	if m.publishable() {
		m.load = nil
		m.loading.Store(false)
	}
	if err := c.commit(ctx, m, lake.Commit{Sets: m.staged, Truncate: m.truncated}); err != nil {
		return err
	}
	m.staged, m.truncated = nil, false
	if finished != m.load {
		c.Log.Info("published", "table", m.name.String(), "rows", finished.progress.Rows, "offset", m.position.String())
	}
	return nil
}

func (c *committer) commitLedger(ctx context.Context) error {
	ledger := checkpoint.Ledger{Pipeline: c.Config.Name, Source: c.identity}
	positions := make([]checkpoint.Position, len(c.mirrors))
	for i, m := range c.mirrors {
		ledger.Entries, positions[i] = append(ledger.Entries, m.entry()), m.position
		if i == 0 || m.time.Before(ledger.SourceTime) {
			ledger.SourceTime = m.time
		}
	}
	safe := checkpoint.Earliest(positions)
	ledger.Offset = safe.String()
	if err := c.ledger.Commit(ctx, ledger); err != nil {
		return err
	}
	c.stream.Acknowledge(safe)
	return nil
}

func nulledOf(r *buffer.Record, s *buffer.Schema) []int64 {
	counts := make([]int64, len(s.Columns))
	for i := range counts {
		counts[i] = r.Nulled(i)
	}
	return counts
}

func (c *committer) countNulled(m *mirror, counts []int64) {
	for column, n := range counts {
		if m.nulled += n; n > 0 && !m.warned[column] {
			m.warned[column] = true
			c.Log.Warn("values that Iceberg cannot hold, such as infinite dates or NaN, are stored as null",
				"table", m.name.String(), "column", m.source.Schema.Columns[column].Name)
		}
	}
}
