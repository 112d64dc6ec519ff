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
func (s *source) publication(ctx context.Context, name string) (*publication, error) {
	found, err := collect[publication](ctx, s.pool, `
		SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
		       coalesce(to_jsonb(p)->>'pubgencols' <> 'n', false), pg_has_role(pubowner, 'USAGE'),
		       coalesce(obj_description(oid, 'pg_publication') = $2, false)
		FROM pg_publication p WHERE pubname = $1`, name, ownComment)
	if err == nil && len(found) > 0 {
		details := `attnames::text[], rowfilter IS NOT NULL`
		if s.version < 150000 {
			details = `NULL::text[], false`
		}
		found[0].members, err = collect[member](ctx, s.pool,
			`SELECT schemaname, tablename, `+details+` FROM pg_publication_tables WHERE pubname = $1`, name)
	}
	if err != nil {
		return nil, fmt.Errorf("read publication %s: %w", name, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return &found[0], nil
}

// insertsName is that of the publication for the tables whose updates cannot be
// logged, or "" if it would be too long. No pipeline's name has a hyphen.
func (s *source) insertsName() string {
	if name := s.name + "-inserts"; len(name) <= 63 {
		return name
	}
	return ""
}

// insertsPublication returns nil unless lakefeed made it. The server cannot
// decode a change that is older than a publication, so it is only ever made
// along with the first.
func (s *source) insertsPublication(ctx context.Context) (*publication, error) {
	p, err := s.publication(ctx, s.insertsName())
	if p == nil || !p.Ours || !p.Owned {
		return nil, err
	}
	return p, nil
}

// publicationNames returns the value of pgoutput's option.
func (s *source) publicationNames(ctx context.Context) (string, error) {
	inserts, err := s.insertsPublication(ctx)
	if inserts == nil {
		return quote(s.name), err
	}
	return quote(s.name) + "," + quote(s.insertsName()), nil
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
	return alterPublication(s.name, verb, names)
}

func alterPublication(publication, verb string, names []capture.Name) string {
	return "ALTER PUBLICATION " + quote(publication) + " " + verb + " TABLE " + tableList(names)
}

// Prepare makes the publication before the slot: the server cannot decode a
// change that is older than the publication.
func (s *source) Prepare(ctx context.Context, names []capture.Name) error {
	existing, err := s.publication(ctx, s.name)
	if err != nil {
		return err
	}
	statements, err := s.publish(ctx, existing, names)
	if err != nil {
		return err
	}
	if len(statements) > 0 {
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

// publish returns the statements that make the publications carry the tables.
func (s *source) publish(ctx context.Context, p *publication, names []capture.Name) (statements []string, err error) {
	inserts, err := s.insertsPublication(ctx)
	if err != nil {
		return nil, err
	}
	c, err := s.readCatalogs(ctx, names)
	if err != nil {
		return nil, err
	}
	var whole, onlyInserts []capture.Name
	for _, r := range c.relations {
		if r.onlyInserts() {
			onlyInserts = append(onlyInserts, r.name())
		} else {
			whole = append(whole, r.name())
		}
	}
	comment := func(name string) string { return "COMMENT ON PUBLICATION " + quote(name) + " IS '" + ownComment + "'" }
	if p != nil {
		statements = p.changes(s.name, whole)
	} else if statements = []string{s.createPublication(whole), comment(s.name)}; inserts == nil && s.insertsName() != "" {
		inserts = new(publication)
		statements = append(statements, "CREATE PUBLICATION "+quote(s.insertsName())+
			" WITH (publish = 'insert, truncate', publish_via_partition_root = true)", comment(s.insertsName()))
	}
	if inserts != nil {
		statements = append(statements, inserts.changes(s.insertsName(), onlyInserts)...)
	}
	return statements, nil
}

func (p *publication) changes(publication string, names []capture.Name) (statements []string) {
	missing := slices.DeleteFunc(slices.Clone(names), func(n capture.Name) bool { return p.member(n) != nil })
	if len(missing) > 0 {
		statements = append(statements, alterPublication(publication, "ADD", missing))
	}
	// A table that stayed behind would refuse updates once it lost its key.
	for _, m := range p.members {
		if name := (capture.Name{Schema: m.Schema, Table: m.Table}); p.Ours && p.Owned && !slices.Contains(names, name) {
			statements = append(statements, alterPublication(publication, "DROP", []capture.Name{name}))
		}
	}
	return statements
}
