package egress

import (
	"context"

	"a13n-sandbox/egress/internal/intercept"
)

// A Message is a request, or a message of a client's WebSocket, on its way to an intercepted host.
type Message = intercept.Message

// BeforeSending has g call hook, and wait for it, before it passes on each Message that the policy allows.
// Calls may be concurrent. Update and Close wait for them, so hook must return soon after ctx ends. A nil hook ends the calls.
func (g *Gateway) BeforeSending(hook func(ctx context.Context, message Message)) {
	g.sending.Store(&hook)
}

func (g *Gateway) announce(ctx context.Context, message Message) {
	if hook := g.sending.Load(); hook != nil && *hook != nil {
		(*hook)(ctx, message)
	}
}
