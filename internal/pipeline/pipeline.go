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

	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/internal/config"
	"lakefeed/lake"
)

// parallelTables is how many lake tables are read or written at once.
const parallelTables = 4

// Pipeline is a source and the settings of its lake.
type Pipeline struct {
	Config *config.Config
	Source capture.Source
	Log    *slog.Logger
}

// Run mirrors the source until ctx ends, when it commits what is whole and
// returns nil. With once it stops by itself, when every table is published and
// has passed the position at which the source was at the start.
func (p *Pipeline) Run(ctx context.Context, once bool) error {
	r := &run{Pipeline: p, once: once, stale: map[capture.Name]string{}}
	defer r.closeCatalog()
	for {
		err := r.session(ctx)
		var stale *capture.StaleError
		var tampered *lake.TamperedError
		switch {
		case ctx.Err() != nil && errors.Is(err, context.Canceled):
			return nil
		case errors.As(err, &stale):
			r.stale[stale.Table] = stale.Reason
		case errors.As(err, &tampered):
			p.Log.Warn("planning afresh", "reason", err)
		default:
			return err
		}
	}
}

// run is what lasts from one session to the next.
type run struct {
	*Pipeline
	once bool
	// catalog is nil until it exists.
	catalog *catalog.Catalog
	// stale are the tables to load afresh, with the reason. After a crash the
	// same reason is found again, since their offsets have not passed it.
	stale  map[capture.Name]string
	warned bool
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
