// Package client is the Go client of EIP, the protocol of a13n-envd.
//
// [Start] launches a daemon, [Dial] reaches one over HTTP or gRPC, [Accept] takes
// one's reverse WebSocket, and [Connect] any other connection. Each
// gives a [Device], which opens a [Session]. Both have a typed method for each
// of EIP's; a Session adds [Session.Run], [Session.Download] and
// [Session.Upload]. All are safe for concurrent use.
//
// When the daemon refuses a call, the error's chain has an [*eipv1.Error];
// [wire.TypeOf] gives its type. When the connection fails it has
// [ErrDisconnected], and the call may or may not have run. The client never
// retries by itself: to make a call safe to repeat, give it an operation ID.
package client
