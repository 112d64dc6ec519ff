package capture

import "fmt"

// Problem is something that an operator should change.
type Problem struct {
	// Subject is where it is: the source, a table, the catalog.
	Subject string
	// Found is what is wrong, and Fix the statement or setting that mends it.
	Found, Fix string
	// Warning marks a problem that does not stop a run.
	Warning bool
}

func (p Problem) Error() string {
	text := p.Subject + ": " + p.Found
	if p.Fix != "" {
		text += "\n  fix: " + p.Fix
	}
	return text
}

// StaleError says that a table's rows cannot be derived from the log any more.
// The caller loads the table afresh.
type StaleError struct {
	Table  Name
	Reason string
}

func (e *StaleError) Error() string { return fmt.Sprintf("%s: %s", e.Table, e.Reason) }
