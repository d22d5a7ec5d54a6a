// Package wine tests the CLI on machines that are not like its sandboxes: the Windows build under Wine,
// and the Linux build in a folder on exFAT, which ignores case. Run it with make test-wine.
package wine
