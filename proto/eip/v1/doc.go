// Package eipv1 is the schema of EIP, the protocol that Hosts speak to
// a13n-envd. The .proto files beside this one define every message and method
// once; package wire spells them as JSON for each dialect.
package eipv1
