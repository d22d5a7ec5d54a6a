package client

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"

	"a13n-sandbox/proto/wire"
	"a13n-sandbox/proto/wsconn"
)

// Accept takes the reverse WebSocket of a daemon that presents token, and
// greets it. The request's context bounds only the greeting: the Device
// outlives the handler. When Accept fails it has answered the request.
func Accept(w http.ResponseWriter, r *http.Request, token string, options Options) (*Device, error) {
	// Digests are compared so that the time taken does not tell the token's length.
	want, got := sha256.Sum256([]byte("Bearer "+token)), sha256.Sum256([]byte(r.Header.Get("Authorization")))
	if token == "" || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusUnauthorized)
		return nil, errors.New("the daemon's token is missing or wrong")
	}
	conn, err := wsconn.Accept(w, r, wire.MessageLimits{ControlBytes: maxMessageBytes, DataBytes: maxMessageBytes})
	if err != nil {
		return nil, errConnection(err)
	}
	device, err := Connect(r.Context(), conn, options)
	if errors.Is(err, context.Canceled) { // as net/http has it when the connection breaks
		return nil, errConnection(err)
	}
	return device, err
}
