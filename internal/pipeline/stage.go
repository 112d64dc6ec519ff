package pipeline

import (
	"context"
	"slices"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

// stage writes a part's files, which the table's next commit makes visible.
func (c *committer) stage(ctx context.Context, p part, open *transaction) error {
	m := p.mirror
	if m.Changelog {
		return c.stageChangelog(ctx, p, open)
	}
	for _, s := range p.segments {
		if s.record != nil {
			if err := c.stageRows(ctx, m, s); err != nil {
				return err
			}
		}
		if s.to == nil {
			continue
		}
		shape, origins, err := s.evolve(m.shape)
		if err == nil {
			err = c.evolve(m, shape, origins)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// evolve returns the lake table's shape after the segment, and its origins.
func (s segment) evolve(shape *rules.Shape) (*rules.Shape, []int, error) {
	next, origins, err := shape.Evolve(s.shard, s.to, s.origins)
	if err != nil {
		return nil, nil, &capture.StaleError{Table: s.to.Name, Reason: err.Error()}
	}
	return next, origins, nil
}

func (c *committer) evolve(m *mirror, to *rules.Shape, origins []int) error {
	if reshapes(m.shape.Schema, to.Schema, origins) {
		if m.repartitions(to.Schema, origins) {
			return m.reload("a column that it is partitioned by was changed")
		}
		m.lake.Evolve(to.Schema, origins)
		c.Log.Info("following a change of columns in place", "table", m.Name.String())
	}
	m.shape, m.noted, m.exact = to, true, m.exact && to.Inexact() == ""
	return nil
}

// repartitions reports whether a change of columns touches a partitioning.
func (m *mirror) repartitions(to *buffer.Schema, origins []int) bool {
	for was, column := range m.shape.Schema.Columns {
		is := slices.Index(origins, was)
		inUse := slices.ContainsFunc(m.PartitionBy(), func(f lake.PartitionField) bool { return f.Column == column.Name })
		if m.lake.WasPartitionedBy(was) && (is < 0 || to.Columns[is].Type != column.Type || inUse && to.Columns[is].Name != column.Name) {
			return true
		}
	}
	return false
}

func (c *committer) stageRows(ctx context.Context, m *mirror, s segment) error {
	shard, memory := m.shape.Shards[s.shard], c.Config.Memory.Writer(parallelTables)
	rows, err := shard.Apply(s.record)
	if err != nil {
		return err
	}
	reduced := buffer.Reduce(rows.Record, !m.complete())
	if reduced.Truncated {
		if err := m.truncate(ctx, shard, memory); err != nil {
			return err
		}
	}
	c.countNulled(m, m.shape, nulledIn(rows.Record))
	if shard.Filtered() {
		reduced.Rows = slices.DeleteFunc(reduced.Rows, func(row int32) bool { return rows.Verdict(row) == rules.Fails })
		reduced.Gaps = slices.DeleteFunc(reduced.Gaps, func(gap buffer.Gap) bool { return rows.Verdict(gap.Row) == rules.Fails })
	}
	if len(reduced.Deletes)+len(reduced.Rows)+len(reduced.Gaps) == 0 {
		return nil
	}

	w := m.lake.Format().NewWriter(ctx, memory)
	defer w.Abort()
	if err := w.Delete(rows.Record, reduced.Deletes); err != nil {
		return err
	}
	f := filler{segment: s, mirror: m, from: shard, rows: rows, reduced: reduced, source: c.Source, writer: w, memory: memory / 4}
	if err := f.write(ctx); err != nil {
		return err
	}
	set, err := w.Close()
	m.staged = append(m.staged, set)
	return err
}

// truncate removes one shard's rows.
func (m *mirror) truncate(ctx context.Context, shard *rules.Shard, memory int) error {
	switch {
	case !m.Merged:
		if m.staged, m.truncated = nil, true; m.load != nil {
			m.load.truncate()
		}
		return nil
	case m.load != nil:
		return m.reload("one of its tables was truncated while it was being loaded")
	}
	set, err := m.lake.DeleteWhere(ctx, m.staged, m.shape.Schema.Index(rules.SourceColumn), shard.Table.Name.String(), memory)
	m.staged = append(m.staged, set)
	return err
}

func nulledIn(r *buffer.Record) []int64 {
	nulled := make([]int64, len(r.Schema().Columns))
	for i := range nulled {
		nulled[i] = r.Nulled(i)
	}
	return nulled
}

// countNulled takes, by column, the values that Iceberg could not hold.
func (c *committer) countNulled(m *mirror, shape *rules.Shape, counts []int64) {
	for i, n := range counts {
		column := shape.Schema.Columns[i].Name
		if m.nulled += n; n > 0 && !m.warned[column] {
			m.warned[column] = true
			c.Log.Warn("values that Iceberg cannot hold, such as zero or infinite dates, are stored as null", "table", m.Name.String(), "column", column)
		}
	}
}
