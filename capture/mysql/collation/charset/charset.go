// Package charset is all that go-mysql's client needs of TiDB's SQL parser: the
// number of the collation that a handshake names.
package charset

import "fmt"

// Collation is a collation as the protocol knows it.
type Collation struct{ ID int }

// GetCollationByName knows the one collation that lakefeed connects with.
func GetCollationByName(name string) (Collation, error) {
	if name != "utf8mb4_general_ci" {
		return Collation{}, fmt.Errorf("unknown collation %q", name)
	}
	return Collation{ID: 45}, nil
}
