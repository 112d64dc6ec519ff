// Package model is the base of the model servers, which stand in for databases
// that cannot be installed for tests. A model is written from its vendor's
// documentation, and rejects every query of lakefeed's that it does not know.
//
// # Serving
//
// A model implements Session and passes a function that opens one to Serve.
// Connector reaches it through database/sql from any process, with one Session
// for each connection. Values arrive with the Go types that the Session gave
// them, and an *Error arrives as the vendor's own error type.
//
// # Tables
//
// A Store holds one schema's tables, and runs the statements of the test, which
// plays the application. The model first rewrites its vendor's forms into those
// that the Store knows. Tx.Exec returns a statement's row changes, and Store.Plan
// describes DDL before Store.Apply makes it; the model writes its log from both.
// It answers lakefeed's queries itself, from Table.Rows.
//
// # The binary
//
// A source that is tested through Connector opens its connections by an
// unexported variable. The file capture/<source>/model_driver_test.go replaces
// that variable in init, for URLs that name a model. The package's own tests get
// that file as usual, and Overlay adds it to the binary that package e2e builds,
// so it must not import testing.
package model
