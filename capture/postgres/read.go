package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"lakefeed/buffer"
	"lakefeed/capture"
)

const (
	// samplePages are counted to size a chunk.
	samplePages = 8
	// leastRowsPerPage keeps a sample of empty pages from making a huge chunk.
	leastRowsPerPage = 4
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

// reader reads rows as they are now, or as an exported snapshot shows them.
type reader struct {
	source   *source
	snapshot string
}

func (s reader) NextChunk(ctx context.Context, t *capture.Table, cursor string, rows int64) (chunk, next string, err error) {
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

func (s reader) ReadChunk(ctx context.Context, t *capture.Table, chunk string, out capture.Rows) error {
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
			return errRewritten(t)
		}
		return nil
	})
}

// reading runs read in a short transaction. If it fails because the table has
// changed, the error says so.
func (s reader) reading(ctx context.Context, t *capture.Table, read func(pgx.Tx, *definition) error) error {
	d, err := parseDefinition(t.Definition)
	if err != nil {
		return err
	}
	options := pgx.TxOptions{BeginQuery: "BEGIN READ ONLY"}
	if s.snapshot != "" {
		options = beginIn(s.snapshot)
	}
	options.BeginQuery += "; SET LOCAL enable_seqscan = off"
	err = pgx.BeginTxFunc(ctx, s.source.pool, options, func(tx pgx.Tx) error {
		if err := read(tx, d); err != nil || s.snapshot == "" {
			return err
		}
		return checkFiles(ctx, tx, t, d)
	})
	if err == nil {
		return nil
	}
	now, changed := s.source.refresh(ctx, []*capture.Table{t})
	if stale, ok := errors.AsType[*capture.StaleError](changed); ok {
		return stale
	}
	if changed == nil && !now.tables[0].Schema.Equal(t.Schema) {
		return errReshaped(t)
	}
	return fmt.Errorf("read %s: %w", t.Name, err)
}

func errReshaped(t *capture.Table) error {
	return &capture.StaleError{Table: t.Name, Reason: "its columns changed while it was being read"}
}

func selectRows(ctx context.Context, tx pgx.Tx, t *capture.Table, d *definition, where string, values [][]byte, out capture.Rows) error {
	names, decoders, formats := make([]string, len(d.Columns)), newDecoders(d), make([]int16, len(d.Columns))
	for i, c := range d.Columns {
		names[i], formats[i] = quote(c.Name), decoders[i].readBinary()
	}
	// Cancelling makes Close give up the connection, not read the rest.
	ctx, cancel := context.WithCancel(ctx)
	result := tx.Conn().PgConn().ExecParams(ctx, "SELECT "+strings.Join(names, ", ")+from(t, d)+" WHERE "+where, values, nil, nil, formats)
	defer func() {
		cancel()
		_, _ = result.Close()
	}()
	for i, field := range result.FieldDescriptions() {
		if field.TableOID != d.OID || int16(field.TableAttributeNumber) != d.Columns[i].Number {
			return errReshaped(t) // the name has passed to another column or table
		}
		if formats[i] == pgx.BinaryFormatCode && field.DataTypeOID != d.Columns[i].Type {
			return errReshaped(t)
		}
	}
	for result.NextRow() {
		for i, text := range result.Values() {
			if err := decoders[i].decode(out.Batch.Column(i), text); err != nil {
				return cmp.Or(decoders[i].park(t.Name, err), errors.New(decoders[i].describe(err)))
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
