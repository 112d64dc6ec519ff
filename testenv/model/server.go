package model

import (
	"encoding/gob"
	"errors"
	"net"
	"net/url"
)

// Session is the server's side of one connection. Its methods are called one at
// a time.
type Session interface {
	// Do answers a query or a statement; the result may be nil. A sql.Tx arrives
	// as the texts Begin, Commit and Rollback.
	Do(query string, args []Arg) (*Result, error)
	// Close is called when the connection has ended, in whatever way.
	Close()
}

// What a Session is sent for a sql.Tx.
const (
	Begin    = "BEGIN"
	Commit   = "COMMIT"
	Rollback = "ROLLBACK"
)

const rowsPerReply = 256

// Serve starts a server for Connector. login is given each client's URL.
func Serve(login func(*url.URL) (Session, error)) (*Server, error) {
	return Listen(func(conn net.Conn, label func(string)) {
		in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
		var hello request
		if in.Decode(&hello) != nil {
			return
		}
		label(hello.Text)
		var session Session
		u, err := url.Parse(hello.Text)
		if err == nil {
			session, err = login(u)
		}
		if err != nil {
			_ = out.Encode(reply{Err: Coded(err)}) // the connection ends either way
			return
		}
		defer session.Close()
		for err = out.Encode(reply{}); err == nil; {
			var r request
			if err = in.Decode(&r); err == nil {
				err = answer(session, r, out)
			}
		}
	})
}

// Coded returns an error as a client is to see it.
func Coded(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded
	}
	return &Error{Message: err.Error()}
}

func answer(session Session, r request, out *gob.Encoder) error {
	args := make([]Arg, len(r.Args))
	for i, c := range r.Args {
		args[i] = Arg{r.Names[i], r.Types[i], c.value()}
	}
	result, err := session.Do(r.Text, args)
	if err != nil {
		return out.Encode(reply{Err: Coded(err)})
	}
	if result == nil {
		result = new(Result)
	}
	piece := reply{Fields: result.Fields, Affected: result.Affected, More: true}
	for _, row := range result.Rows {
		cells := make([]cell, len(row))
		for i, value := range row {
			if cells[i], err = pack(value); err != nil {
				return out.Encode(reply{Err: Coded(err)})
			}
		}
		if piece.Rows = append(piece.Rows, cells); len(piece.Rows) == rowsPerReply {
			if err := out.Encode(piece); err != nil {
				return err
			}
			piece = reply{More: true}
		}
	}
	if piece.More = result.Late != nil; piece.More {
		if err := out.Encode(piece); err != nil {
			return err
		}
		piece = reply{Err: result.Late}
	}
	return out.Encode(piece)
}
