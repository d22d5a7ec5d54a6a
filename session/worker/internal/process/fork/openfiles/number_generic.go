//go:build arm64 || riscv64 || loong64

package openfiles

const sysPrlimit = 261
