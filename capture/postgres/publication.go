package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"lakefeed/capture"
)

// ownComment marks a publication that lakefeed created, and so may shrink.
const ownComment = "Created by lakefeed, which keeps its list of tables."

// publication is a row of pg_publication, with its tables.
type publication struct {
	AllOperations bool
	ViaRoot       bool
	Generated     bool // it publishes generated columns
	Owned         bool // the role may alter it
	Ours          bool
	members       []member
}

// member is a row of pg_publication_tables.
type member struct {
	Schema, Table string
	Columns       []string // nil before version 15
	Filtered      bool
}

func (p *publication) member(name capture.Name) *member {
	if p != nil {
		for i, m := range p.members {
			if m.Schema == name.Schema && m.Table == name.Table {
				return &p.members[i]
			}
		}
	}
	return nil
}

// publication returns nil if there is none.
func (s *source) publication(ctx context.Context) (*publication, error) {
	found, err := collect[publication](ctx, s.pool, `
		SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
		       coalesce(to_jsonb(p)->>'pubgencols' <> 'n', false), pg_has_role(pubowner, 'USAGE'),
		       coalesce(obj_description(oid, 'pg_publication') = $2, false)
		FROM pg_publication p WHERE pubname = $1`, s.name, ownComment)
	if err == nil && len(found) > 0 {
		details := `attnames::text[], rowfilter IS NOT NULL`
		if s.version < 150000 {
			details = `NULL::text[], false`
		}
		found[0].members, err = collect[member](ctx, s.pool,
			`SELECT schemaname, tablename, `+details+` FROM pg_publication_tables WHERE pubname = $1`, s.name)
	}
	if err != nil {
		return nil, fmt.Errorf("read publication %s: %w", s.name, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return &found[0], nil
}

// tableList says ONLY, because a table that inherits is a table of its own, and
// might have no replica identity.
func tableList(names []capture.Name) string {
	list := make([]string, len(names))
	for i, name := range names {
		list[i] = "ONLY " + quoteName(name)
	}
	return strings.Join(list, ", ")
}

func (s *source) createPublication(names []capture.Name) string {
	tables := ""
	if len(names) > 0 {
		tables = " FOR TABLE " + tableList(names)
	}
	return "CREATE PUBLICATION " + quote(s.name) + tables + " WITH (publish_via_partition_root = true)"
}

func (s *source) alterPublication(verb string, names ...capture.Name) string {
	return "ALTER PUBLICATION " + quote(s.name) + " " + verb + " TABLE " + tableList(names)
}

// Prepare makes the publication before the slot: the server cannot decode a
// change that is older than the publication.
func (s *source) Prepare(ctx context.Context, names []capture.Name) error {
	existing, err := s.publication(ctx)
	if err != nil {
		return err
	}
	if statements := s.publish(existing, names); len(statements) > 0 {
		err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, strings.Join(statements, "; "))
			return err
		})
		if err != nil {
			return fmt.Errorf("set up publication %s: %w", s.name, err)
		}
		s.log.Info("set up the publication", "publication", s.name, "tables", len(names))
	}
	created, err := s.ensureSlot(ctx)
	if err == nil && existing == nil && !created {
		err = s.Settle(ctx)
	}
	return err
}

// publish returns the statements that make the publication carry the tables.
func (s *source) publish(p *publication, names []capture.Name) []string {
	if p == nil {
		return []string{s.createPublication(names), "COMMENT ON PUBLICATION " + quote(s.name) + " IS '" + ownComment + "'"}
	}
	var statements []string
	missing := slices.DeleteFunc(slices.Clone(names), func(n capture.Name) bool { return p.member(n) != nil })
	if len(missing) > 0 {
		statements = append(statements, s.alterPublication("ADD", missing...))
	}
	// A table that stayed behind would refuse updates once it lost its key.
	for _, m := range p.members {
		if name := (capture.Name{Schema: m.Schema, Table: m.Table}); p.Ours && p.Owned && !slices.Contains(names, name) {
			statements = append(statements, s.alterPublication("DROP", name))
		}
	}
	return statements
}
