package mcpserver

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/text"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	progressInterval = 500 * time.Millisecond
	// lineBytes is the most of a line that a notification or a list shows.
	lineBytes = 200
)

// A progress is what a call has to say of itself while it lasts.
type progress struct {
	mu     sync.Mutex
	status func() string
	tail   []byte
}

// show makes status the source of messages.
func (p *progress) show(status func() string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = status
}

// Write makes the last line the message.
func (p *progress) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail = append(p.tail, data[max(len(data)-lineBytes, 0):]...)
	p.tail = p.tail[max(len(p.tail)-lineBytes, 0):]
	return len(data), nil
}

// observe makes a build's output the source of messages.
func (p *progress) observe(ctx context.Context) context.Context {
	return sandbox.Observe(ctx, sandbox.Observer{Build: p, Warn: confirm.Warn})
}

func (p *progress) message() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status != nil {
		return p.status()
	}
	return lastLine(p.tail)
}

// notify sends notifications, if the request asks for them, until stop returns. They count seconds.
func (p *progress) notify(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	done, began := make(chan struct{}), time.Now()
	var sending sync.WaitGroup
	sending.Go(func() {
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				params := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Seconds(), Message: p.message()}
				_ = request.Session.NotifyProgress(ctx, params) // a client that has left ends the call too
			}
		}
	})
	return func() {
		close(done)
		sending.Wait()
	}
}

// lastLine is given the end of a stream.
func lastLine(tail []byte) string {
	tail = bytes.TrimSpace(text.TrimPartialEnd(text.TrimPartialStart(tail)))
	line, _ := text.Escape(tail[bytes.LastIndexAny(tail, "\r\n")+1:])
	return line
}
