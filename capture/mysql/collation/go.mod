// The root's go.mod puts this module in the place of TiDB's SQL parser.
module github.com/pingcap/tidb/pkg/parser

go 1.26.0
