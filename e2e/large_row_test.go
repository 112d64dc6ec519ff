package e2e

import (
	"strings"
	"testing"
)

func TestRowOverTheLimitParksItsTable(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY, body text)", "CREATE TABLE other (id int PRIMARY KEY)")
	p := onMinIO(db)
	p.once()
	db.exec("INSERT INTO t VALUES (1, repeat('x', 64 * 1024 * 1024)), (2, 'small')")
	p.once()
	p.launch("verify").exits(0, "0 of 2 keys differ")
	table := p.load("t")
	if size := table.summary("total-files-size"); len(size) > 5 {
		t.Errorf("the table takes %s bytes, so its footer holds the value", size)
	}
	if rows, err := table.scan(t.Context()); err != nil || len(rows) != 2 || len(rows[0][1])+len(rows[1][1]) != 64<<20+len("small") {
		t.Fatalf("the table has %d rows, and the error %v", len(rows), err)
	}

	db.exec("INSERT INTO t VALUES (3, repeat('x', 66 * 1024 * 1024))", "INSERT INTO other VALUES (1)")
	for range 2 { // from the stream, and then from the load
		p.launch("run", "--once").exits(1, "it has a row of 66 MiB, and the limit is 64 MiB")
		if s := p.status("t"); s.Phase != "parked" || !strings.Contains(s.Fix, "raise memory") {
			t.Errorf("the status is %+v", s)
		}
		p.equal("other")
	}
	db.exec("DELETE FROM t WHERE id <> 2", "INSERT INTO t VALUES (4, repeat('long enough to lose its bounds ', 500))")
	p.once()
	p.equal("t")
}
