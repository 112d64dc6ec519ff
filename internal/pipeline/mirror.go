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
	source *capture.Table
	name   catalog.Name
	lake   *lake.Table
	start  checkpoint.Start
	// after is where the table's stream begins.
	after checkpoint.Position

	// loading mirrors load != nil for the collector.
	loading atomic.Bool

	// The rest is the committer's.

	// position is how far the last commit is known to hold, and time the
	// source's clock there.
	position   checkpoint.Position
	time       time.Time
	definition string
	nulled     int64
	warned     map[int]bool // the columns whose nulled values were reported
	load       *load
	// staged are written and not committed. If truncated, they replace all else.
	staged    []lake.FileSet
	truncated bool
}

func newMirror(t *plannedTable, head checkpoint.Position) *mirror {
	m := &mirror{source: t.source, name: t.name, lake: t.lake, start: t.start, after: t.start.After,
		definition: t.source.Definition, warned: map[int]bool{}}
	if t.start.Resume == nil {
		m.after = head
	}
	m.position = m.after
	return m
}

// start resumes a table, or creates it if need be and begins its load.
func (c *committer) start(ctx context.Context, m *mirror, p *plan) (err error) {
	if resume := m.start.Resume; resume != nil {
		m.time, m.nulled = resume.SourceTime, resume.Nulled
		if e := p.storedLedger().Entry(m.name.String()); e != nil && e.SourceTime.After(m.time) {
			m.time = e.SourceTime
		}
		if resume.Load == nil {
			return nil
		}
		high, err := p.log.Parse(resume.Load.High)
		if err != nil {
			return err
		}
		m.setLoad(*resume.Load, high)
		c.Log.Info("resuming a load", "table", m.name.String(), "chunks", resume.Load.Chunks, "rows", resume.Load.Rows)
		return nil
	}

	if m.lake == nil {
		if m.lake, err = lake.Create(ctx, c.catalog, m.name, m.source.Schema); err != nil {
			return err
		}
	}
	m.time = time.Now()
	m.setLoad(checkpoint.Load{Estimate: m.source.Rows}, m.after)
	if err := c.commit(ctx, m, lake.Commit{Restart: true}); err != nil {
		return err
	}
	m.load.progress.Base = m.lake.History().Loading.Load.Base
	if m.start.Reason == "" {
		c.Log.Info("loading", "table", m.name.String())
	} else {
		c.Log.Warn("loading afresh; readers see the last exact snapshot until it is done", "table", m.name.String(), "reason", m.start.Reason)
	}
	return nil
}

// commit stores a step of the table under the checkpoint that m has reached.
func (c *committer) commit(ctx context.Context, m *mirror, step lake.Commit) error {
	step.Definition = m.definition
	step.Checkpoint = checkpoint.Checkpoint{Pipeline: c.Config.Name, Source: c.identity, Table: m.source.Name.String(),
		Offset: m.position.String(), SourceTime: m.time, Exact: m.load == nil, Nulled: m.nulled}
	if m.load != nil {
		progress := m.load.progress
		progress.High = m.load.high.String()
		step.Checkpoint.Load = &progress
	}
	return m.blame(m.lake.Commit(ctx, step))
}

// blame turns an edit of the lake table into a request to load it afresh.
func (m *mirror) blame(err error) error {
	var tampered *lake.TamperedError
	if errors.As(err, &tampered) {
		return &capture.StaleError{Table: m.source.Name, Reason: tampered.Reason}
	}
	return err
}

func (m *mirror) entry() checkpoint.Entry {
	e := checkpoint.Entry{Table: m.name.String(), SourceTable: m.source.Name.String(), Phase: checkpoint.Streaming,
		Offset: m.position.String(), CommitID: m.lake.History().Latest().CommitID, SnapshotID: m.lake.Stats().SnapshotID, SourceTime: m.time}
	if m.load != nil {
		e.Phase = checkpoint.Loading
	}
	return e
}
