// Package containment tests restricted Sessions, `a13n-sandbox do` and `doctor`, through the built binaries.
package containment
