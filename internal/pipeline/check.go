package pipeline

import (
	"context"

	"lakefeed/capture"
	"lakefeed/catalog"
)

// Report is what Check found.
type Report struct {
	Problems Problems
	// Tables are the source tables that a run would mirror.
	Tables []capture.Name
}

// Check finds what Run would stop at. It changes nothing at the source and
// leaves nothing in the lake. If Source is nil, it checks the lake alone.
func (p *Pipeline) Check(ctx context.Context) Report {
	r := newRun(p)
	defer r.closeCatalog()
	report := Report{Problems: r.checkLake(ctx)}
	if p.Source == nil {
		return report
	}
	plan, err := r.survey(ctx)
	if err != nil {
		report.Problems = append(report.Problems, capture.Problem{Subject: "check", Found: err.Error()})
		return report
	}
	report.Problems, report.Tables = append(report.Problems, plan.problems...), namesOf(sourcesOf(plan.active()))
	return report
}

func (r *run) checkLake(ctx context.Context) Problems {
	if r.Catalog != nil {
		return nil
	}
	var problems Problems
	storage, err := catalog.OpenStorage(ctx, r.Config.Lake)
	if err != nil {
		return Problems{{Subject: "storage", Found: err.Error()}}
	}
	if err := r.openCatalog(ctx, false); err != nil {
		problems = append(problems, capture.Problem{Subject: "catalog", Found: err.Error(),
			Fix: "check lake.catalog and its sign-in settings in lake.properties, or the rights on the warehouse's catalog.db"})
	}
	if err := storage.Probe(ctx); err != nil {
		problems = append(problems, capture.Problem{Subject: "storage", Found: err.Error(),
			Fix: "make sure that the folder or bucket of lake.warehouse exists and may be written, and check s3.endpoint and the keys"})
	}
	return problems
}
