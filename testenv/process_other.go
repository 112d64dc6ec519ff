//go:build !linux

package testenv

import "syscall"

// tieToParent has no parent-death signal to ask for here. The child stays in our process group, where
// at least Ctrl-C reaches it.
func tieToParent(*syscall.SysProcAttr, syscall.Signal) {}
