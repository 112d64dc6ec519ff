package testenv

import (
	"context"
	"fmt"
)

// User is someone who is not root, with an empty home folder and none of the developer's environment.
// It is nobody when the tests run as root, and otherwise whoever runs them.
type User struct{ home *server }

// NewUser makes the home folder. The caller removes it with Close.
func NewUser() (*User, error) {
	account, err := unprivileged("nobody")
	if err != nil {
		return nil, err
	}
	home, err := newServer("home", account)
	if err != nil {
		return nil, fmt.Errorf("make a home folder: %w", err)
	}
	return &User{home}, nil
}

// Run runs a program in the home folder and returns what it printed.
func (u *User) Run(ctx context.Context, program string, args ...string) (string, error) {
	return u.home.command(program, args...).run(ctx)
}

// Close deletes the home folder.
func (u *User) Close() { u.home.stop() }
