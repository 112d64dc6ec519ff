package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sync/errgroup"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/lake"
)

// Problems is everything that stands in the way of a run.
type Problems []capture.Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Error()
	}
	return strings.Join(lines, "\n")
}

// Blocking returns the problems that are more than warnings.
func (p Problems) Blocking() Problems {
	return slices.DeleteFunc(slices.Clone(p), func(problem capture.Problem) bool { return problem.Warning })
}

// plan is how each table will start. Making one changes nothing.
type plan struct {
	tables   []*plannedTable
	ledger   *lake.Ledger // nil if there is no catalog yet
	identity string
	log      checkpoint.Log
	problems Problems
}

type plannedTable struct {
	source *capture.Table
	name   catalog.Name
	lake   *lake.Table // nil if it does not exist yet
	start  checkpoint.Start
}

func (p *plan) fail(subject, found, fix string) {
	p.problems = append(p.problems, capture.Problem{Subject: subject, Found: found, Fix: fix})
}

func (p *plan) names() []capture.Name {
	names := make([]capture.Name, len(p.tables))
	for i, t := range p.tables {
		names[i] = t.source.Name
	}
	return names
}

func (p *plan) storedLedger() *checkpoint.Ledger {
	if p.ledger == nil {
		return nil
	}
	return p.ledger.Stored
}

// LakeName spells a source table's name as Trino and Glue need it.
func LakeName(name capture.Name) catalog.Name {
	plain := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return '_'
	}
	return catalog.Name{Namespace: strings.Map(plain, name.Schema), Table: strings.Map(plain, name.Table)}
}

// survey looks at both ends. The error is for a look that failed.
func (r *run) survey(ctx context.Context) (*plan, error) {
	p := new(plan)
	var err error
	if r.catalog != nil {
		if p.ledger, err = lake.OpenLedger(ctx, r.catalog, r.Config.Name); err != nil {
			return nil, err
		}
	}
	names, err := r.selectTables(ctx, p)
	if err != nil {
		return nil, err
	}
	found, err := r.Source.Check(ctx, names)
	if err != nil {
		return nil, err
	}
	p.problems = append(p.problems, found...)
	tables, err := r.Source.Describe(ctx, names)
	if err != nil {
		return nil, err
	}
	r.nameTables(p, tables)
	if err := r.openTables(ctx, p); err != nil {
		return nil, err
	}
	if len(Problems(found).Blocking()) > 0 {
		return p, nil
	}
	return p, r.decide(ctx, p)
}

func (r *run) selectTables(ctx context.Context, p *plan) ([]capture.Name, error) {
	all, err := r.Source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	names, unmatched := r.Config.Source.Tables.Select(all)
	stored := p.storedLedger()
	for _, pattern := range unmatched {
		// Once the pipeline has run, a dropped table must not stop the others.
		p.problems = append(p.problems, capture.Problem{Subject: "source.tables", Warning: stored != nil,
			Found: fmt.Sprintf("%q matches no table", pattern),
			Fix:   "write schema.table in the source's own case, with * as a wildcard; a partition goes by its root's name"})
	}
	if len(names) == 0 {
		p.fail("source", "no table is selected", "check the database in source.url, and source.tables")
	}
	if stored != nil {
		selected := map[string]bool{}
		for _, name := range names {
			selected[name.String()] = true
		}
		for _, e := range stored.Entries {
			if !selected[e.SourceTable] {
				p.problems = append(p.problems, capture.Problem{Subject: "table " + e.SourceTable, Warning: true,
					Found: "it was dropped, renamed or left out, so lake table " + e.Table + " stays as it is"})
			}
		}
	}
	return names, nil
}

func leaveOut(name capture.Name) string {
	return fmt.Sprintf("leave it out with %q in source.tables", "!"+name.String())
}

func (r *run) nameTables(p *plan, tables []*capture.Table) {
	taken := map[catalog.Name]string{lake.LedgerName(r.Config.Name): "the ledger"}
	for _, t := range tables {
		subject, name := "table "+t.Name.String(), LakeName(t.Name)
		if other, clash := taken[name]; clash {
			p.fail(subject, fmt.Sprintf("it and %s would both be lake table %s", other, name), "rename one, or "+leaveOut(t.Name))
			continue
		}
		taken[name] = t.Name.String()
		for _, i := range t.Schema.Key {
			// Iceberg allows no float or list in a key, and Trino ignores equality
			// deletes on binary.
			if c := t.Schema.Columns[i]; c.Type.List || slices.Contains([]buffer.Kind{buffer.Binary, buffer.Float, buffer.Double}, c.Type.Kind) {
				p.fail(subject, fmt.Sprintf("key column %q is %s, by which readers cannot be trusted to delete", c.Name, c.Type), leaveOut(t.Name))
			}
		}
		p.tables = append(p.tables, &plannedTable{source: t, name: name})
	}
}

func (r *run) openTables(ctx context.Context, p *plan) error {
	if r.catalog == nil {
		return nil
	}
	return each(p.tables, func(t *plannedTable) error {
		opened, err := lake.Open(ctx, r.catalog, t.name)
		if err == nil {
			t.lake = opened
		} else if !errors.Is(err, catalog.ErrNotFound) {
			return err
		}
		return nil
	})
}

// decide sets each table's start from the source's log as it is now.
func (r *run) decide(ctx context.Context, p *plan) (err error) {
	if p.log, err = r.Source.Log(ctx); err != nil {
		return err
	}
	p.identity = p.log.Source()
	for _, t := range p.tables {
		if t.lake == nil {
			continue
		}
		subject := "table " + t.source.Name.String()
		t.start, err = checkpoint.Resume(checkpoint.Table{Pipeline: r.Config.Name, SourceTable: t.source.Name.String(),
			History: t.lake.History(), Entry: p.storedLedger().Entry(t.name.String())}, p.log)
		lost := errors.Is(err, checkpoint.ErrLostPosition)
		switch {
		case lost && r.Config.Source.ReloadOnLostPosition:
			t.start = checkpoint.Start{Reason: err.Error()}
		case lost:
			p.fail(subject, err.Error(), "set source.on_lost_position: reload to load it afresh")
			continue
		case err != nil:
			p.fail(subject, err.Error(), "")
			continue
		}
		if err := t.lake.Bind(t.source.Schema); err != nil {
			p.fail(subject, "its schema has changed, which lakefeed does not follow: "+err.Error(),
				fmt.Sprintf("undo the change, drop lake table %s to load it afresh, or %s", t.name, leaveOut(t.source.Name)))
		}
		if t.start.Resume != nil {
			reason := r.stale[t.source.Name]
			if reason == "" {
				reason = r.Source.Drift(t.lake.Definition(t.start.Resume), t.source.Definition)
			}
			if reason != "" {
				t.start = checkpoint.Start{Reason: reason}
			}
		}
	}
	return nil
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
