package main

import (
	"errors"
	"os"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/internal/procfs"
)

func (b *bench) idleMemory() (_ []footprint, err error) {
	const furtherSessions = 20
	cmd := b.daemon("idle")
	device, err := client.Start(b.ctx, cmd, client.Options{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	daemon, err := procfs.Memory(cmd.Process.Pid, "status", "VmRSS")
	if err != nil {
		return nil, err
	}
	rows := []footprint{{"idle daemon, RSS", daemon, 13 << 20}}
	var totals [2]int64
	for i, sessions := range []int{1, furtherSessions} {
		for range sessions {
			if _, err := b.openAndRun(device); err != nil {
				return nil, err
			}
		}
		totals[i], err = familyPSS(cmd.Process.Pid)
		if errors.Is(err, os.ErrPermission) {
			return rows, unavailable("only a fully privileged root can read a Session's PSS")
		}
		if err != nil {
			return nil, err
		}
	}
	return append(rows, footprint{"each further Session, PSS", (totals[1] - totals[0]) / furtherSessions, 4 << 20}), nil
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
