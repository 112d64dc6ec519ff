package pipeline

import (
	"context"
	"time"

	"lakefeed/checkpoint"
	"lakefeed/internal/status"
	"lakefeed/lake"
)

// windowInterval is how often the recovery window is measured.
const windowInterval = 30 * time.Second

// report tells the monitor of the last ledger, and of the tables as they are now.
func (c *committer) report() {
	if c.Monitor == nil {
		return
	}
	tables := map[string]*lake.Table{}
	for _, m := range c.mirrors {
		tables[m.Name.String()] = m.lake
	}
	ledger := c.committed.Load()
	s := status.Of(ledger.Ledger, ledger.at)
	for i, e := range ledger.Entries {
		if t := tables[e.Table]; t != nil {
			s.Tables[i].Fill(t, e)
		}
	}
	c.Monitor.Committed(s)
}

// committedLedger never changes.
type committedLedger struct {
	checkpoint.Ledger
	at time.Time
}

// watchWindow measures the recovery window until ctx ends, and warns while it is low.
func (c *committer) watchWindow(ctx context.Context) {
	const warningInterval = 10 * time.Minute
	var warned time.Time
	for pause := time.Duration(0); ; pause = windowInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		w, err := c.measure(ctx)
		// The stream notices a source that is away.
		if err != nil || w == nil {
			continue
		}
		if c.Monitor.Measured(w); w.Warning != "" && time.Since(warned) > warningInterval {
			c.Log.Warn(w.Warning, "window", w.String())
			warned = time.Now()
		}
	}
}

func (c *committer) measure(ctx context.Context) (*status.Window, error) {
	for {
		ledger := c.committed.Load()
		w, err := status.Measure(ctx, c.Source, &status.Status{Source: ledger.Source, Offset: ledger.Offset, SourceTime: ledger.SourceTime})
		if !w.Lost() || c.committed.Load() == ledger {
			return w, err
		}
	}
}
