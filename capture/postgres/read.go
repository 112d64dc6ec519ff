package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"lakefeed/buffer"
	"lakefeed/capture"
)

const (
	// samplePages are counted to size a chunk.
	samplePages = 8
	// leastRowsPerPage keeps a sample of empty pages from making a huge chunk.
	leastRowsPerPage = 4
	keysPerQuery     = 200
)

// pages is a chunk or a cursor: a range of pages, in every partition at once.
//
// A row that does not change stays on its page, so ranges need no index and do
// not depend on the key. Only a rewrite moves rows, and that changes node.
type pages struct{ node, from, to uint32 }

const pagesFormat = "node %d pages %d-%d"

func (p pages) String() string { return fmt.Sprintf(pagesFormat, p.node, p.from, p.to) }

func parsePages(text string) (p pages, err error) {
	if _, err := fmt.Sscanf(text, pagesFormat, &p.node, &p.from, &p.to); err != nil {
		return p, fmt.Errorf("the stored chunk %q is damaged: %w", text, err)
	}
	return p, nil
}

func (p pages) where() string {
	return fmt.Sprintf("ctid >= '(%d,0)' AND ctid < '(%d,0)'", p.from, p.to)
}

// from reads partitions through their root, which needs no right on each.
func from(t *capture.Table, d *definition) string {
	if d.Partitioned {
		return " FROM " + quoteName(t.Name)
	}
	return " FROM ONLY " + quoteName(t.Name)
}

func (s *source) NextChunk(ctx context.Context, t *capture.Table, cursor string, rows int64) (chunk, next string, err error) {
	err = s.reading(ctx, t, func(tx pgx.Tx, d *definition) error {
		var left pages
		var err error
		if cursor == "" {
			left, err = extent(ctx, tx, d)
		} else {
			left, err = parsePages(cursor)
		}
		if err != nil || left.from >= left.to {
			return err
		}
		sample := pages{from: left.from, to: left.from + min(samplePages, left.to-left.from)}
		var found int64
		if err := tx.QueryRow(ctx, "SELECT count(*)"+from(t, d)+" WHERE "+sample.where(), pgx.QueryExecModeExec).Scan(&found); err != nil {
			return err
		}
		perPage := max(found/int64(sample.to-sample.from), leastRowsPerPage)
		split := left.from + uint32(min(max(rows/perPage, 1), int64(left.to-left.from)))
		chunk, next = pages{left.node, left.from, split}.String(), pages{left.node, split, left.to}.String()
		return nil
	})
	return chunk, next, err
}

// extent returns the pages that exist. Later ones hold only rows that the
// stream delivers. A rewritten partition is left for drift to notice.
func extent(ctx context.Context, tx pgx.Tx, d *definition) (p pages, err error) {
	err = tx.QueryRow(ctx, `
		SELECT relfilenode, greatest(pg_relation_size(oid), (SELECT max(pg_relation_size(relid)) FROM pg_partition_tree(oid)))
		                    / current_setting('block_size')::int
		FROM pg_class WHERE oid = $1`, d.OID).Scan(&p.node, &p.to)
	return p, err
}

func (s *source) ReadChunk(ctx context.Context, t *capture.Table, chunk string, out capture.Rows) error {
	p, err := parsePages(chunk)
	if err != nil {
		return err
	}
	return s.reading(ctx, t, func(tx pgx.Tx, d *definition) error {
		if err := selectRows(ctx, tx, t, d, p.where(), nil, out); err != nil {
			return err
		}
		// The query's lock is still held, so this is the file that it read.
		var node uint32
		if err := tx.QueryRow(ctx, `SELECT coalesce(pg_relation_filenode($1::text::regclass), 0)`, quoteName(t.Name)).Scan(&node); err != nil {
			return err
		}
		if node != p.node {
			return &capture.StaleError{Table: t.Name, Reason: "it was rewritten or truncated while it was being loaded"}
		}
		return nil
	})
}

func (s *source) ReadKeys(ctx context.Context, t *capture.Table, keys *buffer.Record, rows []int32, out capture.Rows) error {
	var names []string
	for _, c := range t.Schema.Key {
		names = append(names, quote(t.Schema.Columns[c].Name))
	}
	for ; len(rows) > 0; rows = rows[min(len(rows), keysPerQuery):] {
		var tuples []string
		var values [][]byte
		for _, row := range rows[:min(len(rows), keysPerQuery)] {
			var places []string
			for _, c := range t.Schema.Key {
				values = append(values, formatKey(t.Schema.Columns[c].Type, keys.Column(c), int(row)))
				places = append(places, "$"+strconv.Itoa(len(values)))
			}
			tuples = append(tuples, "("+strings.Join(places, ", ")+")")
		}
		where := "(" + strings.Join(names, ", ") + ") IN (" + strings.Join(tuples, ", ") + ")"
		err := s.reading(ctx, t, func(tx pgx.Tx, d *definition) error { return selectRows(ctx, tx, t, d, where, values, out) })
		if err != nil {
			return err
		}
	}
	return nil
}

// formatKey is the inverse of the decoders, for the types that a key can have.
func formatKey(t buffer.Type, column arrow.Array, row int) []byte {
	switch a := column.(type) {
	case *array.Boolean:
		if a.Value(row) {
			return []byte("1")
		}
		return []byte("0")
	case *array.Decimal128:
		return fmt.Appendf(nil, "%se-%d", a.Value(row).BigInt(), t.Scale)
	case *array.Int32:
		return formatTime(time.Unix(int64(a.Value(row))*86400, 0), "-01-02")
	case *array.Int64:
		if t.Kind == buffer.Long {
			return strconv.AppendInt(nil, a.Value(row), 10)
		}
		return formatTime(time.UnixMicro(a.Value(row)), "-01-02 15:04:05.000000")
	}
	return append([]byte{}, column.(*array.LargeBinary).Value(row)...)
}

func formatTime(t time.Time, afterYear string) []byte {
	t = t.UTC()
	if t.Year() < 1 {
		return fmt.Appendf(nil, "%04d%s BC", 1-t.Year(), t.Format(afterYear))
	}
	return fmt.Appendf(nil, "%04d%s", t.Year(), t.Format(afterYear))
}

// reading runs read in a short transaction. If it fails because the table has
// changed, the error says so.
func (s *source) reading(ctx context.Context, t *capture.Table, read func(pgx.Tx, *definition) error) error {
	d, err := parseDefinition(t.Definition)
	if err != nil {
		return err
	}
	options := pgx.TxOptions{BeginQuery: "BEGIN READ ONLY; SET LOCAL enable_seqscan = off"}
	err = pgx.BeginTxFunc(ctx, s.pool, options, func(tx pgx.Tx) error { return read(tx, d) })
	if err == nil {
		return nil
	}
	var stale *capture.StaleError
	if _, changed := s.refresh(ctx, []*capture.Table{t}); errors.As(changed, &stale) {
		return stale
	}
	return fmt.Errorf("read %s: %w", t.Name, err)
}

// refresh describes tables again, and returns a *StaleError if one has drifted.
func (s *source) refresh(ctx context.Context, tables []*capture.Table) ([]*capture.Table, error) {
	names := make([]capture.Name, len(tables))
	for i, t := range tables {
		names[i] = t.Name
	}
	now, err := s.Describe(ctx, names)
	if err != nil {
		return nil, err
	}
	for i, t := range tables {
		if i >= len(now) || now[i].Name != t.Name {
			return nil, &capture.StaleError{Table: t.Name, Reason: "it was dropped or renamed"}
		}
		if reason := s.Drift(t.Definition, now[i].Definition); reason != "" {
			return nil, &capture.StaleError{Table: t.Name, Reason: reason}
		}
	}
	return now, nil
}

func selectRows(ctx context.Context, tx pgx.Tx, t *capture.Table, d *definition, where string, values [][]byte, out capture.Rows) error {
	names := make([]string, len(d.Columns))
	for i, c := range d.Columns {
		names[i] = quote(c.Name)
	}
	// Cancelling makes Close give up the connection, not read the rest.
	ctx, cancel := context.WithCancel(ctx)
	result := tx.Conn().PgConn().ExecParams(ctx, "SELECT "+strings.Join(names, ", ")+from(t, d)+" WHERE "+where, values, nil, nil, nil)
	defer func() {
		cancel()
		_, _ = result.Close()
	}()
	decoders := newDecoders(d)
	for result.NextRow() {
		for i, text := range result.Values() {
			if err := decoders[i].decode(out.Batch.Column(i), text); err != nil {
				return err
			}
		}
		out.Batch.End(buffer.Insert)
		if err := out.Added(); err != nil {
			return err
		}
	}
	_, err := result.Close()
	return err
}
