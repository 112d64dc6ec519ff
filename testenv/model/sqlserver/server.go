// Package sqlserver is a model of SQL Server with change data capture, written
// from Microsoft's documentation. It speaks TDS, so its clients use the real
// go-mssqldb, with its parameter types, decoding, cancelling and TLS.
//
// The login Owner plays the application and the administrator: see Database for
// what it may send. Every other login may only send plain SELECTs on user tables,
// change tables and the documented columns of the catalog. Those are parsed and
// evaluated, and whatever the model does not know is an error.
//
// Where the documentation leaves room, the model takes the awkward side: capture
// lags, rows with no ORDER BY come backwards, DDL does not move the maximum LSN,
// and the clock is not in UTC.
package sqlserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/url"
	"sync"
	"time"

	"lakefeed/testenv/model"
)

// The logins. They share a password, which has to be escaped in a URL.
const (
	Owner    = "app"
	Reader   = "lakefeed"
	Password = "P@ss/w:rd?#1"
)

// zone is the server's.
var zone = time.FixedZone("", 5*3600+45*60)

// Server is a running model.
type Server struct {
	// Certificate is the server's own, in PEM.
	Certificate []byte

	listener *model.Server
	tls      *tls.Config

	mu        sync.Mutex
	databases map[string]*Database
}

// Start starts a server with no databases, on loopback.
func Start() (*Server, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	s := &Server{Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), databases: map[string]*Database{},
		tls: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12, NextProtos: []string{"tds/8.0"}}}
	s.listener, err = model.Listen(s.serve)
	return s, err
}

// Stop ends the server.
func (s *Server) Stop() { s.listener.Stop() }

// Database returns the database of a name, or nil.
func (s *Server) Database(name string) *Database {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.databases[name]
}

// URL returns the database's URL for a login, in the driver's own form.
func (d *Database) URL(login string) string {
	return (&url.URL{Scheme: "sqlserver", User: url.UserPassword(login, Password), Host: d.server.listener.Address(),
		RawQuery: "database=" + url.QueryEscape(d.name)}).String()
}

// Disconnect ends Reader's connections to the database.
func (d *Database) Disconnect() {
	d.server.listener.Cut(func(label string) bool { return label == Reader+" "+d.name })
}

// Drop frees the database.
func (d *Database) Drop() {
	d.server.mu.Lock()
	delete(d.server.databases, d.name)
	d.server.mu.Unlock()
	d.Disconnect()
	d.store.Lock()
	defer d.store.Unlock()
	d.store.Close()
}
