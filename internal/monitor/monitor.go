// Package monitor shows a running pipeline over HTTP: metrics, probes, its
// status and a page. It only reads, and holds nothing that a restart needs.
package monitor

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"lakefeed/internal/status"
)

const (
	// The page's chart has mostSamples, one for each samplePeriod.
	samplePeriod = 2 * time.Second
	mostSamples  = 900
)

// Monitor takes what a pipeline does. It is safe for concurrent use, and nil
// ignores it all.
type Monitor struct {
	registry                 *prometheus.Registry
	changes, loaded, retries prometheus.Counter
	steps                    *prometheus.HistogramVec

	mu        sync.Mutex
	status    status.Status
	following bool
	// current is the source's clock at the last moment that the lake has all of.
	current time.Time
	samples []Sample
}

// Report is what /api/status returns: the status, and what only the running
// process knows. Its keys are a promise.
type Report struct {
	status.Status
	Following  bool     `json:"following"`
	LagSeconds float64  `json:"lag_seconds"`
	LagHistory []Sample `json:"lag_history"`
}

// Sample is the lag at one time.
type Sample struct {
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
}

// New returns a monitor for a pipeline with a memory budget.
func New(pipeline string, budget int64) *Monitor {
	m := &Monitor{status: status.Status{Pipeline: pipeline, Tables: []status.Table{}}, current: time.Now()}
	m.register(pipeline, budget)
	return m
}

func (m *Monitor) update(change func()) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		change()
	}
}

// Following says whether the stream is being read.
func (m *Monitor) Following(is bool) { m.update(func() { m.following = is }) }

// Committed takes the status after a commit of the ledger.
func (m *Monitor) Committed(s status.Status) {
	m.update(func() {
		s.Window = m.status.Window
		m.status, m.current = s, s.SourceTime
	})
}

// Current says that the source has had nothing new up to a time on its clock.
func (m *Monitor) Current(at time.Time) { m.update(func() { m.current = at }) }

// Measured takes the recovery window.
func (m *Monitor) Measured(w *status.Window) { m.update(func() { m.status.Window = w }) }

// Changes counts those that were committed.
func (m *Monitor) Changes(n int) {
	if m != nil {
		m.changes.Add(float64(n))
	}
}

// Loaded counts the rows that a load has read.
func (m *Monitor) Loaded(rows int) {
	if m != nil {
		m.loaded.Add(float64(rows))
	}
}

// Retried counts a failure that is tried again.
func (m *Monitor) Retried() {
	if m != nil {
		m.retries.Inc()
	}
}

// Step notes that a step of a commit has ended, and returns the time.
func (m *Monitor) Step(name string, began time.Time) time.Time {
	now := time.Now()
	if m != nil {
		m.steps.WithLabelValues(name).Observe(now.Sub(began).Seconds())
	}
	return now
}

func (m *Monitor) lag() float64 {
	return max(time.Since(m.current), 0).Round(time.Millisecond).Seconds()
}

func (m *Monitor) sample() {
	m.update(func() {
		m.samples = append(m.samples[max(len(m.samples)+1-mostSamples, 0):], Sample{time.Now().UTC().Round(time.Second), m.lag()})
	})
}

func (m *Monitor) report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Report{Status: m.status, Following: m.following, LagSeconds: m.lag(), LagHistory: slices.Clone(m.samples)}
}
