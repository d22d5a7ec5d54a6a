package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"a13n-sandbox/daemon/carrier/websocket/outbound"
	"a13n-sandbox/proto/wsconn"
)

const (
	pairingPatience = 10 * time.Minute
	maxReplyBytes   = 64 << 10
	maxMessageBytes = 512
)

// A reply is any of a Host's answers to a request for pairing.
type reply struct {
	Status string `json:"status"`
	registration

	Challenge struct {
		VerificationCode string `json:"verification_code"`
	} `json:"challenge"`
	ApprovalURL      string  `json:"approval_url"`
	PollAfterSeconds float64 `json:"poll_after_seconds"`

	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// A pairing asks a Host for approval until it has an answer.
type pairing struct {
	host      *savedHost
	transport *http.Transport
	terminal  io.Writer
	backoff   outbound.Backoff
	// waitingFor is what the user was last told.
	waitingFor string
}

// pair returns once the Host's approval is saved.
func pair(ctx context.Context, host *savedHost, terminal io.Writer) error {
	transport, err := outbound.NewTransport(host.caFile())
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, pairingPatience)
	defer cancel()

	p := &pairing{host: host, transport: transport, terminal: terminal}
	for ctx.Err() == nil {
		delay, err := p.poll(ctx)
		if err != nil {
			return fmt.Errorf("cannot pair with %s: %w", host.base, err)
		}
		if host.Registration != nil {
			say(terminal, "Approved.")
			return nil
		}
		outbound.Sleep(ctx, delay)
	}
	return fmt.Errorf("%s gave no approval in %.0f minutes: run this again, and the code will be the same", host.base, pairingPatience.Minutes())
}

// poll asks once, and returns how long to wait before the next time.
func (p *pairing) poll(ctx context.Context) (time.Duration, error) {
	status, body, err := p.request(ctx)
	var answer reply
	malformed := len(body) > maxReplyBytes || json.Unmarshal(body, &answer) != nil
	switch {
	case ctx.Err() != nil:
		return 0, nil
	case err != nil:
		return p.failed(err)
	case status/100 != 2:
		return p.failed(p.refusal(status, answer))
	case !malformed && answer.Status == "approved" && answer.ResourceID != "":
		return 0, p.host.register(answer.registration)
	case !malformed && answer.Status == "pending":
		return p.pending(answer)
	default:
		return 0, fmt.Errorf("its answer is not a pairing reply in JSON of at most %d bytes: is that the Host's URL?", maxReplyBytes)
	}
}

// request goes straight to the transport, which follows no redirect.
func (p *pairing) request(ctx context.Context) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, outbound.Patience)
	defer cancel()
	if body, err = json.Marshal(map[string]string{"device_id": p.host.deviceID, "name": p.host.Name}); err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.host.base.String()+"api/envd/pair", bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+p.host.credential)
	request.Header.Set("Content-Type", "application/json")
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	return response.StatusCode, body, err
}

func (p *pairing) pending(answer reply) (time.Duration, error) {
	code := verificationCode(p.host.credential)
	if answer.Challenge.VerificationCode != code {
		return 0, errors.New("its verification code does not follow from this Device's credential, so approving it would admit another Device")
	}
	if p.isNews("approval") {
		say(p.terminal, "Approve %q at %s if it shows the same code. Verification code: %s", p.host.Name, p.host.base, code)
		if page := approvalURL(p.host.base, answer.ApprovalURL); page != "" {
			say(p.terminal, "Open: %s", p.quote(page))
		}
	}
	p.backoff = outbound.Backoff{}
	return time.Duration(min(max(answer.PollAfterSeconds, 1), 10) * float64(time.Second)), nil
}

// verificationCode is what a Host derives from a credential, and shows to whoever approves.
func verificationCode(credential string) string {
	digits := strings.ToUpper(digest(credential)[24:32])
	return digits[:4] + "-" + digits[4:]
}

func (p *pairing) failed(err error) (time.Duration, error) {
	transient, err := outbound.Assess(p.host.base, err)
	if !transient {
		return 0, err
	}
	if p.isNews(err.Error()) {
		say(p.terminal, "Waiting for %s: %s", p.host.base, p.quote(err.Error()))
	}
	return p.backoff.Next(), nil
}

func (p *pairing) isNews(waitingFor string) bool {
	defer func() { p.waitingFor = waitingFor }()
	return waitingFor != p.waitingFor
}

func (p *pairing) refusal(status int, answer reply) error {
	var err error = wsconn.StatusError(status)
	if message := answer.Error.Message; message != "" {
		err = fmt.Errorf("%w (%s)", err, p.quote(message))
	}
	switch {
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: it offers no pairing at that URL", err)
	case answer.Error.Code == "device_revoked", status == http.StatusConflict:
		return fmt.Errorf("%w. %s", err, p.host.howToPairAgain())
	default:
		return err
	}
}

// quote makes a Host's text safe to show: without the credential, of bounded length, and printable.
func (p *pairing) quote(text string) string {
	text = strings.ReplaceAll(text, p.host.credential, "[credential]")
	return outbound.Printable(strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], ""))
}
