package rules

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"lakefeed/buffer"
	"lakefeed/capture"
	"lakefeed/catalog"
	"lakefeed/internal/config"
)

// table takes columns as "name type", of which the first is the key.
func table(name string, columns ...string) *capture.Table {
	t := &capture.Table{Name: capture.Name{Schema: "s", Table: name}, Schema: &buffer.Schema{Key: []int{0}}}
	for _, c := range columns {
		t.Schema.Columns = append(t.Schema.Columns, typed(c))
	}
	return t
}

func typed(column string) buffer.Column {
	name, kind, _ := strings.Cut(column, " ")
	as, _ := buffer.ParseType(kind)
	return buffer.Column{Name: name, Type: as}
}

func shapeOf(t *testing.T, rule config.Rule, tables ...*capture.Table) *Shape {
	t.Helper()
	shape, err := Targets(config.Rules{rule}, tables)[0].Shape()
	if err != nil {
		t.Fatal(err)
	}
	return shape
}

// applied takes one row of strings, where "null" and "omitted" mean just that.
func applied(shard *Shard, row ...string) (Rows, error) {
	b := buffer.NewBatch(shard.Input)
	for i, value := range row {
		switch value {
		case "null":
			b.Column(i).Null()
		case "omitted":
			b.Column(i).Omit()
		default:
			b.Column(i).Bytes([]byte(value))
		}
	}
	b.End(buffer.Update)
	return shard.Apply(b.Seal())
}

func TestTypes(t *testing.T) {
	const unfit = "does not fit"
	for _, c := range []struct{ as, value, want, inKey string }{
		{"decimal(5,2)", "1.005", "1.01", unfit}, {"decimal(5,2)", "-1.005", "-1.01", unfit}, {"decimal(5,2)", "999.995", unfit, unfit},
		{"decimal(5,2)", "1.5e2", "150.00", "150.00"}, {"decimal(5,2)", "NaN", "NULL", unfit}, {"decimal(5,2)", "1/2", unfit, unfit},
		{"decimal(38,0)", strings.Repeat("9", 38), strings.Repeat("9", 38), strings.Repeat("9", 38)}, {"decimal(5,2)", "1e999999999", unfit, unfit},
		{"long", "-9223372036854775808", "-9223372036854775808", "-9223372036854775808"}, {"long", "9223372036854775808", unfit, unfit},
		{"long", "7.00", "7", "7"}, {"long", "7.5", unfit, unfit}, {"int", "2147483648", unfit, unfit}, {"long", "", unfit, unfit},
		{"boolean", "1", "true", "true"}, {"boolean", "False", "false", "false"}, {"boolean", "2", unfit, unfit},
		{"date", "1969-12-31 23:00:00", "1969-12-31", unfit}, {"date", "2024-02-30", unfit, unfit},
		{"timestamptz", "2024-02-29 12:00:00.5+02", "2024-02-29 10:00:00.5 UTC", "2024-02-29 10:00:00.5 UTC"},
	} {
		for column, want := range []string{c.inKey, c.want} {
			rule := config.Rule{Types: []buffer.Column{typed([]string{"k ", "v "}[column] + c.as)}}
			rows, err := applied(shapeOf(t, rule, table("t", "k string", "v string")).Shards[0], c.value, c.value)
			got := unfit
			if _, parked := errors.AsType[*capture.ParkError](err); !parked {
				got = rows.Text(column, 0)
			}
			if got != want {
				t.Errorf("%q as %s in column %d: got %s, want %s", c.value, c.as, column, got, want)
			}
		}
	}
}

func TestWhere(t *testing.T) {
	types := []buffer.Column{typed("n decimal(20,0)"), typed("ok boolean"), typed("at timestamp")}
	for _, c := range []struct {
		where, row string
		want       Verdict
	}{
		{"n < 5", "4 a 1 null", Matches}, {"n < 5", "5 a 1 null", Fails}, {"n < 5", "null a 1 null", Fails}, {"n < 5", "omitted a 1 null", Unknown},
		{"n < 5", "4 omitted 1 null", Matches}, {"n + 1 < 5 or ok", "null a 1 null", Matches}, {"ok or n < 5", "1 a null null", Matches},
		{"(n ?? 0) < 5", "null a 1 null", Matches}, {"n == nil", "null a 1 null", Matches}, {"ok", "1 a null null", Fails},
		{"n == 9007199254740993", "9007199254740992 a 1 null", Fails}, {`s in ["a", "b"]`, "1 b 1 null", Matches},
		{`lower($env["s"]) startsWith "a" or ok`, "1 null 1 null", Matches}, {`s matches "^a+$"`, "1 aaa 1 null", Matches},
		{`at >= date("2026-01-01")`, "1 a 1 2026-01-01", Matches}, {`at >= date("2026-01-01")`, "1 a 1 2025-12-31T23:59:59", Fails},
	} {
		shape := shapeOf(t, config.Rule{Where: c.where, Types: types}, table("t", "k string", "n string", "s string", "ok string", "at string"))
		rows, err := applied(shape.Shards[0], strings.Fields("key "+c.row)...)
		if err != nil || rows.Verdict(0) != c.want {
			t.Errorf("%s for %s: got %v, %v, want %v", c.where, c.row, rows.verdicts, err, c.want)
		}
	}
	for _, where := range []string{"now().Year() > 0", "k", "k > 1"} {
		if _, err := Targets(config.Rules{{Where: where}}, []*capture.Table{table("t", "k string")})[0].Shape(); err == nil {
			t.Errorf("%s was accepted", where)
		}
	}
	_, err := applied(shapeOf(t, config.Rule{Where: "int(k) > 1"}, table("t", "k string")).Shards[0], "hush")
	if _, parked := errors.AsType[*capture.ParkError](err); !parked || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v, want the table parked and no value shown", err)
	}
}

func TestEvolve(t *testing.T) {
	merge := config.Rule{Target: catalog.Name{Namespace: "s", Table: "all"}, Merges: true}
	mergedLog := merge
	mergedLog.Mode = config.Changelog
	const reload = "reload"
	for _, c := range []struct {
		rule    config.Rule
		to      string
		origins []int
		want    string
	}{
		{merge, "k long,a int,b int,c int", []int{0, 1, 2, -1}, "k:0 a:1 b:2 c:-1 _source:3"},
		{merge, "k long,a long,b int", []int{0, 1, 2}, "k:0 a:1 b:2 _source:3"},
		{merge, "k long,a int,z int", []int{0, 1, 2}, "k:0 a:1 z:2 _source:3"},
		{merge, "k long,z int,b int", []int{0, 1, 2}, reload},
		{merge, "k long,a int,b int", []int{0, 2, 1}, reload},
		{merge, "k long,b int", []int{0, 2}, reload},
		{mergedLog, "k long,z int", []int{0, 1}, "k:0 z:-1 a:1 b:2 _source:3 _op:4"},
		{config.Rule{Mode: config.Changelog}, "k long,a int,b string", []int{0, 1, -1}, "k:0 a:1 b:-1 b_was1:2 _op:3"},
		{config.Rule{Exclude: []string{"a"}}, "k long,a int", []int{0, 1}, "k:0"},
		{config.Rule{Exclude: []string{"a"}}, "k long,b int,a int", []int{0, 1, 2}, reload},
		{config.Rule{Hash: []string{"a"}}, "k long,z int,a int", []int{0, 1, 2}, reload},
		{config.Rule{Where: "a > 1"}, "k long,b int,a int", []int{0, 1, -1}, reload},
	} {
		tables := []*capture.Table{table("one", "k long", "a int", "b int"), table("two", "k long", "a int")}
		next, origins, err := shapeOf(t, c.rule, tables...).Evolve(0, table("one", strings.Split(c.to, ",")...), c.origins)
		got := reload
		if err == nil {
			var columns []string
			for i, column := range next.Schema.Columns[:min(next.width+1, len(origins))] {
				columns = append(columns, fmt.Sprint(column.Name, ":", origins[i]))
			}
			got = strings.Join(columns, " ")
		}
		if got != c.want {
			t.Errorf("to %s from %v: got %s (%v), want %s", c.to, c.origins, got, err, c.want)
		}
	}
}

func TestFilteredChanges(t *testing.T) {
	shard := shapeOf(t, config.Rule{Mode: config.Changelog, Where: `v == "in"`}, table("t", "k string", "v string")).Shards[0]
	for pair, want := range map[string]string{"in in": "u", "in out": "d", "out in": "c", "out out": "", "? out": "d", "? in": "u", "in ?": "u"} {
		b := buffer.NewBatch(shard.Input)
		for i, value := range strings.Fields(pair) {
			if b.Column(0).Bytes([]byte("k")); value == "?" {
				b.Column(1).Omit()
			} else {
				b.Column(1).Bytes([]byte(value))
			}
			b.End([]buffer.Op{buffer.Delete, buffer.Update}[i])
		}
		rows, err := shard.Apply(b.Seal())
		got := ""
		for _, c := range rows.Changes() {
			got += string(c.Op)
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v, want %q", pair, got, err, want)
		}
	}
}

// A change of either would load every table that has a rule afresh.
func TestStoredDefinition(t *testing.T) {
	rule := config.Rule{Mode: config.Changelog, Hash: []string{"k"}, HashKey: []byte("secret"), Where: "a > 1", Types: []buffer.Column{typed("a long")}}
	source := table("t", "k string", "a int")
	source.Definition = "its own"
	const want = `{"rules-format":1,"changelog":true,"tables":[{"schema":"s","table":"t","rule":"f1366ffabc0e21a3","definition":"its own"}]}`
	if got := shapeOf(t, rule, source).Definition(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := shapeOf(t, config.Rule{}, source).Definition(); got != source.Definition {
		t.Errorf("with no rule: got %s, want the source's own", got)
	}
}
