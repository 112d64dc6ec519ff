package oracle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lakefeed/capture"
)

// span is a chunk or a cursor: the keys above After, up to and including Last.
// Each has one text of keyText for each key column, or none for no bound.
type span struct {
	Format int      `json:"format"`
	After  []string `json:"after,omitempty"`
	Last   []string `json:"last,omitempty"`
}

const (
	spanFormat = 1
	// lastCursor follows the chunk that has no upper bound.
	lastCursor = "end"
)

func (s span) String() string {
	s.Format = spanFormat
	text, _ := json.Marshal(s) // it has nothing that can fail
	return string(text)
}

func parseSpan(text string, c *codec) (s span, err error) {
	if text == "" {
		return s, nil
	}
	fits := func(bound []string) bool { return bound == nil || len(bound) == len(c.Key) }
	if json.Unmarshal([]byte(text), &s) != nil || s.Format != spanFormat || !fits(s.After) || !fits(s.Last) {
		return s, errors.New("a stored chunk is damaged, or of a newer lakefeed")
	}
	return s, nil
}

func (s span) where(c *codec, b *binder) string {
	conditions := []string{"1 = 1"}
	if s.After != nil {
		conditions = append(conditions, b.beyond(c, s.After, ">", ">"))
	}
	if s.Last != nil {
		conditions = append(conditions, b.beyond(c, s.Last, "<", "<="))
	}
	return strings.Join(conditions, " AND ")
}

// NextChunk walks the key's index. A table with no key is one chunk: a ROWID
// has no index to walk, and its extents are only for an administrator to see.
func (r reader) NextChunk(ctx context.Context, t *capture.Table, cursor string, rows int64) (chunk, next string, err error) {
	if cursor == lastCursor {
		return "", "", nil
	}
	c, err := newCodec(t)
	if err != nil {
		return "", "", err
	}
	s, err := parseSpan(cursor, c)
	if err == nil && len(c.Key) > 0 {
		s.Last, err = r.boundary(ctx, c, s, rows)
	}
	if err != nil {
		return "", "", r.reading(ctx, t, func(*codec) error { return err })
	}
	// A text that does not survive the way to the server and back must not hold the load up.
	if s.Last == nil || slices.Equal(s.Last, s.After) {
		return span{After: s.After}.String(), lastCursor, nil
	}
	return s.String(), span{After: s.Last}.String(), nil
}

// boundary returns the key that lies a number of rows into a span, or nil.
func (r reader) boundary(ctx context.Context, c *codec, s span, rows int64) (key []string, err error) {
	var names, expressions []string
	var b binder
	values, targets := make([]value, len(c.Key)), make([]any, len(c.Key))
	for k, i := range c.Key {
		names, expressions = append(names, quote(c.Columns[i].Name)), append(expressions, c.Columns[i].expression())
		targets[k] = cell{c, i, &values[k]}
	}
	query := fmt.Sprintf("SELECT %s%s WHERE %s ORDER BY %s OFFSET %d ROWS FETCH NEXT 1 ROWS ONLY",
		strings.Join(expressions, ", "), r.from(c.name), s.where(c, &b), strings.Join(names, ", "), max(rows-1, 0))
	result, err := r.source.tables.QueryContext(ctx, query, b.args...)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	if !result.Next() {
		return nil, result.Err()
	}
	if err := result.Scan(targets...); err != nil {
		return nil, err
	}
	for k, i := range c.Key {
		key = append(key, c.keyText(i, values[k]))
	}
	return key, nil
}

func (r reader) ReadChunk(ctx context.Context, t *capture.Table, chunk string, out capture.Rows) error {
	return r.reading(ctx, t, func(c *codec) error {
		s, err := parseSpan(chunk, c)
		if err != nil {
			return err
		}
		var b binder
		where := s.where(c, &b)
		return r.deliver(ctx, c, where, b.args, out)
	})
}
