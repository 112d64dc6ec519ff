// Package benchmarks measures lakefeed against real servers. Run them with
// make bench; docs/performance.md has the method and the figures.
package benchmarks
