package testenv

import "syscall"

// tieToParent has the kernel signal the child when we die, however we die. That makes it safe to give
// the child its own process group, so Ctrl-C reaches only us and we choose the order of stopping.
func tieToParent(attr *syscall.SysProcAttr, signal syscall.Signal) {
	attr.Pdeathsig = signal
	attr.Setpgid = true
}
