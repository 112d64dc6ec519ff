package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/lake"
)

// mirror is one table during a session.
type mirror struct {
	// These do not change once the session has started.
	name  catalog.Name
	lake  *lake.Table
	start checkpoint.Start
	// after is where the table's stream begins.
	after       checkpoint.Position
	partitionBy []lake.PartitionField

	// loading repeats load != nil for the collector.
	loading atomic.Bool

	// The rest is the committer's.

	// position is how far the last commit is known to hold, time the source's
	// clock there, and stored the table as it was there.
	position checkpoint.Position
	time     time.Time
	stored   *capture.Table
	// exact says that the table equals the source, or will once it is published.
	exact  bool
	nulled int64
	warned map[string]bool // the columns whose nulled values were reported
	load   *load

	// staged are written and not committed. If truncated, they replace all else.
	// table is the shape that the last of them have.
	staged    []lake.FileSet
	truncated bool
	table     *capture.Table
	evolved   bool
}

// newMirror leaves after nil if the table is to be loaded.
func newMirror(t *plannedTable, unloaded checkpoint.Position) *mirror {
	m := &mirror{name: t.name, lake: t.lake, start: t.start, table: t.source, partitionBy: t.rule.PartitionBy, time: time.Now(),
		exact: t.source.Inexact == "", warned: map[string]bool{}}
	switch resume := t.start.Resume; {
	case resume != nil:
		m.table, m.after, m.time, m.nulled = t.held, t.start.After, resume.SourceTime, resume.Nulled
		m.exact = m.exact && t.held.Inexact == "" && (resume.Exact || resume.Load != nil)
		if t.entry != nil && t.entry.SourceTime.After(m.time) {
			m.time = t.entry.SourceTime
		}
	case unloaded != nil && (t.lake == nil || t.lake.History().Latest() == nil):
		m.after, m.exact = unloaded, false
	}
	m.stored = m.table
	return m
}

// complete reports whether the lake has exactly the keys that the source had at
// the table's position. If not, an insert may meet its key and an update miss it.
func (m *mirror) complete() bool { return m.exact && m.load == nil }

// wouldLoseWork reports whether ending the session now would cost more than
// the chunks in flight.
func (m *mirror) wouldLoseWork() bool {
	return len(m.staged) > 0 || m.load != nil && m.load.progress.View && !m.load.progress.Read()
}

// start resumes a table, or creates it if need be and makes its first commit.
func (c *committer) start(ctx context.Context, m *mirror, log checkpoint.Log) (err error) {
	if resume := m.start.Resume; resume != nil {
		if err := m.blame(m.lake.Partition(ctx, m.partitionBy)); err != nil || resume.Load == nil {
			return err
		}
		high, err := log.Parse(resume.Load.High)
		if err != nil {
			return err
		}
		m.setLoad(*resume.Load, high)
		c.Log.Info("resuming a load", "table", m.name.String(), "chunks", resume.Load.Chunks, "rows", resume.Load.Rows)
		return nil
	}

	if m.lake != nil {
		m.lake.Reshape(m.table.Schema)
	} else if m.lake, err = lake.Create(ctx, c.catalog, m.name, m.table.Schema); err != nil {
		return err
	}
	if err := m.blame(m.lake.Partition(ctx, m.partitionBy)); err != nil {
		return err
	}
	if err := c.commit(ctx, m, lake.Commit{Restart: m.load != nil}); err != nil {
		return err
	}
	switch {
	case m.load == nil:
		c.Log.Warn("starting without a load, so the table lacks older rows and is not exact", "table", m.name.String())
		return nil
	case m.start.Reason == "":
		c.Log.Info("loading", "table", m.name.String())
	default:
		c.Log.Warn("loading afresh; readers see the last snapshot until it is done", "table", m.name.String(), "reason", m.start.Reason)
	}
	m.load.progress.Base = m.lake.History().Loading.Load.Base
	return nil
}

// commit stores a step of the table under the checkpoint that m has reached.
func (c *committer) commit(ctx context.Context, m *mirror, step lake.Commit) error {
	step.Definition = m.stored.Definition
	step.Checkpoint = checkpoint.Checkpoint{Pipeline: c.Config.Name, Source: c.identity, Table: m.table.Name.String(),
		Offset: m.position.String(), SourceTime: m.time, Exact: m.complete(), Nulled: m.nulled}
	if m.load != nil {
		progress := m.load.progress
		progress.High = m.load.high.String()
		step.Checkpoint.Load = &progress
	}
	if err := m.lake.Commit(ctx, step); err != nil {
		return during(ctx, "committing to lake table "+m.name.String(), m.blame(err))
	}
	c.keeper.noteCommit(m, len(step.Sets))
	return nil
}

// blame turns an edit of the lake table into a request to load it afresh.
func (m *mirror) blame(err error) error {
	if tampered, ok := errors.AsType[*lake.TamperedError](err); ok {
		return &reloadError{Table: m.table.Name, Reason: tampered.Reason}
	}
	return err
}

func (m *mirror) entry() checkpoint.Entry {
	e := checkpoint.Entry{Table: m.name.String(), SourceTable: m.table.Name.String(), Phase: checkpoint.Streaming,
		Offset: m.position.String(), CommitID: m.lake.History().Latest().CommitID, SnapshotID: m.lake.Stats().SnapshotID, SourceTime: m.time}
	if m.load != nil {
		e.Phase = checkpoint.Loading
	}
	return e
}
