// Package pipeline joins a source to a lake.
//
// A run is a series of sessions. Each plans from what the lake says, and then
// runs its parts until one of them ends: the collector fills rounds from the
// stream, the loader reads chunks, the committer alone commits rows to the
// lake, and the keeper does the upkeep.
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
	"lakefeed/internal/monitor"
	"lakefeed/internal/progress"
	"lakefeed/internal/reading"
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
	// Catalog, if set, is used in place of Config.Lake, and is left open.
	Catalog *catalog.Catalog
	// Monitor and Bars may be nil.
	Monitor *monitor.Monitor
	Bars    *progress.Bars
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
			return r.reassure(err)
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
	limit *reading.Limit
	// catalog is nil until it exists.
	catalog *catalog.Catalog
	// stale are the tables to load afresh, each with the reason.
	stale map[subject]string
	// restarts counts how often each table has been stale.
	restarts map[subject]int
	// badRows are the tables that this run has parked for a row.
	badRows map[capture.Name]capture.Problem
	logged  map[capture.Problem]bool
	// followed says that a session has got as far as the stream.
	followed bool
	setbacks setbacks
}

// subject is a source table, and so all its lake tables, or one lake table.
type subject struct {
	source capture.Name
	lake   catalog.Name
}

func newRun(p *Pipeline) *run {
	r := &run{Pipeline: p, catalog: p.Catalog, limit: reading.NewLimit(p.Config.Source), stale: map[subject]string{},
		restarts: map[subject]int{}, badRows: map[capture.Name]capture.Problem{}, logged: map[capture.Problem]bool{}}
	if p.Config.Source.Start.Mode == config.Snapshot && p.Source != nil {
		r.Pipeline = new(*p)
		r.Source, r.once = copySource{p.Source}, true
	}
	return r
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
	if r.catalog != r.Catalog {
		r.catalog.Close()
	}
}
