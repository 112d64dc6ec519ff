package pipeline

import (
	"context"
	"slices"

	"lakefeed/buffer"
	"lakefeed/lake"
)

// stage writes a part's files, which the table's next commit makes visible.
func (c *committer) stage(ctx context.Context, p part) error {
	m := p.mirror
	for _, s := range p.segments {
		if s.record != nil {
			if err := c.stageRows(ctx, m, s); err != nil {
				return err
			}
		}
		if s.to == nil {
			continue
		}
		if reshapes(m.table.Schema, s.to.Schema, s.origins) {
			if m.repartitions(s) {
				return &reloadError{Table: m.table.Name, Reason: "a column that it is partitioned by was changed"}
			}
			m.lake.Evolve(s.to.Schema, s.origins)
			c.Log.Info("following a change of columns in place", "table", m.name.String())
		}
		m.table, m.evolved, m.exact = s.to, true, m.exact && s.to.Inexact == ""
	}
	return nil
}

// repartitions reports whether a change of columns touches a partitioning.
func (m *mirror) repartitions(s segment) bool {
	for was, column := range m.table.Schema.Columns {
		is := slices.Index(s.origins, was)
		inUse := slices.ContainsFunc(m.partitionBy, func(f lake.PartitionField) bool { return f.Column == column.Name })
		if m.lake.WasPartitionedBy(was) && (is < 0 || s.to.Schema.Columns[is].Type != column.Type || inUse && s.to.Schema.Columns[is].Name != column.Name) {
			return true
		}
	}
	return false
}

func (c *committer) stageRows(ctx context.Context, m *mirror, s segment) error {
	reduced := buffer.Reduce(s.record, !m.complete())
	if reduced.Truncated {
		m.staged, m.truncated = nil, true
		if m.load != nil {
			m.load.truncate()
		}
	}
	nulled := make([]int64, len(m.table.Schema.Columns))
	for i := range nulled {
		nulled[i] = s.record.Nulled(i)
	}
	c.countNulled(m, nulled)
	if len(reduced.Deletes)+len(reduced.Rows)+len(reduced.Gaps) == 0 {
		return nil
	}

	memory := c.Config.Memory.Writer(parallelTables)
	w := m.lake.Format().NewWriter(ctx, memory)
	defer w.Abort()
	if err := w.Delete(s.record, reduced.Deletes); err != nil {
		return err
	}
	if err := w.Add(s.record, reduced.Rows); err != nil {
		return err
	}
	if len(reduced.Gaps) > 0 {
		f := filler{segment: s, mirror: m, reduced: reduced, source: c.Source, writer: w, memory: memory / 4}
		if err := f.fill(ctx); err != nil {
			return err
		}
	}
	set, err := w.Close()
	m.staged = append(m.staged, set)
	return err
}

// countNulled takes, by column, the values that Iceberg could not hold.
func (c *committer) countNulled(m *mirror, counts []int64) {
	for i, n := range counts {
		column := m.table.Schema.Columns[i].Name
		if m.nulled += n; n > 0 && !m.warned[column] {
			m.warned[column] = true
			c.Log.Warn("values that Iceberg cannot hold, such as zero or infinite dates, are stored as null", "table", m.name.String(), "column", column)
		}
	}
}
