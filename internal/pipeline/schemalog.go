package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lakefeed/buffer"
	"lakefeed/catalog"
	"lakefeed/checkpoint"
	"lakefeed/internal/rules"
	"lakefeed/lake"
)

var schemaLog = &buffer.Schema{Key: []int{0, 1}, Columns: []buffer.Column{
	{Name: "table_name", Type: buffer.Type{Kind: buffer.String}},
	{Name: "change_number", Type: buffer.Type{Kind: buffer.Long}},
	{Name: "first_seq", Type: buffer.Type{Kind: buffer.Long}},
	{Name: "source_table", Type: buffer.Type{Kind: buffer.String}},
	{Name: "kind", Type: buffer.Type{Kind: buffer.String}},
	{Name: "columns", Type: buffer.Type{Kind: buffer.String}},
	{Name: "source_offset", Type: buffer.Type{Kind: buffer.String}},
	{Name: "source_time", Type: buffer.Type{Kind: buffer.TimestampTZ}},
}}

func schemaLogName(pipeline string) catalog.Name {
	return lake.LedgerName(pipeline + "_schema_changes")
}

// schemaChange says which columns a source table has from a changelog's row on.
type schemaChange struct {
	number, firstSeq     int64
	source, kind, fields string
}

func (m *mirror) noteShape(shard *rules.Shard, kind string, firstSeq int64) {
	m.counts.Shapes++
	m.shapes = append(m.shapes, schemaChange{m.counts.Shapes, firstSeq, shard.Table.Name.String(), kind, shard.Describe()})
}

// recordShapes must precede the commits of the changelogs, whose checkpoints
// count these rows. After a crash between the two, the rows replace themselves.
func (c *committer) recordShapes(ctx context.Context) error {
	b := buffer.NewBatch(schemaLog)
	var rows []int32
	for _, m := range c.mirrors {
		for _, s := range m.shapes {
			b.Column(0).Bytes([]byte(m.Name.String()))
			b.Column(1).Int64(s.number)
			b.Column(2).Int64(s.firstSeq)
			for i, text := range []string{s.source, s.kind, s.fields, m.position.String()} {
				b.Column(3 + i).Bytes([]byte(text))
			}
			b.Column(7).Int64(m.time.UnixMicro())
			rows = append(rows, int32(b.Len()))
			b.End(buffer.Update)
		}
		m.shapes = nil
	}
	if len(rows) == 0 {
		return nil
	}
	name := schemaLogName(c.Config.Name)
	if err := c.upsertShapes(ctx, name, b.Seal(), rows); err != nil {
		return during(ctx, "recording schema changes", fmt.Errorf("lake table %s: %w", name, err))
	}
	return nil
}

func (c *committer) upsertShapes(ctx context.Context, name catalog.Name, record *buffer.Record, rows []int32) error {
	t, err := lake.Open(ctx, c.catalog, name)
	if errors.Is(err, catalog.ErrNotFound) {
		t, err = lake.Create(ctx, c.catalog, name, schemaLog)
	}
	if err == nil {
		err = t.Bind(schemaLog)
	}
	if err != nil {
		return err
	}
	memory := c.Config.Memory.Writer(1)
	w := t.Format().NewWriter(ctx, memory)
	defer w.Abort()
	if err := errors.Join(w.Delete(record, rows), w.Add(record, rows)); err != nil {
		return err
	}
	set, err := w.Close()
	if err != nil {
		return err
	}
	err = t.Commit(ctx, lake.Commit{Sets: []lake.FileSet{set}, ResolveDeletes: true, Memory: memory,
		Checkpoint: checkpoint.Checkpoint{Pipeline: c.Config.Name, Source: c.identity, Offset: c.position.String(), SourceTime: time.Now()}})
	if err != nil || !c.Config.Maintenance.Enabled {
		return err
	}
	upkeep := t.Upkeep(memory, c.Config.Maintenance.Keep)
	if _, err = upkeep.Rewrite(ctx); err == nil {
		_, err = upkeep.Tidy(ctx, false)
	}
	return err
}
