package catalog

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/iotest"
)

func TestRequestsOfAnUpload(t *testing.T) {
	t.Parallel()
	front := startFaults(t, sharedMinIO(t).Endpoint)
	var requests atomic.Int32
	front.serve(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		front.server.ServeHTTP(w, r)
	})
	storage, err := OpenStorage(t.Context(), Options{Warehouse: "s3://lake/upload",
		Properties: merged(s3Properties(t), map[string]string{"s3.endpoint": front.URL})})
	must(t, err)
	for size, want := range map[int]int32{0: 1, 2 * partSize: 1, 2*partSize + 1: 5} {
		requests.Store(0)
		file, err := storage.CreateFile(t.Context(), "s3://lake/upload/file")
		must(t, err)
		_, err = file.Write(make([]byte, size))
		must(t, err)
		must(t, file.Close())
		if got := requests.Load(); got != want {
			t.Errorf("%d bytes took %d requests, want %d", size, got, want)
		}
	}
}

func TestJoined(t *testing.T) {
	t.Parallel()
	whole := []byte("one file")
	for cut := range len(whole) + 1 {
		must(t, iotest.TestReader(io.NewSectionReader(joined{whole[:cut], whole[cut:]}, 0, int64(len(whole))), whole))
	}
}
