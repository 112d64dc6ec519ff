package socket

import (
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheServersSilenceEndsARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		defer server.Close()
		c := Buffer(client)
		c.Expect(time.Minute)
		go func() {
			for _, message := range []string{"ab", "c"} {
				time.Sleep(50 * time.Second)
				_, _ = server.Write([]byte(message)) // the reads tell
			}
		}()
		got := make([]byte, 1)
		for _, want := range []byte("abc") {
			if _, err := c.Read(got); err != nil || got[0] != want {
				t.Fatalf("read %q and %v, want %q", got, err, want)
			}
			time.Sleep(time.Hour) // a slow sink
		}
		began := time.Now()
		if _, err := c.Read(got); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("after %s of silence: %v", time.Since(began), err)
		}
	})
}
