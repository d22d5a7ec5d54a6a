//go:build !linux

package main

import "os/exec"

func ordinaryStarter(string) (func(*exec.Cmd) error, error) {
	return nil, unavailable("native sandboxes need Linux")
}
