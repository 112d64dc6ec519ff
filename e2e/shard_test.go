package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"lakefeed/internal/status"
)

func TestShards(t *testing.T) {
	t.Parallel()
	for source, d := range map[string]*dialect{"postgres": postgresDialect(), "mysql": stockMySQL.dialect()} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			testShards(t, d)
		})
	}
}

func testShards(t *testing.T, d *dialect) {
	db := d.create(t)
	var tables []string
	for i := range 8 {
		tables = append(tables, fmt.Sprint("t", i))
		db.exec("CREATE TABLE "+tables[i]+" (id int PRIMARY KEY, v int)", "INSERT INTO "+tables[i]+" VALUES (0, 0)")
	}
	// Each test has another schema, and the split must not depend on that.
	p := onDisk(db, `tables: [{match: "*", target: split.*}]`)
	n := 0
	writes := db.keepWriting(31, func(r *rand.Rand) []string {
		n++
		table := tables[r.IntN(len(tables))]
		return []string{fmt.Sprintf("INSERT INTO %s VALUES (%d, 0)", table, n), "UPDATE " + table + " SET v = v + 1 WHERE id = 0"}
	})
	lake := *p
	lake.db = &database{DB: db.DB, t: t, dialect: d, schema: "split"}
	owners := func(count int) map[string]int {
		var running []*process
		for i := range count {
			running = append(running, p.launch("run", "--once", "--shard", fmt.Sprintf("%d/%d", i+1, count)))
		}
		found := map[string]int{}
		for i, r := range running {
			r.exits(0)
			var s status.Status
			must(t, json.Unmarshal([]byte(p.launch("status", "--json", "--shard", fmt.Sprintf("%d/%d", i+1, count)).exits(0).stdout.String()), &s))
			for _, table := range s.Tables {
				if found[table.Name] != 0 {
					t.Errorf("two of %d shards have %s", count, table.Name)
				}
				found[table.Name] = i + 1
			}
		}
		if len(found) != len(tables) {
			t.Fatalf("%d shards have %v", count, found)
		}
		return found
	}
	two := owners(2)
	three, moved := owners(3), 0
	for name, owner := range three {
		loads := 1
		if owner != two[name] {
			if moved++; owner != 3 {
				t.Errorf("%s went from shard %d to %d", name, two[name], owner)
			}
			if d.cases == "postgres" { // whose slots are each shard's own
				loads = 2
			}
		}
		lake.wantLoads(strings.TrimPrefix(name, "split."), loads)
	}
	if moved == 0 {
		t.Error("the third shard has no table")
	}
	p.launch("verify", "--shard", "3/3").exits(0, "equal")

	// Shard 3 is still running when the others take its tables.
	old := p.launch("run", "--shard", "0/3")
	old.awaitLog("committed", 1)
	taker := p.launch("run")
	eventually(t, func() error {
		select {
		case <-old.exited:
		case <-taker.exited:
		default:
			return fmt.Errorf("two processes write one table")
		}
		return nil
	})
	old.kill()
	taker.kill()
	writes.stop()
	owners(1)
	lake.equal(tables...)
	p.launch("run", "--once", "--shard", "49/50").exits(0, "tables=0")
	p.launch("run", "--shard", "4/3").exits(2, "from 1 to n")
}

func TestTeardown(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)", "CREATE PUBLICATION theirs FOR TABLE t")
	const objects = "SELECT (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())"
	p := onDisk(db)
	p.launch("teardown").exits(0, "has nothing at the source")
	p.once()
	p.launch("teardown").exits(1, "pg_drop_replication_slot('"+p.name+"')", `DROP PUBLICATION "`+p.name+`"`, "Go on?", "nothing was removed")
	if got := db.value(objects); got != "4" {
		t.Fatalf("with no answer, %s objects are left", got)
	}
	p.launch("teardown", "--yes").exits(0, "removed")
	if got := db.value(objects); got != "1" {
		t.Fatalf("%s objects are left, want the other publication alone", got)
	}
	p.equal("t")
	p.launch("run", "--once").exits(1, "does not exist", "on_lost_position")

	p = onDisk(db, "name: theirs")
	p.once()
	p.launch("teardown", "-y").exits(0)
	if got := db.value(objects); got != "1" {
		t.Errorf("%s objects are left, want the publication that lakefeed did not make", got)
	}
}
