package model

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// echo answers with its parameters, 300 times over.
type echo struct{}

func (echo) Close() {}

func (echo) Do(query string, args []Arg) (*Result, error) {
	if query == "fail" {
		return nil, Errorf(7, "no")
	}
	r, row := &Result{Late: &Error{Code: 8}}, []Value{}
	for _, arg := range args {
		r.Fields, row = append(r.Fields, Field{Name: arg.Type}), append(row, arg.Value)
	}
	for range 300 {
		r.Rows = append(r.Rows, row)
	}
	return r, nil
}

func TestValuesAndErrorsCrossTheWire(t *testing.T) {
	server, err := Serve(func(*url.URL) (Session, error) { return echo{}, nil })
	must(t, err)
	defer server.Stop()
	db := sql.OpenDB(Connector{URL: "x://" + server.Address()})
	defer db.Close()

	want := []any{nil, int64(-1), 1.5, true, "", []byte{}, time.Date(1, 2, 3, 4, 5, 6, 7, time.FixedZone("", -5400))}
	rows, err := db.Query("echo", want...)
	must(t, err)
	n := 0
	for got := make([]any, 7); rows.Next(); n++ {
		if must(t, rows.Scan(&got[0], &got[1], &got[2], &got[3], &got[4], &got[5], &got[6])); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v", got)
		}
	}
	if n != 300 || Coded(rows.Err()).Code != 8 {
		t.Errorf("got %d rows and %v", n, rows.Err())
	}
	if _, err := db.Exec("fail"); Coded(err).Code != 7 {
		t.Errorf("got %v", err)
	}
	server.Cut(func(label string) bool { return strings.HasPrefix(label, "x://") })
	if _, err := db.Exec("fail"); !errors.As(err, new(*net.OpError)) {
		t.Errorf("a cut connection gave %v", err)
	}
}

func TestStoreKeepsVersionsThroughDDL(t *testing.T) {
	s, err := NewStore(Rules{Fold: strings.ToUpper,
		Affinity: func(c Column) (string, error) { return map[string]string{"int": "INT", "char(3)": "TEXT"}[c.Type], nil },
		Coerce: func(c Column, v Value) (Value, error) {
			if c.Type == "char(3)" {
				return fmt.Sprintf("%-3v", v), nil
			}
			return v, nil
		}})
	must(t, err)
	defer s.Close()
	s.Lock()
	defer s.Unlock()
	alter := func(version int64, statement string) {
		d, err := s.Plan(statement)
		must(t, err)
		must(t, s.Apply(d, version))
	}
	exec := func(tx *Tx, statement string) []Change {
		changes, err := tx.Exec(statement)
		must(t, err)
		return changes
	}
	want := func(version int64, rows string) {
		t.Helper()
		if got := fmt.Sprint(s.Table("t").Rows(version)); got != rows {
			t.Errorf("version %d has %s, want %s", version, got, rows)
		}
	}
	alter(1, "CREATE TABLE app.t (id int PRIMARY KEY, v char( 3 ) DEFAULT 'x' NOT NULL)")
	first, second := s.Begin(), s.Begin()
	exec(first, "INSERT INTO app.t VALUES (1, 'a'), ('2', 'b')")
	exec(second, "INSERT INTO t (id) VALUES (9)")
	if c := exec(first, "UPDATE t SET id = id + 1 WHERE id < 9"); fmt.Sprint(c[0].Old, c[0].New, c[0].Assigned) != "[1 a  ] [2 a  ] [0]" {
		t.Errorf("got %+v", c)
	}
	if _, err := first.Exec("UPDATE t SET id = 3 WHERE id = 2"); !errors.Is(err, ErrDuplicate) {
		t.Errorf("got %v", err)
	}
	first.Commit(2)
	exec(second, "DELETE FROM t WHERE id = 2")
	want(Latest, "[{1 [2 a  ]} {2 [3 b  ]}]")
	must(t, second.Rollback())

	third := s.Begin()
	exec(third, "DELETE FROM t WHERE v = 'a  '")
	third.Commit(3)
	alter(4, "ALTER TABLE t ADD n int DEFAULT 7")
	alter(5, "ALTER TABLE t DROP COLUMN v")
	alter(6, `ALTER TABLE t RENAME COLUMN n TO "m"`)
	alter(7, `ALTER TABLE t MODIFY "m" char(3)`)
	want(1, "[]")
	want(Latest, "[{2 [3 7  ]}]")
	result, err := s.Query("SELECT * FROM t")
	if must(t, err); fmt.Sprint(result.Fields, result.Rows) != "[{ID } {m }] [[3 7  ]]" {
		t.Errorf("got %+v", result)
	}
	if _, err := s.Plan("ALTER TABLE t SHRINK SPACE"); err == nil {
		t.Error("an unknown statement was accepted")
	}
}
