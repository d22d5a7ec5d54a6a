// Package ways tests the ways into a sandbox and out of it: ports, and OpenSSH's programs.
package ways
