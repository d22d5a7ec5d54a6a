// Package wire is EIP as it travels: the method table, the JSON codec and its
// dialects, the JSON-RPC envelope, binary data frames and stdio framing.
//
// The table and the codec are driven by the options in eip/v1/options.proto,
// so a new method or field needs no code here.
package wire
