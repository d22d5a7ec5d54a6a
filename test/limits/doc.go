// Package limits tests the limits on commands and Sessions, on whichever cgroup
// version the machine has. The script guest runs the same tests on v2.
package limits
