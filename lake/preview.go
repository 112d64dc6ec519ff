package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// Columns returns the names of the table's columns.
func (t *Table) Columns() []string {
	var names []string
	for _, f := range t.metadata.CurrentSchema().Fields() {
		names = append(names, f.Name)
	}
	return names
}

// Preview calls row for up to limit live rows of main, latest writes first. The
// batch is valid only during the call.
func (t *Table) Preview(ctx context.Context, limit int, row func(batch arrow.RecordBatch, row int)) error {
	open := func(ctx context.Context) (iceio.IO, error) { return t.catalog.Files(ctx), nil }
	scan := table.New(table.Identifier{t.name.Namespace, t.name.Table}, t.metadata, "", open, nil).Scan()
	tasks, err := scan.PlanFiles(ctx)
	if err != nil {
		return fmt.Errorf("read lake table %s: %w", t.name, err)
	}
	// iceberg-go holds all of a scan's deletes in memory. The newest files have
	// the fewest, so they are read first, one at a time.
	slices.SortStableFunc(tasks, func(a, b table.FileScanTask) int {
		return cmp.Compare(orZero(b.DataSequenceNumber), orZero(a.DataSequenceNumber))
	})
	for i := 0; i < len(tasks) && limit > 0; i++ {
		_, batches, err := scan.ReadTasks(ctx, tasks[i:i+1])
		if err != nil {
			return fmt.Errorf("read lake table %s: %w", t.name, err)
		}
		for batch, err := range batches {
			if err != nil {
				return fmt.Errorf("read lake table %s: %w", t.name, err)
			}
			for r := 0; r < int(batch.NumRows()) && limit > 0; r, limit = r+1, limit-1 {
				row(batch, r)
			}
			batch.Release()
			if limit == 0 {
				break
			}
		}
	}
	return nil
}
