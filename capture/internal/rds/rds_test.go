package rds_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"lakefeed/capture"
	"lakefeed/capture/mysql"
	"lakefeed/capture/postgres"
	"lakefeed/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// Only AWS can judge a token. These servers ask for the password as RDS does,
// in the clear over TLS, and hang up.

func askAsPostgres(conn net.Conn, config *tls.Config) string {
	if _, err := pgproto3.NewBackend(conn, conn).ReceiveStartupMessage(); err != nil {
		return ""
	}
	_, _ = conn.Write([]byte("S"))
	secure := tls.Server(conn, config)
	backend := pgproto3.NewBackend(secure, secure)
	startup, err := backend.ReceiveStartupMessage()
	if err != nil || startup.(*pgproto3.StartupMessage).Parameters["auth"] != "" {
		return ""
	}
	backend.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = backend.Flush()
	answer, _ := backend.Receive()
	if password, ok := answer.(*pgproto3.PasswordMessage); ok {
		return password.Password
	}
	return ""
}

func askAsMySQL(conn net.Conn, config *tls.Config) string {
	send := func(sequence byte, payload string) {
		header := binary.LittleEndian.AppendUint32(nil, uint32(len(payload))|uint32(sequence)<<24)
		_, _ = conn.Write(append(header, payload...))
	}
	receive := func() []byte {
		header := make([]byte, 4)
		_, _ = io.ReadFull(conn, header)
		payload := make([]byte, binary.LittleEndian.Uint32(header)&0xffffff)
		_, _ = io.ReadFull(conn, payload)
		return payload
	}
	send(0, "\x0a8.4.2\x00\x01\x00\x00\x00saltsalt\x00\xff\xff\xff\x02\x00\x3f\x00\x15"+strings.Repeat("\x00", 10)+"saltsaltsalt\x00mysql_native_password\x00")
	receive()
	conn = tls.Server(conn, config)
	receive()
	send(3, "\xfemysql_clear_password\x00")
	return string(bytes.TrimSuffix(receive(), []byte{0}))
}

func TestATokenIsThePassword(t *testing.T) {
	t.Setenv("AWS_REGION", "eu-west-1")
	web := httptest.NewTLSServer(nil) // for its certificate
	defer web.Close()
	for scheme, c := range map[string]struct {
		open       func(context.Context, string, string, *slog.Logger) (capture.Source, error)
		ask        func(net.Conn, *tls.Config) string
		withoutTLS string
	}{"postgres": {postgres.Open, askAsPostgres, "sslmode=disable"}, "mysql": {mysql.Open, askAsMySQL, "ssl-mode=disabled"}} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		tokens := make(chan string, 1)
		go func() {
			defer close(tokens)
			if conn, err := listener.Accept(); err == nil {
				_ = listener.Close()
				tokens <- c.ask(conn, &tls.Config{Certificates: web.TLS.Certificates})
				_ = conn.Close()
			}
		}()
		address := scheme + "://app@" + listener.Addr().String() + "/shop?auth=rds-iam"
		_, err = c.open(t.Context(), address, "lakefeed", slog.Default())
		_ = listener.Close()
		host, query, _ := strings.Cut(<-tokens, "?")
		values, _ := url.ParseQuery(query)
		if strings.TrimSuffix(host, "/") != listener.Addr().String() || values.Get("Action") != "connect" || values.Get("DBUser") != "app" ||
			!strings.HasSuffix(values.Get("X-Amz-Credential"), "/eu-west-1/rds-db/aws4_request") || len(values.Get("X-Amz-Signature")) != 64 {
			t.Errorf("%s: the password was %s?%s, and the error %v", scheme, host, query, err)
		}
		if err == nil || strings.Contains(err.Error(), "X-Amz") {
			t.Errorf("%s: got %v, want an error with no token", scheme, err)
		}
		if _, err := c.open(t.Context(), address+"&"+c.withoutTLS, "lakefeed", slog.Default()); err == nil || !strings.Contains(err.Error(), "needs TLS") {
			t.Errorf("%s: got %v, want a URL without TLS refused", scheme, err)
		}
	}
}
