package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func testStartSnapshot(t *testing.T, d *dialect) {
	db := d.create(t)
	writes := db.keepWriting(6, createAccounts(db))
	p := onMinIO(db, "source.start: snapshot", "load.chunk_rows: 50", "source.read_limit.rows_per_second: 2000")
	p.launch("run").exits(0) // a copy ends by itself
	writes.stop()
	p.once()
	p.equal("accounts")
	p.wantLoads("accounts", 2)
	p.wantBalancedHistory(2)

	// Following the log from here on takes one more load.
	p.set("source.start: initial")
	p.once()
	db.exec("DELETE FROM accounts WHERE id < 100")
	p.once()
	p.equal("accounts")
	p.wantLoads("accounts", 3)
}

func (db *database) position() string {
	db.t.Helper()
	rows, _, err := db.texts(db.dialect.position)
	must(db.t, err)
	return strings.Join(rows[0][:min(len(rows[0]), 2)], ":")
}

// nextSecond waits for the clock to reach a whole second, which is all that
// some logs record, and returns it.
func nextSecond() time.Time {
	at := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(at.Add(20 * time.Millisecond)))
	return at
}

func testStartWithoutALoad(t *testing.T, d *dialect) {
	db := d.create(t)
	db.exec("CREATE TABLE events (id bigint PRIMARY KEY, n int, body " + d.largeText + ")")
	if d.omitLarge != "" {
		db.exec(fmt.Sprintf(d.omitLarge, "events", "body"))
	}
	insert := func(id int) { db.exec(fmt.Sprintf("INSERT INTO events VALUES (%d, 0, %s)", id, largeValue(id))) }
	insert(1)

	// Each start gets a new lake, and the name of a pipeline that has run, so that
	// a source that keeps its log for each pipeline has kept it from here on.
	starts := map[string]*pipeline{}
	for _, mode := range []string{"position", "time", "millis", "too early"} {
		earlier := onDisk(db)
		earlier.once()
		starts[mode] = onDisk(db, "name: "+earlier.name)
	}
	insert(2)
	position := db.position()
	insert(3)
	at := nextSecond()
	insert(4)
	latest := onDisk(db, "source.start: latest")
	latest.once()
	insert(5)
	db.exec("UPDATE events SET n = 1 WHERE id = 1") // a row that no lake has, with its large value omitted

	starts["position"].set("source.start: '" + position + "'")
	starts["time"].set("source.start: " + at.In(time.FixedZone("", 5*3600+45*60)).Format(time.RFC3339))
	starts["millis"].set(fmt.Sprintf("source.start: %d", at.UnixMilli()))
	for p, first := range map[*pipeline]int{starts["position"]: 3, starts["time"]: 4, starts["millis"]: 4, latest: 5} {
		p.once()
		p.equals("events", fmt.Sprintf("SELECT * FROM events WHERE id = 1 OR id >= %d", first))
		if exact := p.load("events").summary("lakefeed.exact"); exact != "false" || p.status("events").Exact {
			t.Errorf("a table that was not loaded has lakefeed.exact=%s", exact)
		}
	}

	tooEarly := starts["too early"]
	tooEarly.set("source.start: 2001-01-01T00:00:00Z")
	tooEarly.launch("run", "--once").exits(1, "source.start", fmt.Sprint(time.Now().UTC().Year()))
	if _, err := tooEarly.tryLoad("events"); err == nil {
		t.Error("a start that was refused made a table")
	}
	tooEarly.set("source.start: earliest")
	tooEarly.once()
	tooEarly.equal("events") // row 1 came with its update

	latest.launch("reload", "events").exits(0)
	latest.once()
	latest.equal("events")
	if !latest.status("events").Exact {
		t.Error("a reload did not make the table exact")
	}
}

func testConsistentLoad(t *testing.T, d *dialect) {
	db := d.create(t)
	writes := db.keepWriting(7, createAccounts(db))
	p := onMinIO(db, "load.method: consistent", "load.workers: 2", "load.chunk_rows: 50", "source.read_limit.rows_per_second: 700")
	interrupted := p.start()
	interrupted.awaitLog("loaded a chunk", 1)
	interrupted.kill()

	p.set("source.read_limit.rows_per_second: 2000", "commit.interval: 1h")
	running := p.start()
	running.awaitLog("its consistent load was interrupted", 1)
	running.awaitLog("published", 1)
	writes.stop()
	running.stop()
	p.once()
	p.equal("accounts")
	p.wantBalancedHistory(1)

	// The chunks by themselves are one state of the table, as chunks read at
	// different times would not be.
	accounts := p.load("accounts")
	must(t, balanced(accounts.chunksOfLastLoad(t)))
}
