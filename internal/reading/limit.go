// Package reading takes rows from a source, at a limited pace and in batches of
// a limited size.
package reading

import (
	"context"

	"golang.org/x/time/rate"

	"lakefeed/capture"
	"lakefeed/internal/config"
)

// Limit paces all reading of the source together. A nil limit allows all.
type Limit struct{ rowRate, byteRate *rate.Limiter }

// NewLimit returns the limit of source.read_limit.
func NewLimit(c config.Source) *Limit {
	if c.RowsPerSecond == 0 && c.BytesPerSecond == 0 {
		return nil
	}
	return &Limit{limiter(c.RowsPerSecond), limiter(c.BytesPerSecond)}
}

// limiter allows a burst of a tenth of a second.
func limiter(perSecond int64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(perSecond/10+1))
}

// Take waits until one more row of the given size may be read.
func (l *Limit) Take(ctx context.Context, bytes int) error {
	if l == nil {
		return nil
	}
	if err := wait(ctx, l.rowRate, 1); err != nil {
		return err
	}
	return wait(ctx, l.byteRate, bytes)
}

func wait(ctx context.Context, l *rate.Limiter, n int) error {
	for ; l != nil && n > 0; n -= l.Burst() {
		if err := l.WaitN(ctx, min(n, l.Burst())); err != nil {
			return err
		}
	}
	return nil
}

// Rows returns out, paced.
func (l *Limit) Rows(ctx context.Context, out capture.Rows) capture.Rows {
	if l == nil {
		return out
	}
	size := out.Batch.Size()
	return capture.Rows{Batch: out.Batch, Added: func() error {
		if err := l.Take(ctx, out.Batch.Size()-size); err != nil {
			return err
		}
		err := out.Added()
		size = out.Batch.Size()
		return err
	}}
}
