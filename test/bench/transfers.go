package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func (b *bench) transferCases() []benchCase {
	size := fmt.Sprintf("%d MiB", b.transferBytes>>20)
	return []benchCase{
		{name: size + " of pushed stdout", floorName: "`cat` through a pipe", rate: true, target: 0.45, prepare: b.pushedStdout},
		{name: "Download of " + size + " from tmpfs", floorName: "SHA-256 of it", rate: true, target: 0.7, prepare: b.download},
		{name: "Upload of " + size + " to tmpfs", floorName: "SHA-256 of it", rate: true, target: 0.7, prepare: b.upload},
		{name: "Download of " + size + " over HTTP, with `skip_digest`", floorName: "Reading the file", rate: true, target: 0.6, prepare: b.unhashedDownload},
		{name: "`curl` of " + size + " through the egress gateway", floorName: "The same without it", rate: true, target: 0.6, prepare: b.throughGateway},
	}
}

// bulk returns the bytes to transfer, a path in memory for them, and the floor of hashing them.
func (b *bench) bulk() (data []byte, path string, floor trial, err error) {
	directory, err := b.directory(b.tmpfs)
	if err != nil {
		return nil, "", nil, err
	}
	data = make([]byte, b.transferBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data, filepath.Join(directory, "bulk"), timed(func() error {
		_, err := sha256.New().Write(data)
		return err
	}), nil
}

func (b *bench) download() (ours, floor trial, err error) {
	data, path, floor, err := b.bulk()
	if err != nil {
		return nil, nil, err
	}
	return timed(func() error {
		_, err := b.session.Download(b.ctx, io.Discard, &eipv1.FileOpenReaderParams{Path: path})
		return err
	}), floor, os.WriteFile(path, data, 0o644)
}

func (b *bench) upload() (ours, floor trial, err error) {
	data, path, floor, err := b.bulk()
	return func() (time.Duration, error) {
		start := time.Now()
		if _, err := b.session.Upload(b.ctx, bytes.NewReader(data), &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_CREATE}); err != nil {
			return 0, err
		}
		took := time.Since(start)
		return took, os.Remove(path)
	}, floor, err
}
