package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"lakefeed/buffer"
	"lakefeed/capture"
)

// definition is capture.Table's Definition, as JSON. It is a stored format.
type definition struct {
	OID         uint32   `json:"oid"`
	Partitioned bool     `json:"partitioned,omitempty"`
	Columns     []column `json:"columns"`
	// Generated columns are not in the log, so they are in no lake table.
	Generated  []string `json:"generated,omitempty"`
	Constraint uint32   `json:"constraint,omitempty"`
	Deferrable bool     `json:"deferrable,omitempty"`
	Membership string   `json:"membership"`
	Files      []file   `json:"files"`
	Facts      []string `json:"facts,omitempty"`
}

type column struct {
	Number   int16  `json:"number"`
	Name     string `json:"name"`
	Type     uint32 `json:"type"`
	Modifier int32  `json:"modifier"`
	Version  string `json:"version"`
	Key      bool   `json:"key,omitempty"`
	codec
}

// file is where a table or a leaf partition keeps its rows.
type file struct {
	OID  uint32 `json:"oid"`
	Node uint32 `json:"node"`
	Born bool   `json:"born,omitempty"`
}

func parseDefinition(text string) (*definition, error) {
	d := new(definition)
	if err := json.Unmarshal([]byte(text), d); err != nil {
		return nil, fmt.Errorf("read a table's stored definition: %w", err)
	}
	return d, nil
}

func (s *source) Describe(ctx context.Context, names []capture.Name) ([]*capture.Table, error) {
	relations, types, err := s.relations(ctx, names)
	if err != nil {
		return nil, err
	}
	tables := make([]*capture.Table, len(relations))
	for i, r := range relations {
		d := define(r, types)
		text, err := json.Marshal(d)
		if err != nil {
			return nil, err
		}
		tables[i] = &capture.Table{Name: r.name(), Schema: d.schema(), Definition: string(text)}
		for _, h := range r.heaps {
			tables[i].Rows += h.Rows
		}
	}
	return tables, nil
}

func define(r *relation, types typeCatalog) *definition {
	d := &definition{OID: r.OID, Partitioned: r.Partitioned, Membership: r.Membership}
	key := r.key()
	if key != nil {
		d.Constraint, d.Deferrable = key.Constraint, key.Deferrable
	}
	facts := map[string]bool{}
	for _, a := range r.attributes {
		if a.Generated {
			d.Generated = append(d.Generated, a.Name)
			continue
		}
		c := column{Number: a.Number, Name: a.Name, Type: a.Type, Modifier: a.Modifier, Version: a.Version,
			Key: key != nil && slices.Contains(key.Columns, a.Name), codec: types.codec(a.Type, a.Modifier, a.Dimensions)}
		if c.Key && c.Form == formInt {
			c.Form = formLong // readers miss equality deletes once a key has been widened
		}
		d.Columns = append(d.Columns, c)
		types.addFacts(facts, a.Type)
	}
	d.Facts = slices.Sorted(maps.Keys(facts))
	for _, h := range r.heaps {
		d.Files = append(d.Files, file{OID: h.OID, Node: h.File, Born: h.Born})
	}
	return d
}

func (d *definition) schema() *buffer.Schema {
	s := &buffer.Schema{DeferredKey: d.Deferrable}
	for i, c := range d.Columns {
		s.Columns = append(s.Columns, buffer.Column{Name: c.Name, Type: c.lakeType()})
		if c.Key {
			s.Key = append(s.Key, i)
		}
	}
	return s
}

func (d *definition) file(oid uint32) (file, bool) {
	i, ok := slices.BinarySearchFunc(d.Files, oid, func(f file, oid uint32) int { return int(int64(f.OID) - int64(oid)) })
	if !ok {
		return file{}, false
	}
	return d.Files[i], true
}
