package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/lake"
)

// stopGrace is how long the last commits may take after a request to stop. It
// ends before Kubernetes' default of 30 seconds does.
const stopGrace = 25 * time.Second

func (r *run) session(ctx context.Context) error {
	p, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	// head is the low watermark of the loads that start now. The definitions
	// were read before it, so any DDL after it shows as drift.
	head, err := r.Source.Head(ctx)
	if err != nil {
		return err
	}
	mirrors := make([]*mirror, len(p.tables))
	tables := make([]*capture.Table, len(p.tables))
	positions := make([]checkpoint.Position, len(p.tables))
	for i, t := range p.tables {
		mirrors[i] = newMirror(t, head)
		tables[i], positions[i] = t.source, mirrors[i].after
	}
	from := checkpoint.Earliest(positions)
	stream, err := r.Source.Follow(ctx, from, tables)
	if err != nil {
		return err
	}
	defer stream.Close()

	// A request to stop lets the commits in flight finish.
	committing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abandon) })()

	c := &committer{run: r, stream: stream, mirrors: mirrors, ledger: p.ledger, identity: p.identity, handover: newHandover()}
	if r.once {
		c.target = head
	}
	if err := each(mirrors, func(m *mirror) error { return errors.Join(ctx.Err(), c.start(committing, m, p)) }); err != nil {
		return err
	}
	clear(r.stale)
	if err := c.commitLedger(committing); err != nil {
		return err
	}
	r.Log.Info("following the source", "tables", len(mirrors), "offset", from.String())
	return c.serve(ctx, committing, from)
}

// prepare plans, sets the source up and plans again. Nothing is touched unless
// the first plan has no problem.
func (r *run) prepare(ctx context.Context) (*plan, error) {
	if err := r.Source.Claim(ctx); err != nil {
		return nil, err
	}
	if problems := r.checkLake(ctx); len(problems) > 0 {
		return nil, errors.Join(ctx.Err(), problems)
	}
	p, err := r.survey(ctx)
	if err != nil {
		return nil, err
	}
	if blocking := p.problems.Blocking(); len(blocking) > 0 {
		return nil, blocking
	}
	if !r.warned {
		for _, warning := range p.problems {
			r.Log.Warn(warning.Subject + ": " + warning.Found)
		}
		r.warned = true
	}

	if p.ledger == nil {
		if err := r.openCatalog(ctx, true); err != nil {
			return nil, err
		}
		if p.ledger, err = lake.OpenLedger(ctx, r.catalog, r.Config.Name); err != nil {
			return nil, err
		}
	}
	names := p.names()
	if err := r.Source.Prepare(ctx, names); err != nil {
		return nil, err
	}
	tables, err := r.Source.Describe(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, t := range p.tables {
		// Setting up can wait a long time, and what was checked must still hold.
		if i >= len(tables) || tables[i].Name != t.source.Name || !tables[i].Schema.Equal(t.source.Schema) {
			return nil, &capture.StaleError{Table: t.source.Name, Reason: "it changed while the source was being set up"}
		}
		t.source = tables[i]
	}
	if err := r.decide(ctx, p); err != nil {
		return nil, err
	}
	if blocking := p.problems.Blocking(); len(blocking) > 0 {
		return nil, blocking
	}
	return p, nil
}

// serve runs the collector and the loader beside the committer, and waits for
// all three. When stop ends, the committer gets a last round.
func (c *committer) serve(stop, committing context.Context, from checkpoint.Position) error {
	reading, stopReading := context.WithCancel(stop)
	defer stopReading()
	l := newLoader(reading, c.run, c.mirrors)
	c.events = l.events
	gone := make(chan struct{})
	collector := newCollector(c.mirrors, c.handover, gone, c.Config, from)

	var readErr error
	var parts sync.WaitGroup
	parts.Go(l.run)
	parts.Go(func() {
		defer close(c.handover.rounds)
		if readErr = c.stream.Run(reading, collector); stop.Err() != nil && errors.Is(readErr, context.Canceled) {
			collector.finish()
		}
	})
	err := c.loop(committing)
	close(gone)
	stopReading()
	parts.Wait()
	switch {
	case errors.Is(err, errFinished):
		return nil
	case err != nil:
		return err
	}
	return readErr
}
