package testenv

import (
	"context"
	"fmt"
)

// AttachMySQL adds a server as a catalog, whose schemas are its databases.
// The types that Trino lacks are read as varchar.
func (t *Trino) AttachMySQL(ctx context.Context, catalog string, m *MySQL) error {
	return t.createCatalog(ctx, catalog, "mysql", []property{
		{"connection-url", fmt.Sprintf("jdbc:mysql://%s?allowPublicKeyRetrieval=true", m.Address())},
		{"connection-user", "admin"},
		{"connection-password", m.password},
		{"unsupported-type-handling", "CONVERT_TO_VARCHAR"},
	})
}
