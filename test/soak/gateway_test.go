//go:build linux

package soak

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

// findGateway knows it by its raw socket, the only one in the worker's network namespace.
func (p *player) findGateway() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gateway != nil || p.worker == nil {
		return
	}
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/raw", p.worker.Pid))
	const inodeColumn = 9
	_, row, _ := strings.Cut(string(table), "\n")
	if columns := strings.Fields(row); len(columns) > inodeColumn {
		for _, pid := range harness.Gateways(p.daemon.Cmd.Process.Pid) {
			if slices.Contains(slices.Collect(maps.Values(procfs.Descriptors(pid))), "socket:["+columns[inodeColumn]+"]") {
				p.gateway, _ = os.FindProcess(pid) // which never fails on Linux
			}
		}
	}
}

// killGateway takes only one that has served. One that dies as it starts is replaced.
func (p *player) killGateway() (sent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gateway == nil || p.isOffline {
		return false
	}
	p.isOffline = true
	return p.gateway.Kill() == nil
}

func (p *player) hasLostGateway() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.isOffline
}

// replaceOffline checks that the Host is told of the gateway's end, and that the Session has no network but still runs commands. Then it opens another.
func (p *player) replaceOffline(ctx context.Context) error {
	_, err := p.EgressDecisions(ctx, &eipv1.EgressDecisionsParams{AfterSequence: 1 << 40, WaitMs: uint64(harness.Patience.Milliseconds())})
	if err == nil {
		return fmt.Errorf("%w: the gateway's end went untold", errWrong)
	} else if wire.TypeOf(err) != eipv1.ErrorType_PROVIDER_UNAVAILABLE {
		return err
	}
	if err := p.expectRun(ctx, "curl -s http://plain.test/hello/; echo $?", nil, "6\n"); err != nil {
		return err
	}
	return p.reopen(ctx)
}
