package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

const noteFormat = 1

// A note is what a Fleet stores with a sandbox. It has one of the two.
type note struct {
	Format   int       `json:"format"`
	Lease    *Lease    `json:"lease,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

// A Lease is the terms on which a sandbox is lent.
type Lease struct {
	Terms
	// AccessToken opens its commands and files, and TrafficToken its ports.
	AccessToken  string    `json:"access_token"`
	TrafficToken string    `json:"traffic_token"`
	Started      time.Time `json:"started"`
	// Ends is when it is deleted or paused, unless it is paused already.
	Ends time.Time `json:"ends"`
	// Expires is the end of its lifetime. That of its Spec may be later, if it was a spare, and holds if this is zero.
	Expires time.Time `json:"expires,omitzero"`
	// Paused is zero while it runs. Cold says that the pause has ended its processes.
	Paused time.Time `json:"paused,omitzero"`
	Cold   bool      `json:"cold,omitempty"`
}

// Terms are the part of a Lease that its owner chooses, and that a fork takes.
type Terms struct {
	Owner    string `json:"owner"`
	Template string `json:"template"`
	// RetryKey, if set, makes a second request with it return the first one's sandbox.
	RetryKey string            `json:"retry_key,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Defaults
	Network Network `json:"network,omitzero"`
	// PrivatePorts keeps its ports from those who have neither token.
	PrivatePorts bool `json:"private_ports,omitempty"`
	// PortHost, if set, is the Host header of requests to its ports, with ${PORT} for the port.
	PortHost string `json:"port_host,omitempty"`
	// AutoPause pauses it when its time ends, and with ColdPause ends its processes then. AutoResume lets traffic resume it.
	AutoPause  bool `json:"auto_pause,omitempty"`
	ColdPause  bool `json:"cold_pause,omitempty"`
	AutoResume bool `json:"auto_resume,omitempty"`
	// Retention, unless nil, is how long it lasts once it is paused.
	Retention *time.Duration `json:"retention,omitempty"`
}

// Defaults are what a command gets unless it asks for something else. An empty one is the image's.
type Defaults struct {
	Variables map[string]string `json:"variables,omitempty"`
	User      string            `json:"user,omitempty"`
	Directory string            `json:"directory,omitempty"`
}

// IsPaused reports whether the sandbox takes no commands.
func (l Lease) IsPaused() bool { return !l.Paused.IsZero() }

// readNote returns nil for a sandbox that has none.
func readNote(box *sandbox.Sandbox) (*note, error) {
	if box.Err != nil && !errors.Is(box.Err, sandbox.ErrLost) { // its owner is told at the next request
		return nil, box.Err
	}
	text, err := box.Note()
	if err != nil || text == nil {
		return nil, err
	}
	n := new(note)
	switch err := json.Unmarshal(text, n); {
	case n.Format > noteFormat:
		return nil, fmt.Errorf("its format %d takes a later a13n-sandbox", n.Format)
	case err != nil || (n.Lease == nil) == (n.Snapshot == nil):
		return nil, errors.New("the server's note of it is damaged") // the decoder's message could quote a token
	default:
		return n, nil
	}
}

func (n note) store(ctx context.Context, box *sandbox.Sandbox) error {
	n.Format = noteFormat
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return box.SetNote(ctx, text)
}
