package pipeline

import (
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"lakefeed/capture"
	"lakefeed/checkpoint"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// Problems is what stands in the way of a run, or of some of its tables.
type Problems []capture.Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Error()
	}
	return strings.Join(lines, "\n")
}

// Serious returns the problems that are more than warnings.
func (p Problems) Serious() Problems {
	return slices.DeleteFunc(slices.Clone(p), func(problem capture.Problem) bool { return problem.Warning })
}

// stopsAll reports whether any problem is more than one table's.
func (p Problems) stopsAll() bool {
	return slices.ContainsFunc(p.Serious(), func(problem capture.Problem) bool { return problem.Table == capture.Name{} })
}

// refusal is problems that trying again will not mend.
type refusal struct{ Problems }

// plan is how each table will start. Making one changes nothing.
type plan struct {
	// selected are the source's tables, and tables the lake's, parked or not.
	selected []capture.Name
	// exists has every table of the source.
	exists map[capture.Name]bool
	tables []*plannedTable
	// dropped are the ledger's rows for tables that the source no longer has.
	dropped  []checkpoint.Entry
	ledger   *lake.Ledger // nil if there is no catalog yet
	requests []lake.Request
	log      checkpoint.Log
	problems Problems
	// refused says that the lake cannot go on from this source's log.
	refused bool
}

type plannedTable struct {
	*rules.Target
	// shape is the table as it is now, and held as it is at start.After.
	shape, held *rules.Shape
	lake        *lake.Table       // nil if it does not exist yet
	entry       *checkpoint.Entry // nil if the ledger has none
	start       checkpoint.Start
	// handedOver says that another shard had the table.
	handedOver bool
	// cause is set if the table is parked, and problem is the first that it has.
	cause   checkpoint.Cause
	problem capture.Problem
}

func (p *plan) park(t *plannedTable, cause checkpoint.Cause, problem capture.Problem) {
	if !slices.Contains(p.problems, problem) {
		p.problems = append(p.problems, problem)
	}
	if t.cause == "" {
		t.cause, t.problem = cause, problem
	}
}

// active returns the tables that are not parked.
func (p *plan) active() []*plannedTable {
	return slices.DeleteFunc(slices.Clone(p.tables), func(t *plannedTable) bool { return t.cause != "" })
}

// sourcesOf returns each source table once.
func sourcesOf(tables []*plannedTable) (sources []*capture.Table) {
	seen := map[capture.Name]bool{}
	for _, t := range tables {
		for _, table := range t.Tables {
			if !seen[table.Name] {
				seen[table.Name], sources = true, append(sources, table)
			}
		}
	}
	return sources
}

func namesOf(tables []*capture.Table) []capture.Name {
	names := make([]capture.Name, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	return names
}

// stored returns the ledger's content, or nil.
func (p *plan) stored() *checkpoint.Ledger {
	if p.ledger == nil {
		return nil
	}
	return p.ledger.Stored
}

func (p *plan) requested(t *plannedTable) bool {
	return slices.ContainsFunc(p.requests, func(r lake.Request) bool { return r.Table == t.Name.String() })
}

// err returns why the plan cannot be carried out, or nil. A first run that would
// only park tables is refused too.
func (p *plan) err() error {
	switch {
	case p.refused:
		return refusal{p.problems.Serious()}
	case p.problems.stopsAll(), p.stored() == nil && len(p.tables) > 0 && len(p.active()) == 0:
		return p.problems.Serious()
	}
	return nil
}

// idle returns the ledger's rows for the tables that are parked or dropped.
func (p *plan) idle() []checkpoint.Entry {
	entries := slices.Clone(p.dropped)
	for _, t := range p.tables {
		if t.cause == "" {
			continue
		}
		e := checkpoint.Entry{Table: t.Name.String(), Phase: checkpoint.Parked,
			Cause: t.cause, Problem: t.problem.Found, Fix: t.problem.Fix}
		if t.lake != nil {
			if c := t.lake.History().Copy; c != nil && c.Table == t.Label() {
				e.Offset, e.CommitID, e.SourceTime, e.SnapshotID = c.Offset, c.CommitID, c.SourceTime, t.lake.Stats().SnapshotID
			}
		}
		entries = append(entries, entriesOf(e, t.Tables)...)
	}
	return entries
}

// each calls do for a few items at a time. It lets every call end by itself: a
// cancelled commit could still land after the next session has planned.
func each[T any](items []T, do func(T) error) error {
	var g errgroup.Group
	g.SetLimit(parallelTables)
	for _, item := range items {
		g.Go(func() error { return do(item) })
	}
	return g.Wait()
}
