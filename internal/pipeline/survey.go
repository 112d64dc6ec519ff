package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/internal/config"
	"lakefeed/lake"
)

// survey looks at both ends and makes a plan. The error is for a look that failed.
func (r *run) survey(ctx context.Context) (*plan, error) {
	p := new(plan)
	var err error
	if r.catalog != nil {
		if p.ledger, err = lake.OpenLedger(ctx, r.catalog, r.Config.Name); err != nil {
			return nil, err
		}
		if p.requests, err = p.ledger.Requests(ctx); err != nil {
			return nil, err
		}
	}
	names, err := r.selectTables(ctx, p)
	if err != nil {
		return nil, err
	}
	// Checking comes second, so that what is described has passed the check.
	tables, err := r.Source.Describe(ctx, names)
	if err != nil {
		return nil, err
	}
	found, err := r.Source.Check(ctx, names, capture.Needs{Log: true, View: r.Config.Load.Consistent})
	if err != nil {
		return nil, err
	}
	byName := map[capture.Name]*plannedTable{}
	for _, table := range tables {
		t := &plannedTable{source: table, name: LakeName(table.Name), rule: r.Config.Rules.For(table.Name)}
		t.entry = p.stored().Entry(t.name.String(), table.Name.String())
		p.tables, byName[table.Name] = append(p.tables, t), t
	}
	for _, problem := range found {
		if t := byName[problem.Table]; t != nil && !problem.Warning {
			p.park(t, checkpoint.ByCheck, problem)
		} else {
			p.problems = append(p.problems, problem)
		}
	}
	if err := r.openTables(ctx, p); err != nil {
		return nil, err
	}
	r.checkTables(p)
	if Problems(found).stopsAll() {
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
	// Once the pipeline has run, a dropped table must not stop the others.
	hasRun := p.stored() != nil
	for _, pattern := range unmatched {
		p.problems = append(p.problems, capture.Problem{Subject: "source.tables", Warning: hasRun,
			Found: fmt.Sprintf("%q matches no table", pattern),
			Fix:   "write schema.table in the source's own case, with * as a wildcard; a partition goes by its root's name"})
	}
	for _, rule := range r.Config.Rules.Unused(names) {
		p.problems = append(p.problems, capture.Problem{Subject: rule.Place, Warning: true,
			Found: "the rule applies to no selected table", Fix: "check its match, source.tables, and the rules above it"})
	}
	if len(names) == 0 {
		p.problems = append(p.problems, capture.Problem{Subject: "source", Warning: hasRun,
			Found: "no table is selected", Fix: "check the database in source.url, and source.tables"})
	}
	if !hasRun {
		return names, nil
	}
	selected := map[string]bool{} // by every table of the source
	for _, name := range all {
		selected[name.String()] = false
	}
	for _, name := range names {
		selected[name.String()] = true
	}
	for _, e := range p.stored().Entries {
		warning := capture.Problem{Subject: "table " + e.SourceTable, Warning: true}
		switch isSelected, exists := selected[e.SourceTable]; {
		case isSelected || e.CommitID == "":
			continue
		case exists:
			warning.Found = "it is no longer selected, so lake table " + e.Table + " stays as it is"
		default:
			warning.Found = "it was dropped or renamed, so lake table " + e.Table + " stays as it is"
			e.Phase, e.Cause, e.Problem, e.Fix = checkpoint.Dropped, "", "the source table was dropped or renamed", ""
			p.dropped = append(p.dropped, e)
		}
		p.problems = append(p.problems, warning)
	}
	return names, nil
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

// checkTables parks the tables that the lake cannot take.
func (r *run) checkTables(p *plan) {
	claims := map[catalog.Name][]string{lake.LedgerName(r.Config.Name): {"the ledger"}}
	for _, t := range p.tables {
		claims[t.name] = append(claims[t.name], t.source.Name.String())
	}
	for _, t := range p.tables {
		name, schema := t.source.Name, t.source.Schema
		park := func(found, fix string) { p.park(t, checkpoint.ByCheck, capture.TableProblem(name, found, fix)) }
		incumbent := t.lake != nil && t.lake.History().Latest() != nil && t.lake.History().Latest().Table == name.String()
		if len(claims[t.name]) > 1 && !incumbent {
			park(fmt.Sprintf("%s would be one lake table, %s", strings.Join(claims[t.name], " and "), t.name), "rename one, or "+leaveOut(name))
		}
		if len(schema.Key) == 0 && t.cause == "" {
			park("it has no primary key", "add one, or "+leaveOut(name))
		}
		for _, i := range schema.Key {
			if c := schema.Columns[i]; c.Type.List || slices.Contains([]buffer.Kind{buffer.Float, buffer.Double}, c.Type.Kind) {
				park(fmt.Sprintf("key column %q is %s, which Iceberg does not allow in a key", c.Name, c.Type), leaveOut(name))
			}
		}
		if err := lake.Partitionable(schema, t.rule.PartitionBy); err != nil {
			park(err.Error(), "change partition_by in "+t.rule.Place)
		}
		columns := map[string]string{}
		for _, c := range schema.Columns {
			if other, clash := columns[strings.ToLower(c.Name)]; clash {
				park(fmt.Sprintf("columns %q and %q differ only by case, which Trino and Spark cannot read", other, c.Name), "rename one, or "+leaveOut(name))
			}
			columns[strings.ToLower(c.Name)] = c.Name
		}
		if t.lake != nil {
			if err := t.lake.Writable(); err != nil {
				park(err.Error(), "drop lake table "+t.name.String()+" to load it afresh")
			}
		}
		if problem, bad := r.badRows[name]; bad && !p.requested(t) {
			p.park(t, checkpoint.ByRow, problem)
		}
	}
}

// decide sets each table's start from the source's log as it is now.
func (r *run) decide(ctx context.Context, p *plan) (err error) {
	if p.log, err = r.Source.Log(ctx); err != nil {
		return err
	}
	for _, t := range p.active() {
		if t.lake == nil {
			continue
		}
		name := t.source.Name
		t.start, err = checkpoint.Resume(checkpoint.Table{Pipeline: r.Config.Name, SourceTable: name.String(),
			History: t.lake.History(), Entry: t.entry}, p.log)
		lost := errors.Is(err, checkpoint.ErrLostPosition)
		switch {
		case errors.Is(err, checkpoint.ErrNotOurs):
			p.park(t, checkpoint.ByCheck, capture.TableProblem(name, err.Error(), "drop lake table "+t.name.String()+", use another warehouse, or "+leaveOut(name)))
		case r.Config.Source.Start.Mode == config.Snapshot:
			t.start = checkpoint.Start{}
		case p.requested(t):
			t.start = checkpoint.Start{Reason: "a reload was asked for"}
		case lost && r.Config.Source.ReloadOnLostPosition:
			t.start = checkpoint.Start{Reason: err.Error()}
		case err != nil:
			fix := "run lakefeed reload " + t.name.String() + " to load it afresh"
			if lost {
				fix += ", or set source.on_lost_position: reload"
			}
			p.problems, p.refused = append(p.problems, capture.Problem{Subject: "table " + name.String(), Found: err.Error(), Fix: fix}), true
		default:
			r.decideOnSchema(p, t)
		}
	}
	return nil
}

// decideOnSchema sees whether a table can go on from its stored definition.
func (r *run) decideOnSchema(p *plan, t *plannedTable) {
	name, park := t.source.Name, r.Config.Source.ParkOnSchemaChange
	if e := t.entry; park && e != nil && e.Cause == checkpoint.BySchemaChange {
		p.park(t, e.Cause, capture.TableProblem(name, e.Problem, e.Fix))
		return
	}
	stale := r.stale[name]
	if t.entry != nil && t.entry.Phase == checkpoint.Dropped {
		stale = staleness{"it was dropped and has come back", true}
	}
	if t.start.Resume != nil && stale.reason == "" {
		definition := t.lake.Definition(t.start.Resume)
		var err error
		if t.held, err = r.Source.Restore(name, definition); err == nil {
			err = errors.Join(t.lake.Bind(t.held.Schema), lake.Partitionable(t.held.Schema, t.rule.PartitionBy))
		}
		if err != nil {
			stale = staleness{err.Error(), false}
		} else {
			stale = staleness{r.Source.Drift(definition, t.source.Definition), true}
		}
	}
	switch {
	case stale.reason == "":
	case stale.atSource && park && t.lake.History().Copy != nil:
		p.park(t, checkpoint.BySchemaChange, capture.TableProblem(name, stale.reason+", and on_schema_change is park", "run lakefeed reload "+t.name.String()))
	default:
		t.start = checkpoint.Start{Reason: stale.reason}
	}
}
