package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

// faultyStorage puts a handler in front of MinIO, for the writes of data files
// of table t. Its result sets the handler, or takes it away with nil.
func faultyStorage(p *pipeline) func(http.HandlerFunc) {
	target, err := url.Parse(sharedStore(p.t).minio.Endpoint)
	must(p.t, err)
	var fault atomic.Pointer[http.HandlerFunc]
	minio := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := fault.Load(); handler != nil && *handler != nil && r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/t/data/") {
			_, _ = io.Copy(io.Discard, r.Body)
			(*handler)(w, r)
		} else {
			minio.ServeHTTP(w, r)
		}
	}))
	p.t.Cleanup(front.Close)
	p.set("lake.properties.s3.endpoint: " + front.URL)
	p.env = append(p.env, "AWS_MAX_ATTEMPTS=1") // the pipeline's own retries are under test
	return func(handler http.HandlerFunc) { fault.Store(&handler) }
}

func refuseWith(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", code)
	}
}

func TestStorageFaultsLoseNothing(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0)")
	p := onMinIO(db)
	setFault := faultyStorage(p)
	p.once()

	running := p.start()
	setFault(refuseWith(http.StatusServiceUnavailable, "SlowDown"))
	db.exec("UPDATE t SET n = n + 1")
	running.awaitLog("the lake is unavailable; trying again", 6) // more often than an error that lasts is tried
	setFault(nil)
	p.awaitEqual("t")
	running.stop()

	for code, status := range map[string]int{"AccessDenied": http.StatusForbidden, "XMinioStorageFull": http.StatusInsufficientStorage} {
		setFault(refuseWith(status, code))
		db.exec("UPDATE t SET n = n + 1")
		p.launch("run").exits(1, code, "/t/data/", "nothing is lost")
	}

	setFault(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	p.set("commit.timeout: 10s")
	p.launch("run").exits(1, "commit.timeout, 10s; the slow step was writing the files of lake table "+db.schema+".t")

	setFault(nil)
	p.set("commit.timeout: 10m")
	p.once()
	p.equal("t")
	p.wantLoads("t", 1)
}

// A limit on the size of files fails a write part of the way, as a full disk does.
func TestFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	db := postgresDialect().create(t)
	db.exec("CREATE TABLE t (id int PRIMARY KEY, body text)")
	p := onDisk(db)
	p.once()
	db.exec("INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 100000) i")
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -f 512 && exec "$@"`, "sh", binary, "run", "--once", "--config", p.file).CombinedOutput()
	if text := string(out); err == nil || !strings.Contains(text, "file too large") || !strings.Contains(text, "nothing is lost") {
		t.Fatalf("lakefeed ended with %v:\n%s", err, text)
	}
	p.once()
	p.equal("t")
	p.wantLoads("t", 1)
}
