// Package bounds holds the last table of docs/limits.md to the constants in the code.
//
// A row names its constants in a comment, each as DIRECTORY.NAME, and must state the value of each.
// Every package-level constant whose name starts with "max" must be in a row, or else in the test's list of those that bound no input.
package bounds
