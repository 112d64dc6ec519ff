package catalog

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"lakefeed/testenv"
)

// fault is a reply. Without a status, the connection is dropped.
type fault struct {
	status int
	body   string
}

// faults is a proxy that can fail in place of its server.
type faults struct {
	URL     string
	server  http.Handler
	handler atomic.Pointer[http.HandlerFunc]
	last    atomic.Value
}

func startFaults(t *testing.T, target string) *faults {
	f := &faults{server: testenv.Proxy(target)}
	f.serve(f.server.ServeHTTP)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails at the server
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.last.Store(r.Header.Get("Authorization") + " " + string(body))
		(*f.handler.Load())(w, r)
	}))
	t.Cleanup(front.Close)
	f.URL = front.URL
	return f
}

func (f *faults) serve(handler http.HandlerFunc) { f.handler.Store(&handler) }

// lastRequest returns its Authorization header and its body.
func (f *faults) lastRequest() string { return f.last.Load().(string) }

func (f *faults) fail(with fault) {
	f.serve(func(w http.ResponseWriter, _ *http.Request) {
		if with.status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(with.status)
		_, _ = io.WriteString(w, with.body)
	})
}

// eachFault tries a request under the faults that any server has, and under more. True marks an outage.
func (f *faults) eachFault(t *testing.T, request func() error, more map[fault]bool) {
	t.Helper()
	all := map[fault]bool{{}: true, {status: http.StatusServiceUnavailable}: true, {status: http.StatusTooManyRequests}: true,
		{http.StatusBadGateway, "<html>"}: true, {status: http.StatusForbidden}: false}
	maps.Copy(all, more)
	for fault, isOutage := range all {
		f.fail(fault)
		if err := request(); err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrUnavailable) != isOutage {
			t.Errorf("%v gives %v, and outage should be %t", fault, err, isOutage)
		}
	}
	f.serve(f.server.ServeHTTP)
}

// classes checks a catalog's errors, and the commits whose request or reply is lost or late.
func (f *faults) classes(t *testing.T, c *Catalog, isCommit func(*http.Request) bool, more map[fault]bool) {
	s := create(t, c, Name{"shop", "faults"})
	f.eachFault(t, func() error {
		_, err := c.Load(t.Context(), s.name)
		return err
	}, more)
	f.eachFault(t, func() error {
		_, _, err := c.Commit(t.Context(), s.name, s.snapshot("main", 9))
		return err
	}, more)

	onNextCommit := func(handler http.HandlerFunc) {
		f.serve(func(w http.ResponseWriter, r *http.Request) {
			if !isCommit(r) {
				f.server.ServeHTTP(w, r)
				return
			}
			f.serve(f.server.ServeHTTP)
			handler(w, r)
		})
	}
	onNextCommit(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, outcome, err := c.Commit(t.Context(), s.name, s.snapshot("main", 9))
	if wantOutage(t, err); outcome != Unknown {
		t.Errorf("a commit that never arrived has outcome %d", outcome)
	}

	onNextCommit(func(_ http.ResponseWriter, r *http.Request) {
		f.server.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	s.commit(s.snapshot("main", 1), Landed)

	rival := s.snapshot("main", 2)
	onNextCommit(func(w http.ResponseWriter, r *http.Request) {
		if _, outcome, err := c.Commit(r.Context(), s.name, rival); outcome != Landed {
			t.Errorf("the rival has outcome %d and error %v", outcome, err)
		}
		f.server.ServeHTTP(w, r)
	})
	s.commit(s.snapshot("main", 8), Conflicted)
	if len(s.Snapshots()) != 2 {
		t.Errorf("the snapshots are %v, want 1 and 2", s.Snapshots())
	}
}
