// Package interactive tests terminals, pushed output, forwarding, folder copy and watches, on the built binaries.
package interactive
