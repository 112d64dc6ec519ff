package pipeline

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/config"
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
	subscriptions := make([]capture.Subscription, len(c.mirrors))
	for i, m := range c.mirrors {
		subscriptions[i] = capture.Subscription{Table: m.table, After: m.after}
	}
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
			r.Log.Warn(problem.Subject + ": " + problem.Found)
		default:
			r.Log.Error("parked", "table", problem.Table.String(), "problem", problem.Found, "fix", problem.Fix)
		}
		r.logged[problem] = true
	}
	return p, unloaded, nil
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
	active := p.active()
	if err := r.Source.Prepare(ctx, namesOf(active)); err != nil {
		return err
	}
	tables, err := r.Source.Describe(ctx, namesOf(active))
	if err != nil {
		return err
	}
	for i, t := range active {
		// Setting up can wait a long time, and what was checked must still hold.
		if len(tables) != len(active) || !tables[i].Schema.Equal(t.source.Schema) {
			return errReplan
		}
		t.source = tables[i]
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
	var tables []*capture.Table
	var names []capture.Name
	for _, t := range p.active() {
		m := newMirror(t, unloaded)
		if c.mirrors = append(c.mirrors, m); m.after == nil {
			fresh = append(fresh, m)
		}
		if t.start.Resume == nil {
			tables, names = append(tables, t.source), append(names, t.source.Name)
		}
	}
	if len(fresh) > 0 && (c.Config.Load.Consistent || c.Config.Source.Start.Mode == config.Snapshot) {
		if view, err = c.Source.View(ctx, tables, c.Config.Load.Workers+1, true); err != nil {
			return nil, err
		}
		c.position = view.Position()
	} else if c.position, err = c.Source.Head(ctx); err != nil {
		return nil, err
	}
	// A definition that is the same before and after a position holds at it.
	again, err := c.Source.Describe(ctx, names)
	if err != nil {
		return view, err
	}
	if !slices.EqualFunc(tables, again, func(a, b *capture.Table) bool { return a.Definition == b.Definition }) {
		return view, errReplan
	}

	for _, m := range fresh {
		m.after = c.position
		m.setLoad(checkpoint.Load{Estimate: m.table.Rows, View: view != nil}, m.after)
	}
	positions := []checkpoint.Position{c.position}
	for _, m := range c.mirrors {
		m.position, positions = m.after, append(positions, m.after)
	}
	c.position = checkpoint.Earliest(positions)
	for _, m := range c.mirrors {
		if !m.after.Covers(c.position) {
			return view, &reloadError{Table: m.table.Name, Reason: "its offset and the other tables' are not in one order in this server's log"}
		}
	}
	return view, nil
}

// begin makes the plan durable.
func (c *committer) begin(stop, ctx context.Context, p *plan) error {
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
	if err != nil {
		return err
	}
	clear(c.stale)
	for _, m := range c.mirrors {
		delete(c.badRows, m.table.Name)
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
