package mcpserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/proto/sharedfile"
	"a13n-sandbox/proto/usertext"
)

const maxMessageBytes = 32 << 20

// stdio is the SDK's, except that a bad line is answered. The SDK would end the server, and with it every job.
func stdio(in io.Reader, out *sharedfile.File) mcp.Transport {
	r, w := io.Pipe()
	go func() { _ = w.CloseWithError(sift(bufio.NewReader(usertext.NewReader(in)), w, out)) }() // never fails
	return &mcp.IOTransport{Reader: r, Writer: out, MaxLineLength: -1}
}

// sift passes messages on to server. It can share client with it: a File takes one Write at a time.
func sift(in *bufio.Reader, server io.Writer, client *sharedfile.File) error {
	for {
		line, whole, err := readLine(in)
		if err != nil {
			return err
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if refusal := judge(line, whole); refusal == nil {
			_, err = server.Write(append(line, '\n'))
		} else {
			answer, _ := json.Marshal(refusal) // a code and a string
			_, err = fmt.Fprintf(client, `{"jsonrpc":"2.0","id":null,"error":%s}`+"\n", answer)
		}
		if err != nil {
			return err
		}
	}
}

// readLine drops what is past maxMessageBytes.
func readLine(in *bufio.Reader) (line []byte, whole bool, err error) {
	for {
		part, err := in.ReadSlice('\n')
		if len(line) <= maxMessageBytes {
			line = append(line, part...)
		}
		if err == nil || errors.Is(err, io.EOF) && len(line) > 0 {
			return line, len(line) <= maxMessageBytes, nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, false, err
		}
	}
}

func judge(line []byte, whole bool) *jsonrpc.Error {
	if !whole {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("a message may have %d MiB: send a large file in parts, or copy it", maxMessageBytes>>20)}
	}
	if !json.Valid(line) {
		return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "a line must be one JSON value"}
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "a line must be one JSON-RPC message: " + err.Error()}
	}
	return nil
}
