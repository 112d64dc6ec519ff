package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/config"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// stopGrace is how long the last commits may take after a request to stop. It
// ends before Kubernetes' default of 30 seconds does.
const stopGrace = 25 * time.Second

func (r *run) session(ctx context.Context) error {
	p, unloaded, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	c := &committer{run: r, ledger: p.ledger, identity: p.log.Source(), idle: p.idle(), handover: newHandover(), time: time.Now()}
	if stored := p.stored(); stored != nil && !stored.SourceTime.IsZero() {
		c.time = stored.SourceTime
	}
	view, err := c.place(ctx, p, unloaded)
	closeView := sync.OnceFunc(func() {
		if view != nil {
			view.Close()
		}
	})
	defer closeView()
	if err != nil {
		return err
	}
	var subscriptions []capture.Subscription
	c.feeds, subscriptions = feedsOf(c.mirrors)
	if c.stream, err = r.Source.Follow(ctx, c.position, subscriptions); err != nil {
		return err
	}
	defer c.stream.Close()
	if r.once {
		// After Follow, so that the target covers the DDL that the stream found there.
		if c.target, err = r.Source.Head(ctx); err != nil {
			return err
		}
	}

	// A request to stop lets the commits in flight finish.
	committing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abandon) })()
	if err := c.begin(ctx, committing, p); err != nil {
		return err
	}
	r.followed = true
	r.setbacks.resumed()
	r.Monitor.Following(true)
	defer r.Monitor.Following(false)
	r.Log.Info("following the source", "tables", len(c.mirrors), "offset", c.position.String())

	if err = c.serve(ctx, committing, p, view, closeView); err == nil && ctx.Err() == nil {
		err = c.settle(ctx)
	}
	if parked := p.problems.Serious(); err == nil && len(parked) > 0 {
		return refusal{parked}
	}
	return err
}

// prepare plans, sets the source up and plans again. Nothing is touched unless
// the first plan can be carried out. unloaded is set if new tables are to start
// there without a load.
func (r *run) prepare(ctx context.Context) (p *plan, unloaded checkpoint.Position, err error) {
	if err := r.claim(ctx); err != nil {
		return nil, nil, err
	}
	if p, err = r.survey(ctx); err == nil {
		err = p.err()
	}
	if err == nil && r.skipsLoads(p) && isPast(r.Config.Source.Start) {
		unloaded, err = r.findStart(ctx, p.log)
	}
	if err == nil {
		err = r.setUp(ctx, p)
	}
	if err == nil && r.skipsLoads(p) && unloaded == nil {
		unloaded, err = r.findStart(ctx, p.log)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, problem := range p.problems {
		switch {
		case r.logged[problem]:
		case problem.Warning:
			r.warn(problem)
		default:
			r.Log.Error("parked", "table", problem.Table.String(), "problem", problem.Found, "fix", problem.Fix)
		}
		r.logged[problem] = true
	}
	return p, unloaded, nil
}

func (r *run) warn(problem capture.Problem) {
	if problem.Fix == "" {
		r.Log.Warn(problem.Subject + ": " + problem.Found)
	} else {
		r.Log.Warn(problem.Subject+": "+problem.Found, "fix", problem.Fix)
	}
}

// claim makes sure that the pipeline is this process's to run. One that comes
// back from an outage must not take it from its replacement.
func (r *run) claim(ctx context.Context) error {
	if r.followed {
		ledger, err := lake.OpenLedger(ctx, r.catalog, r.Config.Name)
		if err == nil {
			err = ledger.TakenOver()
		}
		if err != nil {
			return err
		}
	}
	if err := r.Source.Claim(ctx); err != nil || r.followed {
		return err
	}
	if problems := r.checkLake(ctx); len(problems) > 0 {
		if p, err := r.survey(ctx); err == nil { // so that one run names them all
			problems = append(problems, p.problems.Serious()...)
		}
		return errors.Join(ctx.Err(), problems)
	}
	return nil
}

func (r *run) setUp(ctx context.Context, p *plan) (err error) {
	if p.ledger == nil {
		if err := r.openCatalog(ctx, true); err != nil {
			return err
		}
		if p.ledger, err = lake.OpenLedger(ctx, r.catalog, r.Config.Name); err != nil {
			return err
		}
	}
	sources := sourcesOf(p.active())
	if err := r.Source.Prepare(ctx, namesOf(sources)); err != nil {
		return err
	}
	tables, err := r.Source.Describe(ctx, namesOf(sources))
	if err != nil {
		return err
	}
	// Setting up can wait a long time, and what was checked must still hold.
	if !slices.EqualFunc(sources, tables, func(a, b *capture.Table) bool { return a.Schema.Equal(b.Schema) }) {
		return errReplan
	}
	now := map[capture.Name]*capture.Table{}
	for _, table := range tables {
		now[table.Name] = table
	}
	for _, t := range p.active() {
		t.Tables = slices.Clone(t.Tables)
		for i, table := range t.Tables {
			t.Tables[i] = now[table.Name]
		}
		if t.shape, err = t.Shape(); err != nil {
			return errReplan
		}
	}
	if err := r.decide(ctx, p); err != nil {
		return err
	}
	return p.err()
}

// place gives each table the position at which its stream begins, and the
// committer the earliest of them. It returns the view that loads read, if any.
func (c *committer) place(ctx context.Context, p *plan, unloaded checkpoint.Position) (view capture.View, err error) {
	var fresh []*mirror
	var starting, viewed []*plannedTable
	for _, t := range p.active() {
		m := newMirror(t, unloaded)
		if c.mirrors = append(c.mirrors, m); t.start.Resume == nil {
			starting = append(starting, t)
		}
		if m.after == nil {
			if fresh = append(fresh, m); c.needsView(t.Target) {
				viewed = append(viewed, t)
			}
		}
	}
	if len(viewed) > 0 {
		if view, err = c.Source.View(ctx, sourcesOf(viewed), c.Config.Load.Workers+1, true); err != nil {
			return nil, err
		}
	}
	if c.position, err = c.Source.Head(ctx); err != nil {
		return view, err
	}
	// A definition that is the same before and after a position holds at it.
	tables := sourcesOf(starting)
	again, err := c.Source.Describe(ctx, namesOf(tables))
	if err != nil {
		return view, err
	}
	if !slices.EqualFunc(tables, again, func(a, b *capture.Table) bool { return a.Definition == b.Definition }) {
		return view, errReplan
	}

	for _, m := range fresh {
		if m.after = c.position; c.needsView(m.Target) {
			m.after = view.Position()
		}
		m.setLoad(checkpoint.Load{Estimate: m.Rows(), View: c.needsView(m.Target)}, m.after)
	}
	positions := []checkpoint.Position{c.position}
	for _, m := range c.mirrors {
		m.position, positions = m.after, append(positions, m.after)
	}
	c.position = checkpoint.Earliest(positions)
	for _, m := range c.mirrors {
		if !m.after.Covers(c.position) {
			return view, m.reload("its offset and the other tables' are not in one order in this server's log")
		}
		if m.Changelog && m.start.Resume == nil {
			if err := m.beginEpoch(); err != nil {
				return view, fmt.Errorf("lake table %s cannot go on as a changelog: drop it, or give the table another target: %w", m.Name, err)
			}
		}
	}
	return view, nil
}

// needsView reports whether a table is loaded from one point in time.
func (r *run) needsView(t *rules.Target) bool {
	return t.Keyless || r.Config.Load.Consistent || r.Config.Source.Start.Mode == config.Snapshot
}

// begin makes the plan durable.
func (c *committer) begin(stop, ctx context.Context, p *plan) error {
	// Beside another process an old ledger makes sound tables seem to have fallen behind.
	if slices.ContainsFunc(c.mirrors, func(m *mirror) bool { return m.start.Reason != "" }) {
		if err := c.timed(ctx, c.ledger.Current); err != nil {
			return err
		}
	}
	if err := c.timed(ctx, c.recordShapes); err != nil {
		return err
	}
	err := each(c.mirrors, func(m *mirror) error {
		if stop.Err() != nil {
			return stop.Err()
		}
		return c.timed(ctx, func(ctx context.Context) error { return c.start(ctx, m, p.log) })
	})
	if err == nil {
		c.keeper = newKeeper(c.run, c.mirrors)
		err = c.timed(ctx, c.commitLedger)
	}
	if err == nil {
		err = each(c.mirrors, func(m *mirror) error {
			return c.timed(ctx, func(ctx context.Context) error { return c.fence(ctx, m) })
		})
	}
	if err != nil {
		return err
	}
	clear(c.stale)
	for _, m := range c.mirrors {
		for _, table := range m.Tables {
			delete(c.badRows, table.Name)
		}
	}
	return c.ledger.Fulfil(ctx, p.requests)
}

// serve runs the collector, the loader and the watcher beside the committer,
// and waits for them all. When reading is stopped, the committer gets a last round.
func (c *committer) serve(stop, committing context.Context, p *plan, view capture.View, closeView func()) error {
	reading, stopReading := context.WithCancel(stop)
	defer stopReading()
	l := newLoader(reading, c.run, c.mirrors, view)
	gone, outdated := make(chan struct{}), make(chan struct{})
	c.events, c.outdated, c.replan = l.events, outdated, stopReading
	collector := newCollector(reading, c, gone)

	var readErr error
	var parts sync.WaitGroup
	parts.Go(func() {
		l.run()
		closeView() // it is a long transaction at the source
	})
	parts.Go(func() { c.keeper.run(reading) })
	parts.Go(func() { c.watchWindow(reading) })
	parts.Go(func() {
		if !c.once && c.watch(reading, p) {
			close(outdated)
		}
	})
	parts.Go(func() {
		defer close(c.handover.rounds)
		if readErr = c.stream.Run(reading, collector); errors.Is(readErr, context.Canceled) {
			collector.finish()
		}
	})
	err := c.loop(committing)
	close(gone)
	stopReading()
	parts.Wait()
	for _, t := range l.tables {
		t.job.End()
	}
	switch {
	case errors.Is(err, errFinished):
		return nil
	case err != nil && errors.Is(readErr, capture.ErrDisconnected):
		return errors.Join(err, readErr)
	case err != nil:
		return err
	case stop.Err() == nil && errors.Is(readErr, context.Canceled):
		return errReplan
	}
	return readErr
}
