package pipeline

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// mirror is one lake table during a session, be it a changelog or not.
type mirror struct {
	// These do not change once the session has started.
	*rules.Target
	lake  *lake.Table
	start checkpoint.Start
	// after is where the table's stream begins.
	after checkpoint.Position

	// loading repeats load != nil for the collector.
	loading atomic.Bool

	// The rest is the committer's.

	// position is how far the last commit is known to hold, time the source's
	// clock there, and stored the table as it was there.
	position checkpoint.Position
	time     time.Time
	stored   state
	// exact says that the table equals the source, or will once it is published
	// and has passed exactAfter, if that is set.
	exact      bool
	exactAfter checkpoint.Position
	nulled     int64
	warned     map[string]bool // the columns whose nulled values were reported
	load       *load

	// staged are written and not committed. If truncated, they replace all else.
	// state is what the last of them lead to.
	staged    []lake.FileSet
	truncated bool
	state
	// noted says that the checkpoint has changed, whether or not any row has.
	noted bool
	journal
}

// state is what a checkpoint says of a table beside its position.
type state struct {
	shape  *rules.Shape
	counts checkpoint.Changelog
}

// newMirror leaves after nil if the table is to be loaded.
func newMirror(t *plannedTable, unloaded checkpoint.Position) *mirror {
	m := &mirror{Target: t.Target, lake: t.lake, start: t.start, state: state{shape: t.shape}, time: time.Now(),
		exact: t.shape.Inexact() == "", warned: map[string]bool{}}
	switch resume := t.start.Resume; {
	case resume != nil:
		m.state, m.after, m.time, m.nulled = state{t.held, resume.Changelog}, t.start.After, resume.SourceTime, resume.Nulled
		m.exact = m.exact && t.held.Inexact() == "" && (resume.Exact || resume.Load != nil || resume.ExactAfter != "")
		m.noted = t.handedOver || t.held.Definition() != t.lake.Definition(resume)
		if t.entry != nil && t.entry.SourceTime.After(m.time) {
			m.time = t.entry.SourceTime
		}
	case unloaded != nil && (t.lake == nil || t.lake.History().Latest() == nil):
		m.after, m.exact = unloaded, false
	}
	m.stored = m.state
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
	if m.start.Resume != nil {
		return c.resume(ctx, m, log)
	}
	switch {
	case m.lake == nil:
		if m.lake, err = lake.Create(ctx, c.catalog, m.Name, m.shape.Schema); err != nil {
			return err
		}
	case !m.continues:
		m.lake.Reshape(m.shape.Schema)
	}
	if err := m.blame(m.lake.Partition(ctx, m.PartitionBy())); err != nil {
		return err
	}
	step := lake.Commit{Restart: m.load != nil}
	if m.continues {
		if step.Sets, err = c.writeReset(ctx, m); err != nil {
			return err
		}
	}
	if err := c.commit(ctx, m, step); err != nil {
		return err
	}
	switch {
	case m.load == nil:
		c.Log.Warn("starting without a load, so the table lacks older rows and is not exact", "table", m.Name.String())
		return nil
	case m.start.Reason == "":
		c.Log.Info("loading", "table", m.Name.String())
	default:
		c.Log.Warn("loading afresh; readers see the last snapshot until it is done", "table", m.Name.String(), "reason", m.start.Reason)
	}
	m.load.progress.Base = m.lake.History().Loading.Load.Base
	return nil
}

func (c *committer) resume(ctx context.Context, m *mirror, log checkpoint.Log) (err error) {
	resume := m.start.Resume
	if resume.ExactAfter != "" {
		if m.exactAfter, err = log.Parse(resume.ExactAfter); err != nil {
			return err
		}
	}
	if err := m.blame(m.lake.Partition(ctx, m.PartitionBy())); err != nil || resume.Load == nil {
		return err
	}
	high, err := log.Parse(resume.Load.High)
	if err != nil {
		return err
	}
	m.setLoad(*resume.Load, high)
	m.continues = m.published() != checkpoint.Changelog{} && m.Changelog
	c.Log.Info("resuming a load", "table", m.Name.String(), "chunks", resume.Load.Chunks, "rows", resume.Load.Rows)
	return nil
}

// fence takes a resumed load from an earlier process, which could else commit a
// chunk under an offset that this one has acknowledged by then. It must follow
// the ledger's commit, after which that process acknowledges nothing more.
func (c *committer) fence(ctx context.Context, m *mirror) error {
	if m.start.Resume == nil || m.load == nil {
		return nil
	}
	return c.commit(ctx, m, lake.Commit{})
}

// commit stores a step of the table under the checkpoint that m has reached.
func (c *committer) commit(ctx context.Context, m *mirror, step lake.Commit) error {
	step.Definition, step.KeepMain = m.stored.shape.Definition(), m.continues
	step.Checkpoint = checkpoint.Checkpoint{Pipeline: c.Config.Name, Source: c.identity, Table: m.Label(),
		Offset: m.position.String(), SourceTime: m.time, Exact: m.complete(), Nulled: m.nulled, Changelog: m.stored.counts}
	if m.exact && m.exactAfter != nil {
		step.Checkpoint.Exact, step.Checkpoint.ExactAfter = false, m.exactAfter.String()
	}
	if m.load != nil {
		progress := m.load.progress
		progress.High, progress.Seq = m.load.high.String(), m.load.seq.Load()
		step.Checkpoint.Load = &progress
	}
	if err := m.lake.Commit(ctx, step); err != nil {
		return during(ctx, "committing to lake table "+m.Name.String(), m.blame(err))
	}
	c.keeper.noteCommit(m, len(step.Sets))
	return nil
}

// reload returns the error that has the table loaded afresh.
func (m *mirror) reload(reason string) error { return &reloadError{m.Target, reason} }

// blame turns an edit of the lake table into a request to load it afresh.
func (m *mirror) blame(err error) error {
	if tampered, ok := errors.AsType[*lake.TamperedError](err); ok {
		return m.reload(tampered.Reason)
	}
	return err
}

// entries returns the ledger's row for each of its source tables.
func (m *mirror) entries() []checkpoint.Entry {
	e := checkpoint.Entry{Table: m.Name.String(), Phase: checkpoint.Streaming,
		Offset: m.position.String(), CommitID: m.lake.History().Latest().CommitID, SnapshotID: m.lake.Stats().SnapshotID, SourceTime: m.time}
	if m.load != nil {
		e.Phase = checkpoint.Loading
	}
	return entriesOf(e, m.Tables)
}

func entriesOf(e checkpoint.Entry, tables []*capture.Table) []checkpoint.Entry {
	entries := make([]checkpoint.Entry, len(tables))
	for i, table := range tables {
		e.SourceTable = table.Name.String()
		entries[i] = e
	}
	return entries
}

// feed is one subscription of the stream: a shard of a lake table.
type feed struct {
	mirror *mirror
	shard  int
}

func feedsOf(mirrors []*mirror) (feeds []feed, subscriptions []capture.Subscription) {
	for _, m := range mirrors {
		for i, shard := range m.shape.Shards {
			if !shard.Gone {
				feeds = append(feeds, feed{m, i})
				subscriptions = append(subscriptions, capture.Subscription{Table: shard.Table, After: m.after, Before: shard.Before})
			}
		}
	}
	return feeds, subscriptions
}
