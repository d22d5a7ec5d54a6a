package main

import (
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/procfs"
)

func (b *bench) idleGauges() []gauge {
	return []gauge{{name: "Wake-ups of an idle daemon and 10 Sessions in 5 s", unit: "context switches", target: 0, read: b.idleWakeUps}}
}

// idleWakeUps counts for every thread of the daemon and its workers. Each Session has run a command, and has another asleep.
func (b *bench) idleWakeUps() (float64, error) {
	const sessions = 10
	device, pid, err := b.idleDaemon()
	if err != nil {
		return 0, err
	}
	for range sessions {
		session, err := b.openAndRun(device)
		if err == nil {
			_, err = session.ProcessStart(b.ctx, &eipv1.ProcessStartParams{Request: client.Argv("sleep", "600")})
		}
		if err != nil {
			return 0, err
		}
	}
	return familyWakeUps(pid)
}

// familyWakeUps counts for pid and all below it, once they have settled.
func familyWakeUps(pid int) (float64, error) {
	const settling, watching = time.Second, 5 * time.Second
	var totals [2]int64
	for i, pause := range []time.Duration{settling, watching} {
		time.Sleep(pause)
		for _, p := range append(procfs.Descendants(pid), procfs.Process{PID: pid}) {
			switches, err := procfs.ContextSwitches(p.PID)
			if err != nil {
				return 0, err
			}
			totals[i] += switches
		}
	}
	return float64(totals[1] - totals[0]), nil
}
