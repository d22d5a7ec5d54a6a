package main

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// floorBufferBytes is what a floor reads at once, as cat does.
const floorBufferBytes = 128 << 10

var withExtensions = client.Options{Version: eipv1.Version_EIP_0_4, Extensions: true}

// bulkFile returns the path of a file in memory that holds the bytes to transfer.
func (b *bench) bulkFile() (string, error) {
	data, path, _, err := b.bulk()
	if err != nil {
		return "", err
	}
	return path, os.WriteFile(path, data, 0o644)
}

// A counter discards what is written to it.
type counter struct{ bytes int }

func (c *counter) Write(p []byte) (int, error) {
	c.bytes += len(p)
	return len(p), nil
}

// whole makes a trial of a copy, which must deliver every byte.
func (b *bench) whole(copyTo func(io.Writer) error) trial {
	return timed(func() error {
		var got counter
		if err := copyTo(&got); err != nil || got.bytes == b.transferBytes {
			return err
		}
		return fmt.Errorf("%d of %d bytes came", got.bytes, b.transferBytes)
	})
}

func drain(w io.Writer, r io.Reader) error {
	// Bare, a file cannot take the copy over with a smaller buffer of its own.
	_, err := io.CopyBuffer(w, struct{ io.Reader }{r}, make([]byte, floorBufferBytes))
	return err
}

func (b *bench) pushedStdout() (ours, floor trial, err error) {
	path, err := b.bulkFile()
	if err != nil {
		return nil, nil, err
	}
	device, err := client.Start(b.ctx, b.daemon("pushed"), withExtensions)
	if err != nil {
		return nil, nil, err
	}
	b.cleanups = append(b.cleanups, device.Close)
	session, err := device.OpenSession(b.ctx, client.SessionOptions{})

	ours = b.whole(func(w io.Writer) error {
		_, err := session.Run(b.ctx, client.Argv("cat", path), client.Streams{Stdout: w})
		return err
	})
	floor = b.whole(func(w io.Writer) error {
		cat := exec.Command("cat", path)
		stdout, err := cat.StdoutPipe()
		if err == nil {
			err = cat.Start()
		}
		if err != nil {
			return err
		}
		return errors.Join(drain(w, stdout), cat.Wait())
	})
	return ours, floor, err
}

func (b *bench) unhashedDownload() (ours, floor trial, err error) {
	path, err := b.bulkFile()
	if err != nil {
		return nil, nil, err
	}
	device, err := b.dialHTTP()
	if err != nil {
		return nil, nil, err
	}
	b.cleanups = append(b.cleanups, device.Close)
	session, err := device.OpenSession(b.ctx, client.SessionOptions{})

	ours = b.whole(func(w io.Writer) error {
		_, err := session.Download(b.ctx, w, &eipv1.FileOpenReaderParams{Path: path, SkipDigest: true})
		return err
	})
	floor = b.whole(func(w io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return drain(w, file)
	})
	return ours, floor, err
}

// dialHTTP starts a daemon that listens on loopback.
func (b *bench) dialHTTP() (*client.Device, error) {
	token, tokenFile := rand.Text(), filepath.Join(b.scratch, "token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return nil, err
	}
	cmd := b.daemon("http")
	cmd.Env = append(cmd.Env, "A13N_ENVD_TRANSPORT=http", "A13N_ENVD_HTTP_BIND=127.0.0.1:0",
		"A13N_ENVD_HTTP_PLAINTEXT_SCOPE=loopback", "A13N_ENVD_HTTP_CREDENTIAL_FILE="+tokenFile)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, cmd.Wait, func() error { return cmd.Process.Signal(syscall.SIGTERM) })

	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		var entry struct{ Address string }
		if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Address != "" {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return client.Dial(b.ctx, client.Endpoint{URL: "http://" + entry.Address, Token: token}, withExtensions)
		}
	}
	return nil, fmt.Errorf("the daemon did not listen: %s", last)
}
