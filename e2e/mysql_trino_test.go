//go:build trino

package e2e

import (
	"fmt"
	"testing"
)

// Trino reads both ends itself, with no code of ours between.
func TestTrinoFindsTheLakeEqualToMySQL(t *testing.T) {
	t.Parallel()
	db := stockMySQL.dialect().create(t)
	p := writeAroundTheLoad(db)
	must(t, sharedTrino(t).AttachMySQL(t.Context(), db.schema, stockMySQL.shared(t)))
	source, lake := "SELECT * FROM "+db.schema+"."+db.schema+".documents", "SELECT * FROM "+p.load("documents").inTrino()
	got := inTrino(t, fmt.Sprintf("SELECT (SELECT count(*) FROM (%[1]s EXCEPT ALL %[2]s)), (SELECT count(*) FROM (%[2]s EXCEPT ALL %[1]s)), (SELECT count(*) FROM (%[2]s))", source, lake))
	if want := fmt.Sprint([][]int{{0, 0, documentCount}}); fmt.Sprint(got) != want {
		t.Errorf("rows only at the source, only in the lake, and in the lake: got %v, want %v", got, want)
	}
}
