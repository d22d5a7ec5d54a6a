package main

import (
	"errors"
	"os"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/internal/procfs"
)

const mebibyte = 1 << 20

func (b *bench) memoryGauges() []gauge {
	return []gauge{
		{name: "Memory of the idle daemon, RSS", unit: "MiB", target: 11, read: b.daemonMemory},
		{name: "Memory of each further Session, PSS", unit: "MiB", target: 1.5, read: b.sessionMemory},
	}
}

// idleDaemon starts a daemon that lasts until the row is done.
func (b *bench) idleDaemon() (_ *client.Device, pid int, _ error) {
	cmd := b.daemon("idle")
	device, err := client.Start(b.ctx, cmd, client.Options{})
	if err != nil {
		return nil, 0, err
	}
	b.cleanups = append(b.cleanups, device.Close)
	return device, cmd.Process.Pid, nil
}

func (b *bench) daemonMemory() (float64, error) {
	_, pid, err := b.idleDaemon()
	if err != nil {
		return 0, err
	}
	rss, err := procfs.Memory(pid, "status", "VmRSS")
	return float64(rss) / mebibyte, err
}

// sessionMemory is what the daemon and all below it grow by for a Session that has run a command.
func (b *bench) sessionMemory() (float64, error) {
	const furtherSessions = 20
	device, pid, err := b.idleDaemon()
	if err != nil {
		return 0, err
	}
	var totals [2]int64
	for i, sessions := range []int{1, furtherSessions} {
		for range sessions {
			if _, err := b.openAndRun(device); err != nil {
				return 0, err
			}
		}
		totals[i], err = familyPSS(pid)
		if errors.Is(err, os.ErrPermission) {
			return 0, unavailable("only a fully privileged root can read a Session's PSS")
		}
		if err != nil {
			return 0, err
		}
	}
	return float64(totals[1]-totals[0]) / furtherSessions / mebibyte, nil
}

func familyPSS(pid int) (total int64, err error) {
	for _, p := range append(procfs.Descendants(pid), procfs.Process{PID: pid}) {
		pss, err := procfs.Memory(p.PID, "smaps_rollup", "Pss")
		if err != nil {
			return 0, err
		}
		total += pss
	}
	return total, nil
}
