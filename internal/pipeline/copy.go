package pipeline

import (
	"context"
	"errors"
	"time"

	"lakefeed/capture"
	"lakefeed/checkpoint"
)

// copySource is a source whose log is left alone, for start: snapshot. In its
// place stands a log with one position and no transaction, so that a copy is an
// ordinary load from a view.
type copySource struct{ capture.Source }

// noLog is that log, and its one position.
type noLog struct{}

func (noLog) String() string                            { return checkpoint.NoLog }
func (noLog) Covers(checkpoint.Position) bool           { return true }
func (noLog) Source() string                            { return checkpoint.NoLog }
func (noLog) Continues(string) error                    { return nil }
func (noLog) Parse(string) (checkpoint.Position, error) { return noLog{}, nil }
func (noLog) Holds(checkpoint.Position) error           { return nil }

func (copySource) Claim(context.Context) error                       { return nil }
func (copySource) Log(context.Context) (checkpoint.Log, error)       { return noLog{}, nil }
func (copySource) Prepare(context.Context, []capture.Name) error     { return nil }
func (copySource) Head(context.Context) (checkpoint.Position, error) { return noLog{}, nil }

func (copySource) Seek(context.Context, time.Time) (checkpoint.Position, error) {
	return nil, errors.New("a copy has no log to seek in")
}

func (copySource) Follow(context.Context, checkpoint.Position, []capture.Subscription) (capture.Stream, error) {
	return emptyStream{time.Now()}, nil
}

func (s copySource) Check(ctx context.Context, names []capture.Name, _ capture.Needs) ([]capture.Problem, error) {
	return s.Source.Check(ctx, names, capture.Needs{View: true})
}

func (s copySource) View(ctx context.Context, tables []*capture.Table, readers int, _ bool) (capture.View, error) {
	view, err := s.Source.View(ctx, tables, readers, false)
	if err != nil {
		return nil, err
	}
	return copyView{view}, nil
}

type copyView struct{ capture.View }

func (copyView) Position() checkpoint.Position { return noLog{} }

type emptyStream struct{ began time.Time }

func (s emptyStream) Run(ctx context.Context, sink capture.Sink) error {
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			if err := sink.Idle(noLog{}, s.began); err != nil {
				return err
			}
		}
	}
}

func (emptyStream) Verify(context.Context) error    { return nil }
func (emptyStream) Transaction() string             { return "" }
func (emptyStream) Acknowledge(checkpoint.Position) {}
func (emptyStream) Close()                          {}
