// Package deploy tests what lakefeed is shipped in: the Helm chart, the alert rules and the release
// packages. The tests need heavy outside tools, so they are behind the build tag trino.
package deploy
