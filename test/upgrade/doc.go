// Package upgrade opens, with today's programs, what users stored with the last release.
package upgrade
