package catalog

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

// ErrUnavailable marks an error of the catalog or the storage that may pass by
// itself. Any other, such as a full disk or a denied write, needs an operator.
var ErrUnavailable = errors.New("the lake is unavailable")

// classify marks an error with ErrUnavailable if waiting may help.
func classify(err error) error {
	if err == nil || errors.Is(err, ErrUnavailable) || errors.Is(err, context.Canceled) || !passes(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func passes(err error) bool {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.HTTPStatusCode() >= http.StatusMultipleChoices {
		return statusPasses(reply.HTTPStatusCode())
	}
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Lost connections, conflicts, shutdowns, no free connection, and a
		// standby that has yet to be promoted.
		return slices.Contains([]string{"08", "40", "57"}, reply.Code[:2]) || reply.Code == "53300" || reply.Code == "25006"
	}
	if reply, ok := errors.AsType[*sqlite.Error](err); ok {
		return reply.Code()&0xff == sqlitelib.SQLITE_BUSY
	}
	// Not net.Error, which every syscall.Errno satisfies, that of a full disk too.
	_, network := errors.AsType[*net.OpError](err)
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	_, unconnected := errors.AsType[*pgconn.ConnectError](err)
	return network || unsent || unconnected || pgconn.SafeToRetry(err) ||
		slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, context.DeadlineExceeded}, func(e error) bool { return errors.Is(err, e) })
}

func statusPasses(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusInsufficientStorage && status != http.StatusNotImplemented
}
