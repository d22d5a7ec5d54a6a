package confine

import "golang.org/x/sys/unix"

// unchangedID is -1, by which a call leaves an ID as it is.
const unchangedID = ^uint32(0)

// feignOwners returns the rules for a user namespace that maps only root.
// Package managers chown files to other accounts and stop if that fails, so such a call succeeds and does nothing.
// A switch of account is left to the kernel, which refuses it: a program must not keep running as root while it believes that it has switched.
func (t callTable) feignOwners() (p program) {
	allow, succeed := answer(unix.SECCOMP_RET_ALLOW), fail(0)
	ifAnother := unless(0, unless(unchangedID, succeed)...)
	for _, call := range t.chowns {
		p = append(p, byArgument(call, argument1Offset, allow, ifAnother, program{load(argument2Offset)}, ifAnother)...)
	}
	p = append(p, byArgument(t.fchownat, argument2Offset, allow, ifAnother, program{load(argument3Offset)}, ifAnother)...)
	// In such a namespace the kernel refuses even root's own groups, which su and sudo set when they run a command as root.
	p = append(p, when(unix.BPF_JEQ, t.setgroups, succeed)...)
	// sudo takes the effective UID 1 while it reads its rules, in case they are on NFS.
	return append(p, byArgument(t.setresuid, argument0Offset, succeed, unless(unchangedID, allow),
		program{load(argument1Offset)}, unless(1, allow), program{load(argument2Offset)}, unless(unchangedID, allow))...)
}
