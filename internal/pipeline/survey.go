package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/internal/config"
	"lakefeed/internal/rules"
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
	for _, target := range rules.Targets(r.Config.Rules, tables) {
		p.tables = append(p.tables, &plannedTable{Target: target, entry: target.Entry(p.stored())})
	}
	for _, problem := range found {
		parked := false
		for _, t := range p.tables {
			if !problem.Warning && t.Now(problem.Table) != nil {
				p.park(t, checkpoint.ByCheck, problem)
				parked = true
			}
		}
		if !parked {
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
	if err := r.decide(ctx, p); err != nil {
		return nil, err
	}
	return p, r.checkViews(ctx, p, found)
}

// checkViews parks the keyless tables whose load the source would refuse.
func (r *run) checkViews(ctx context.Context, p *plan, known []capture.Problem) error {
	loading := slices.DeleteFunc(p.active(), func(t *plannedTable) bool { return !t.Keyless || t.start.Resume != nil })
	if len(loading) == 0 || r.skipsLoads(p) {
		return nil
	}
	found, err := r.Source.Check(ctx, namesOf(sourcesOf(loading)), capture.Needs{Log: true, View: true})
	for _, problem := range found {
		for _, t := range loading {
			if name := cmp.Or(problem.Table, t.Tables[0].Name); !problem.Warning && !slices.Contains(known, problem) && t.Now(name) != nil {
				fix, _, _ := strings.Cut(problem.Fix, " or set load.method")
				p.park(t, checkpoint.ByCheck, capture.TableProblem(name, "with no key it needs a consistent load: "+problem.Found, fix+" or give it a rule with a key"))
			}
		}
	}
	return err
}

func (r *run) selectTables(ctx context.Context, p *plan) ([]capture.Name, error) {
	all, err := r.Source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	names, unmatched := r.Config.Source.Tables.Select(all)
	p.selected, p.exists = rules.Share(r.Config, names), map[capture.Name]bool{}
	for _, name := range all {
		p.exists[name] = true
	}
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
		return p.selected, nil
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
	return p.selected, nil
}

func (r *run) openTables(ctx context.Context, p *plan) error {
	if r.catalog == nil {
		return nil
	}
	return each(p.tables, func(t *plannedTable) error {
		opened, err := lake.Open(ctx, r.catalog, t.Name)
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
	claims := map[catalog.Name][]string{lake.LedgerName(r.Config.Name): {"the ledger"}, schemaLogName(r.Config.Name): {"the table of schema changes"}}
	for _, t := range p.tables {
		claims[t.Name] = append(claims[t.Name], t.Tables[0].Name.String())
	}
	for _, t := range p.tables {
		name := t.Tables[0].Name
		park := func(found, fix string) { p.park(t, checkpoint.ByCheck, capture.TableProblem(name, found, fix)) }
		var latest *checkpoint.Checkpoint
		if t.lake != nil {
			latest = t.lake.History().Latest()
			if err := t.lake.Writable(); err != nil {
				park(err.Error(), "drop lake table "+t.Name.String()+" to load it afresh")
			}
		}
		if incumbent := latest != nil && latest.Table == t.Label() && !t.Merged; len(claims[t.Name]) > 1 && !incumbent {
			park(fmt.Sprintf("%s would be one lake table, %s", strings.Join(claims[t.Name], " and "), t.Name),
				fmt.Sprintf("give it a rule with match: %q and another target, or %s", name, capture.LeaveOut(name)))
		}
		if latest != nil && latest.Changelog.Seq > 0 && !t.Changelog {
			park("lake table "+t.Name.String()+" is a changelog, whose history a mirror would replace", "give the table another target, or drop the lake table")
		}
		var err error
		if t.shape, err = t.Shape(); err != nil {
			misfit, _ := errors.AsType[*rules.Misfit](err)
			p.park(t, checkpoint.ByCheck, misfit.Problem)
			// Later it may be DDL, which must not stop the other tables.
			p.refused = p.refused || misfit.NoColumn && p.stored() == nil
		}
		if t.Keyless && t.cause == "" {
			p.problems = append(p.problems, capture.Problem{Subject: "table " + name.String(), Warning: true,
				Found: "it has no key, so it becomes the changelog " + t.Name.String(), Fix: "for a mirror, add a primary key, or give it a rule with a key"})
		}
		for _, table := range t.Tables {
			if problem, bad := r.badRows[table.Name]; bad && !p.requested(t) {
				p.park(t, checkpoint.ByRow, problem)
			}
		}
	}
}

const fromAnotherShard = "it has come from another shard"

// decide sets each table's start from the source's log as it is now.
func (r *run) decide(ctx context.Context, p *plan) (err error) {
	if p.log, err = r.Source.Log(ctx); err != nil {
		return err
	}
	for _, t := range p.active() {
		if t.lake == nil {
			continue
		}
		name := t.Tables[0].Name
		owner := r.Config.Name
		if latest := t.lake.History().Latest(); latest != nil && r.Config.IsSibling(latest.Pipeline) {
			owner, t.handedOver, t.entry = latest.Pipeline, true, nil
		}
		t.start, err = checkpoint.Resume(checkpoint.Table{Pipeline: owner, SourceTable: t.Label(),
			History: t.lake.History(), Entry: t.entry}, p.log)
		lost := errors.Is(err, checkpoint.ErrLostPosition)
		switch {
		case errors.Is(err, checkpoint.ErrNotOurs):
			p.park(t, checkpoint.ByCheck, capture.TableProblem(name, err.Error(), "drop lake table "+t.Name.String()+", use another warehouse, or "+capture.LeaveOut(name)))
		case r.Config.Source.Start.Mode == config.Snapshot:
			t.start = checkpoint.Start{}
		case p.requested(t):
			t.start = checkpoint.Start{Reason: "a reload was asked for"}
		case lost && r.Config.Source.ReloadOnLostPosition:
			t.start = checkpoint.Start{Reason: err.Error()}
		case err != nil:
			fix := "run lakefeed reload " + t.Name.String() + " to load it afresh"
			if lost {
				fix += ", or set source.on_lost_position: reload"
			}
			p.problems, p.refused = append(p.problems, capture.Problem{Subject: "table " + name.String(), Found: err.Error(), Fix: fix}), true
		case t.handedOver && t.start.Resume == nil:
			t.start.Reason = fromAnotherShard
		default:
			r.decideOnSchema(p, t)
		}
	}
	return nil
}

// decideOnSchema sees whether a table can go on from its stored definition.
func (r *run) decideOnSchema(p *plan, t *plannedTable) {
	name, park := t.Tables[0].Name, r.Config.Source.ParkOnSchemaChange
	if e := t.entry; park && e != nil && e.Cause == checkpoint.BySchemaChange {
		p.park(t, e.Cause, capture.TableProblem(name, e.Problem, e.Fix))
		return
	}
	// on_schema_change applies to the reasons that lie at the source.
	reason, atSource := r.stale[subject{lake: t.Name}], false
	for _, table := range t.Tables {
		if changed := r.stale[subject{source: table.Name}]; changed != "" {
			reason, atSource = changed, true
		}
	}
	if t.entry != nil && t.entry.Phase == checkpoint.Dropped {
		reason, atSource = "it was dropped and has come back", true
	}
	if t.start.Resume != nil && reason == "" {
		var err error
		if t.held, err = t.Restore(t.lake.Definition(t.start.Resume), r.Source, func(name capture.Name) bool { return p.exists[name] }); err == nil {
			err = errors.Join(t.lake.Bind(t.held.Schema), lake.Partitionable(t.held.Schema, t.PartitionBy()))
		}
		if err != nil {
			reason = err.Error()
		} else {
			reason, atSource = t.held.Drift(r.Source), true
		}
	}
	switch {
	case reason == "":
	case t.handedOver:
		t.start = checkpoint.Start{Reason: fromAnotherShard}
	case atSource && park && t.lake.History().Copy != nil:
		p.park(t, checkpoint.BySchemaChange, capture.TableProblem(name, reason+", and on_schema_change is park", "run lakefeed reload "+t.Name.String()))
	default:
		t.start = checkpoint.Start{Reason: reason}
	}
}
