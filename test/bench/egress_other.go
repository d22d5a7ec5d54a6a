//go:build !linux

package main

func (*bench) throughGateway() (ours, floor trial, err error) {
	return nil, nil, unavailable("it needs Linux")
}
