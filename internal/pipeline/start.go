package pipeline

import (
	"context"
	"fmt"
	"time"

	"lakefeed/checkpoint"
	"lakefeed/internal/config"
)

// skipsLoads reports whether new tables are to follow the log without a load.
// source.start speaks of the pipeline's first run; a table that comes later is loaded.
func (r *run) skipsLoads(p *plan) bool {
	mode := r.Config.Source.Start.Mode
	return mode != config.Initial && mode != config.Snapshot && (p.stored() == nil || p.stored().Source == checkpoint.NoLog)
}

// isPast reports whether source.start names a place that the log may not reach.
func isPast(start config.Start) bool {
	return start.Mode == config.AtTime || start.Mode == config.AtPosition
}

// findStart returns the position that source.start names.
func (r *run) findStart(ctx context.Context, log checkpoint.Log) (position checkpoint.Position, err error) {
	switch start := r.Config.Source.Start; start.Mode {
	case config.Earliest:
		position, err = r.Source.Seek(ctx, time.Time{})
	case config.AtTime:
		if start.Time.After(time.Now()) {
			return nil, fmt.Errorf("source.start: %s is in the future", start.Time.Format(time.RFC3339))
		}
		position, err = r.Source.Seek(ctx, start.Time)
	case config.AtPosition:
		if position, err = log.Parse(start.Position); err == nil {
			err = log.Holds(position)
		}
	default:
		position, err = r.Source.Head(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("source.start: %w", err)
	}
	return position, nil
}
