// Package pipeline joins a source to a lake.
//
// A run is a series of sessions. Each plans from what the lake says, and then
// runs three parts until one of them ends: the collector fills rounds from the
// stream, the loader reads chunks, and the committer alone commits to the lake.
// A session keeps nothing that the lake lacks, so whatever calls for a new plan
// simply ends it.
package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/internal/config"
	"lakefeed/lake"
)

const (
	// parallelTables is how many lake tables are read or written at once.
	parallelTables = 4
	// longestPause is between sessions that end at once.
	longestPause = 5 * time.Second
	// mostRestarts of one table's load are tried before --once gives it up.
	mostRestarts = 10
)

// Pipeline is a source and the settings of its lake.
type Pipeline struct {
	Config *config.Config
	Source capture.Source
	Log    *slog.Logger
}

// Run mirrors the source until ctx ends, when it commits what is whole and
// returns nil. With once it stops by itself, when every table is published and
// has passed the position at which the source was at the start, and returns
// Problems if a table is parked.
func (p *Pipeline) Run(ctx context.Context, once bool) error {
	r := newRun(p)
	r.once = r.once || once
	defer r.closeCatalog()
	for pause := time.Duration(0); ; pause = min(max(2*pause, 50*time.Millisecond), longestPause) {
		began := time.Now()
		err := r.session(ctx)
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		if !r.recover(ctx, err) {
			return err
		}
		if time.Since(began) > longestPause {
			pause = 0
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// run is what lasts from one session to the next. After a crash each reason
// here is found again, since no offset has passed it.
type run struct {
	*Pipeline
	once  bool
	limit *readLimit
	// catalog is nil until it exists.
	catalog *catalog.Catalog
	// stale are the tables to load afresh.
	stale map[capture.Name]staleness
	// restarts counts how often each table has been stale.
	restarts map[capture.Name]int
	// badRows are the tables that this run has parked for a row.
	badRows map[capture.Name]capture.Problem
	logged  map[capture.Problem]bool
	// followed says that a session has got as far as the stream, and outage
	// when the source went away, until a session gets that far again.
	followed bool
	outage   time.Time
}

type staleness struct {
	reason string
	// atSource says that on_schema_change applies.
	atSource bool
}

func newRun(p *Pipeline) *run {
	r := &run{Pipeline: p, limit: newReadLimit(p.Config.Source), stale: map[capture.Name]staleness{},
		restarts: map[capture.Name]int{}, badRows: map[capture.Name]capture.Problem{}, logged: map[capture.Problem]bool{}}
	if p.Config.Source.Start.Mode == config.Snapshot && p.Source != nil {
		r.Pipeline, r.once = &Pipeline{Config: p.Config, Source: copySource{p.Source}, Log: p.Log}, true
	}
	return r
}

// errReplan ends a session whose plan no longer holds.
var errReplan = errors.New("the plan is out of date")

// reloadError is a *capture.StaleError whose cause is not a change at the source.
type reloadError capture.StaleError

func (e *reloadError) Error() string { return (*capture.StaleError)(e).Error() }

// recover notes why a session ended, and reports whether another should follow.
func (r *run) recover(ctx context.Context, err error) bool {
	if stale, ok := errors.AsType[*capture.StaleError](err); ok {
		r.markStale(stale.Table, staleness{stale.Reason, true})
		return true
	}
	if stale, ok := errors.AsType[*reloadError](err); ok {
		r.markStale(stale.Table, staleness{stale.Reason, false})
		return true
	}
	if bad, ok := errors.AsType[*capture.ParkError](err); ok {
		r.badRows[bad.Table] = capture.TableProblem(bad.Table, bad.Found, bad.Fix+"; then run lakefeed reload, or restart")
		return true
	}
	if _, ok := errors.AsType[*lake.TamperedError](err); ok || errors.Is(err, errReplan) {
		return true
	}
	if _, refused := errors.AsType[refusal](err); refused || err == nil || errors.Is(err, lake.ErrFenced) || !r.followed {
		return false
	}
	if r.outage.IsZero() {
		if !errors.Is(err, capture.ErrDisconnected) && r.reachable(ctx) {
			return false
		}
		r.outage = time.Now()
	}
	// On its way back a server gives all kinds of answers, such as being a standby.
	if time.Since(r.outage) > r.Config.Commit.Timeout {
		return false
	}
	r.Log.Warn("the source is unavailable; trying again", "error", err)
	return true
}

func (r *run) markStale(table capture.Name, s staleness) {
	r.stale[table] = s
	if r.restarts[table]++; r.once && r.restarts[table] > mostRestarts {
		r.badRows[table] = capture.TableProblem(table, "its load keeps starting over, last because "+s.reason, "run again when the table is left alone for longer")
	}
}

func (r *run) reachable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longestPause)
	defer cancel()
	_, err := r.Source.Tables(ctx)
	return err == nil
}

// openCatalog leaves the catalog nil if it does not exist and create is false.
func (r *run) openCatalog(ctx context.Context, create bool) (err error) {
	if r.catalog == nil {
		options := r.Config.Lake
		options.Create = create
		r.catalog, err = catalog.Open(ctx, options)
	}
	if errors.Is(err, catalog.ErrNotFound) {
		return nil
	}
	return err
}

func (r *run) closeCatalog() {
	if r.catalog != nil {
		r.catalog.Close()
	}
}
