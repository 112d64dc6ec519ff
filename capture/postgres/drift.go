package postgres

import (
	"fmt"
	"slices"
)

func (*source) Drift(before, now string) string {
	if before == now {
		return ""
	}
	was, err := parseDefinition(before)
	if err != nil {
		return "its stored definition is missing or damaged"
	}
	is, err := parseDefinition(now)
	if err != nil {
		return err.Error()
	}
	return drift(was, is)
}

// drift finds the changes that pgoutput does not report. In doubt it reports
// one: a needless reload is better than a wrong table.
func drift(was, is *definition) string {
	switch {
	case was.OID != is.OID:
		return "it was replaced by another table of the same name"
	case was.Membership != is.Membership:
		return "the publication changed, and may have missed some of its rows"
	case was.Constraint != is.Constraint || was.Deferrable != is.Deferrable:
		return "its key was replaced"
	case len(was.Columns) != len(is.Columns):
		return "a column was added or dropped"
	}
	altered := false
	for i, c := range is.Columns {
		old := was.Columns[i]
		altered = altered || old.Version != c.Version
		if old.Version = c.Version; old != c {
			return fmt.Sprintf("column %q was changed", old.Name)
		}
	}
	for _, fact := range was.Facts {
		if _, ok := slices.BinarySearch(is.Facts, fact); !ok {
			return "an enum label or a composite type that it uses was changed"
		}
	}
	if is.Partitioned {
		return partitionDrift(was, is)
	}
	// TRUNCATE is logged and VACUUM FULL changes no row. Neither alters a column,
	// as ALTER TYPE ... USING does, even to the same type.
	if altered && !slices.Equal(was.Files, is.Files) {
		return "it was rewritten and a column was altered"
	}
	return ""
}

func partitionDrift(was, is *definition) string {
	for _, f := range was.Files {
		if _, ok := is.file(f.OID); !ok {
			return "a partition was dropped or detached"
		}
	}
	for _, f := range is.Files {
		old, known := was.file(f.OID)
		if !known {
			old = file{OID: f.OID, Node: f.OID, Born: true} // as a new partition is created
		}
		switch {
		case old.Born && !f.Born:
			return "a partition was attached"
		case old.Node != f.Node:
			return "a partition was truncated or rewritten"
		}
	}
	return ""
}
