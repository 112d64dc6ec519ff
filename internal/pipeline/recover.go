package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// mostDoubts is how many errors of no known kind are tried again without any
// progress between. A connection that was cut shows as all sorts of errors.
const mostDoubts = 3

// errReplan ends a session whose plan no longer holds.
var errReplan = errors.New("the plan is out of date")

// reloadError is a *capture.StaleError of one lake table, whose cause is not a
// change at the source.
type reloadError struct {
	target *rules.Target
	reason string
}

func (e *reloadError) Error() string { return e.target.Name.String() + ": " + e.reason }

// recover notes why a session ended, and reports whether another should follow.
func (r *run) recover(ctx context.Context, err error) bool {
	if stale, ok := errors.AsType[*capture.StaleError](err); ok {
		r.markStale(subject{source: stale.Table}, stale.Table, stale.Reason)
		return true
	}
	if stale, ok := errors.AsType[*reloadError](err); ok {
		r.markStale(subject{lake: stale.target.Name}, stale.target.Tables[0].Name, stale.reason)
		return true
	}
	if bad, ok := errors.AsType[*capture.ParkError](err); ok {
		r.badRows[bad.Table] = capture.TableProblem(bad.Table, bad.Found, bad.Fix+"; then run lakefeed reload, or restart")
		return true
	}
	if _, ok := errors.AsType[*lake.TamperedError](err); ok || errors.Is(err, errReplan) || errors.Is(err, lake.ErrMoved) {
		return true
	}
	_, refused := errors.AsType[refusal](err)
	_, slow := errors.AsType[*slowError](err)
	if refused || slow || err == nil || errors.Is(err, lake.ErrFenced) || !r.followed {
		return false
	}

	message, away := "the source is unavailable; trying again", true
	switch {
	case errors.Is(err, catalog.ErrUnavailable):
		message = "the lake is unavailable; trying again"
	case errors.Is(err, capture.ErrDisconnected), !r.reachable(ctx):
	default:
		message, away = "a step failed; trying again", false
	}
	if !r.setbacks.allow(away, r.Config.Commit.Timeout, max(2*r.Config.Commit.Interval, time.Minute)) {
		return false
	}
	r.Monitor.Retried()
	r.Log.Warn(message, "error", err)
	return true
}

// reassure tells the operator what an error that ends a run has cost.
func (r *run) reassure(err error) error {
	if _, refused := errors.AsType[refusal](err); refused || err == nil || errors.Is(err, lake.ErrFenced) || !r.followed {
		return err
	}
	return fmt.Errorf("%w\n  nothing is lost: mend the cause, and the next run goes on from the last commit", err)
}

// setbacks are the failures since the last progress.
type setbacks struct {
	mu     sync.Mutex
	since  time.Time
	doubts int
	// away says that no session has begun since an outage, and resumedAt when one last did.
	away      bool
	resumedAt time.Time
}

func (s *setbacks) progress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since, s.doubts = time.Time{}, 0
}

func (s *setbacks) resumed() { s.away, s.resumedAt = false, time.Now() }

// allow reports whether to try again. An idle pipeline makes no progress, so a
// session that was calm for long enough counts as that.
func (s *setbacks) allow(away bool, timeout, calm time.Duration) bool {
	if !s.resumedAt.IsZero() && time.Since(s.resumedAt) > calm {
		s.progress()
	}
	if s.resumedAt = (time.Time{}); s.since.IsZero() {
		s.since = time.Now()
	}
	// On its way back a server gives all kinds of answers, such as being a standby.
	if s.away = s.away || away; !s.away {
		s.doubts++
	}
	return s.doubts <= mostDoubts && time.Since(s.since) <= timeout
}

func (r *run) markStale(s subject, table capture.Name, reason string) {
	r.stale[s] = reason
	if r.restarts[s]++; r.once && r.restarts[s] > mostRestarts {
		r.badRows[table] = capture.TableProblem(table, "its load keeps starting over, last because "+reason, "run again when the table is left alone for longer")
	}
}

func (r *run) reachable(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longestPause)
	defer cancel()
	_, err := r.Source.Tables(ctx)
	return err == nil
}

// slowError names the step that commit.timeout ended.
type slowError struct {
	step    string
	timeout time.Duration
}

func (e *slowError) Error() string {
	return fmt.Sprintf("a commit took longer than commit.timeout, %s; the slow step was %s", e.timeout, e.step)
}

// timed runs one commit under commit.timeout.
func (r *run) timed(ctx context.Context, commit func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Config.Commit.Timeout, &slowError{timeout: r.Config.Commit.Timeout})
	defer cancel()
	return during(ctx, "preparing a lake table", commit(ctx))
}

// during turns a step's error into a *slowError if its time ran out.
func during(ctx context.Context, step string, err error) error {
	_, named := errors.AsType[*slowError](err)
	if slow, ok := errors.AsType[*slowError](context.Cause(ctx)); ok && err != nil && (!named || errors.Is(err, slow)) {
		return &slowError{step, slow.timeout}
	}
	return err
}
