package pipeline

import (
	"context"
	"slices"
	"time"

	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/internal/rules"
)

// watch returns true when there is a reason to plan again that the stream does
// not show: a table that is new or gone, a request, or a parked table whose
// cause may have been mended. It returns false when ctx ends.
func (r *run) watch(ctx context.Context, p *plan) bool {
	interval := min(max(r.Config.Commit.Interval, 500*time.Millisecond), 10*time.Second)
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
		began := time.Now()
		outdated, err := r.outdated(ctx, p)
		if outdated {
			return true
		}
		// A source or a catalog that stays away stops the committer too.
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("could not look for new tables and requests", "error", err)
		}
		pause = max(interval, 10*time.Since(began)) // looking stays a small part of the work
	}
}

func (r *run) outdated(ctx context.Context, p *plan) (bool, error) {
	if requests, err := p.ledger.Requests(ctx); err != nil || len(requests) > 0 {
		return err == nil, err
	}
	all, err := r.Source.Tables(ctx)
	if err != nil {
		return false, err
	}
	if selected, _ := r.Config.Source.Tables.Select(all); !slices.Equal(rules.Share(r.Config, selected), p.selected) {
		return true, nil
	}

	settled := map[catalog.Name]bool{}
	for _, t := range p.tables {
		if t.cause != checkpoint.ByCheck {
			settled[t.Name] = true
		}
	}
	if !slices.ContainsFunc(p.tables, func(t *plannedTable) bool { return t.cause == checkpoint.ByCheck }) {
		return false, nil
	}
	now, err := r.survey(ctx)
	if err != nil {
		return false, err
	}
	// A mended table may have another name: with a key it is a changelog no more.
	return slices.ContainsFunc(now.active(), func(t *plannedTable) bool { return !settled[t.Name] }), nil
}
