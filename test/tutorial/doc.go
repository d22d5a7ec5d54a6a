// Package tutorial runs the commands of docs/tutorial.md as an ordinary account, and compares what they print with the page.
package tutorial
