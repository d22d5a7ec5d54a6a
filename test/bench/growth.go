package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// flat allows for the difference between two daemons that do the same.
const flat = 1.2

// A call is made on the Session that it is given.
type call func(*client.Session) error

// growthCases compare a daemon that has much to keep with one that has little.
func (b *bench) growthCases() []benchCase {
	const alone, fresh = "The same with one Session", "The same on a new daemon"
	return []benchCase{
		{name: "Growth: `file.stat` with 100 Sessions", floorName: alone, target: flat, prepare: b.among(100, b.statTrue)},
		{name: "Growth: `file.stat` with 1,000 Sessions", floorName: alone, target: flat, prepare: b.among(1000, b.statTrue)},
		{name: "Growth: `shell.exec` with 1,000 Sessions", floorName: alone, target: flat, prepare: b.among(1000, b.runTrue)},
		{name: "Growth: `file.mkdir` after 100,000 of them", floorName: fresh, target: flat, prepare: b.after(100_000, b.keepDirectory)},
		{name: "Growth: `shell.exec` after 20,000 of them", floorName: fresh, target: flat, prepare: b.after(20_000, b.runTrue)},
		{name: "Growth: last page of `file.find` in 50,000 files", floorName: "The same in 5,000", target: 10 * flat, prepare: b.lastPages},
	}
}

// sessionsOn starts a daemon that lasts until the row is done, and returns the last of its n Sessions. Each has run a command.
func (b *bench) sessionsOn(name string, n int) (last *client.Session, _ error) {
	device, err := client.Start(b.ctx, b.daemon(name), client.Options{})
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, device.Close)
	for i := 0; i < n && err == nil; i++ {
		last, err = b.openAndRun(device)
	}
	return last, err
}

func (b *bench) againstNewDaemon(grown *client.Session, c call) (ours, floor trial, err error) {
	plain, err := b.sessionsOn("new", 1)
	return timed(func() error { return c(grown) }), timed(func() error { return c(plain) }), err
}

func (b *bench) among(sessions int, c call) func() (ours, floor trial, err error) {
	return func() (ours, floor trial, err error) {
		crowded, err := b.sessionsOn("grown", sessions)
		if err != nil {
			return nil, nil, err
		}
		return b.againstNewDaemon(crowded, c)
	}
}

func (b *bench) after(calls int, c call) func() (ours, floor trial, err error) {
	return func() (ours, floor trial, err error) {
		aged, err := b.sessionsOn("grown", 1)
		batch := inParallel(func() error { return c(aged) })
		for made := 0; made < calls && err == nil; made += inFlight * commandsEach {
			_, err = batch()
		}
		if err != nil {
			return nil, nil, err
		}
		return b.againstNewDaemon(aged, c)
	}
}

// keepDirectory is the cheapest call that leaves a record in the ledger.
func (b *bench) keepDirectory(session *client.Session) error {
	_, err := session.FileMkdir(b.ctx, &eipv1.FileMkdirParams{Path: b.scratch, ExistOk: true})
	return err
}

func (b *bench) lastPages() (ours, floor trial, err error) {
	ours, largeErr := b.lastPage(500)
	floor, smallErr := b.lastPage(50)
	return ours, floor, errors.Join(largeErr, smallErr)
}

// lastPage makes a tree of directories that hold a page of files each.
func (b *bench) lastPage(directories int) (trial, error) {
	const page = 100
	root, err := b.directory(b.tmpfs)
	for i := 0; i < directories*page && err == nil; i++ {
		directory := filepath.Join(root, strconv.Itoa(i/page))
		err = errors.Join(os.MkdirAll(directory, 0o755), os.WriteFile(filepath.Join(directory, strconv.Itoa(i)+".txt"), nil, 0o644))
	}
	params := &eipv1.FileFindParams{Root: root, Pattern: "*.txt", Offset: uint64(directories-1) * page, MaxResults: new(uint32(page))}
	return timed(func() error {
		found, err := b.session.FileFind(b.ctx, params)
		if err == nil && (len(found.GetEntries()) != page || found.GetHasMore()) {
			return fmt.Errorf("the page has %d entries, or is not the last", len(found.GetEntries()))
		}
		return err
	}), err
}
