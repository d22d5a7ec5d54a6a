// Package review tests diff and apply through the built CLI, on each driver.
package review
