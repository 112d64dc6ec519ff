package e2e

import (
	"database/sql"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"

	"lakefeed/catalog"
)

// alter changes lake table t as another engine might.
func (p *pipeline) alter(updates ...table.Update) {
	p.t.Helper()
	c, err := catalog.Open(p.t.Context(), p.lake)
	must(p.t, err)
	defer c.Close()
	_, _, err = c.Commit(p.t.Context(), p.load("t").name, catalog.Change{Updates: updates, Landed: func(table.Metadata) bool { return false }})
	must(p.t, err)
}

func TestRolledBackTableIsReloaded(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	p := onDisk(db)
	p.once()
	first := p.load("t").CurrentSnapshot()
	rollBack := func(to int64) { p.alter(table.NewSetSnapshotRefUpdate("main", to, table.BranchRef, 0, 0, 0)) }
	db.exec("INSERT INTO t VALUES (2)")
	p.once()
	rollBack(first.SnapshotID)
	p.launch("run", "--once").exits(0, "rolled back")
	p.equal("t")

	running := p.start()
	rollBack(*first.ParentSnapshotID) // a snapshot of the load, under a running pipeline
	db.exec("INSERT INTO t VALUES (3)")
	p.awaitEqual("t")
	running.stop()
	p.wantLoads("t", 3)
}

func TestAnotherPipelinesTableIsLeftAlone(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	p := onDisk(db)
	p.once()
	before := p.load("t").CurrentSnapshot().SnapshotID
	newPipeline(db, p.lake, nil).launch("run", "--once").exits(1, "belongs to pipeline \""+p.name)
	if p.load("t").CurrentSnapshot().SnapshotID != before {
		t.Error("the table was written")
	}
}

func TestLostLedgerCostsOnlyIdleTables(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE idle (id int PRIMARY KEY)", "CREATE TABLE busy (id int PRIMARY KEY)", "INSERT INTO idle VALUES (1)")
	p := onDisk(db, "commit.interval: 1h")
	p.once()
	db.exec("INSERT INTO busy VALUES (1)")
	p.once()
	embedded, err := sql.Open("sqlite", filepath.Join(p.lake.Warehouse, "catalog.db"))
	must(t, err)
	defer embedded.Close()
	_, err = embedded.Exec("DELETE FROM iceberg_tables WHERE catalog_name = 'lakefeed' AND table_namespace = 'lakefeed'")
	must(t, err)

	db.exec("INSERT INTO idle VALUES (2)", "INSERT INTO busy VALUES (2)")
	p.once()
	p.equal("idle", "busy")
	p.wantLoads("idle", 2)
	p.wantLoads("busy", 1)
}

func TestTableLeftOutAndTakenBack(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE a (id int PRIMARY KEY)", "CREATE TABLE b (id int PRIMARY KEY)", "INSERT INTO b VALUES (1)")
	p := onDisk(db)
	p.once()
	p.set(`source.tables: "!b"`)
	p.launch("run", "--once").exits(0, "no longer selected")
	if published := db.column("SELECT tablename FROM pg_publication_tables"); !slices.Equal(published, []string{"a"}) {
		t.Errorf("the publication has %v, want only a", published)
	}
	db.exec("UPDATE b SET id = 2")
	p.set(`source.tables: "*"`)
	p.once()
	p.equal("b")
}

func TestSecondProcessIsRefused(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY)")
	p := onDisk(db)
	first := p.start()
	p.launch("run").exits(1, "is in use", "stop the other lakefeed")
	db.exec("INSERT INTO t VALUES (1)")
	p.awaitEqual("t")
	first.stop()
}
