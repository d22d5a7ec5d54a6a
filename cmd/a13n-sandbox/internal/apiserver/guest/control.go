package guest

import (
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// inputChunkBytes leaves a request far below the daemon's bound.
const inputChunkBytes = 1 << 20

type input struct {
	Stdin []byte `json:"stdin"`
	PTY   []byte `json:"pty"`
}

type inputRequest struct {
	Process selector `json:"process"`
	Input   input    `json:"input"`
}

func (c *call) sendInput(asked *inputRequest) (none connect.Empty, _ error) {
	p, err := c.find(asked.Process)
	if err != nil {
		return none, err
	}
	return none, c.write(p, asked.Input)
}

func (c *call) write(p *process, in input) error {
	for chunk := range slices.Chunk(append(in.Stdin, in.PTY...), inputChunkBytes) {
		for len(chunk) > 0 {
			written, err := p.session.ProcessWriteStdin(c.ctx(), &eipv1.ProcessWriteStdinParams{Handle: p.handle, Data: chunk})
			if err != nil {
				return err
			} else if chunk = chunk[min(uint64(len(chunk)), written.GetAcceptedBytes()):]; len(chunk) > 0 && !written.GetStdinOpen() {
				return connect.Errorf(connect.FailedPrecondition, "the command's stdin is closed")
			}
		}
	}
	return nil
}

type inputEvent struct {
	Start *processRequest `json:"start"`
	Data  *inputRequest   `json:"data"`
}

func (c *call) streamInput(next *inputEvent, stream *connect.Stream[connect.Empty]) error {
	if next.Start == nil {
		return connect.Errorf(connect.InvalidArgument, "the first message must name the process")
	}
	p, err := c.find(next.Start.Process)
	for err == nil {
		c.memory.Release() // the message before has been passed on
		if next, err = connect.ReadFrame[inputEvent](c.r.Body, c.memory); err == nil && next.Data != nil {
			err = c.write(p, next.Data.Input)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return stream.SendWithEnd(connect.Empty{})
}

func (c *call) closeStdin(asked *processRequest) (none connect.Empty, _ error) {
	p, err := c.find(asked.Process)
	if err == nil {
		_, err = p.session.ProcessCloseStdin(c.ctx(), &eipv1.ProcessCloseStdinParams{Handle: p.handle})
	}
	return none, err
}

type resizeRequest struct {
	Process selector  `json:"process"`
	PTY     *terminal `json:"pty"`
}

func (c *call) resize(asked *resizeRequest) (none connect.Empty, _ error) {
	p, err := c.find(asked.Process)
	if size := asked.PTY.size(); err == nil && size != nil {
		_, err = p.session.TerminalResize(c.ctx(), &eipv1.TerminalResizeParams{Handle: p.handle, Rows: size.GetRows(), Columns: size.GetColumns()})
	}
	return none, err
}

type signalRequest struct {
	Process selector `json:"process"`
	// Signal is a name or a number.
	Signal jsontext.Value `json:"signal"`
}

func (c *call) signal(asked *signalRequest) (none connect.Empty, _ error) {
	p, err := c.find(asked.Process)
	if err != nil {
		return none, err
	}
	inspected, err := p.session.ProcessInspect(c.ctx(), &eipv1.ProcessInspectParams{Handle: p.handle})
	if err != nil {
		return none, err
	} else if inspected.GetProcess().GetStatus().GetEndedAt() != nil {
		return none, errNoProcess(asked.Process)
	}
	switch string(asked.Signal) {
	case `"SIGNAL_SIGKILL"`, "9":
		_, err = p.session.ProcessKill(c.ctx(), &eipv1.ProcessKillParams{Handle: p.handle})
	case `"SIGNAL_SIGTERM"`, "15":
		_, err = p.session.ProcessSignal(c.ctx(), &eipv1.ProcessSignalParams{Handle: p.handle, Signal: eipv1.Signal_TERMINATE})
	default:
		err = connect.Errorf(connect.InvalidArgument, "the signal is SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	return none, err
}
