package apiserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/trail"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	maxHeaderBytes = 16 << 10
	// drainPatience is how long the requests under way have when the server is told to stop.
	drainPatience = 2 * time.Second
)

// serve returns once ctx has ended.
func (f *flags) serve(ctx context.Context, out io.Writer) error {
	if err := f.settle(); err != nil {
		return err
	}
	ctx = sandbox.Observe(ctx, sandbox.Observer{Build: os.Stderr, Warn: confirm.Warn})
	folder, unlock, err := lockFolder()
	if err != nil {
		return err
	}
	defer unlock()
	s := &server{
		uploadKey: rand.Text(), patience: f.patience, tenants: map[*fleet.Link]*tenant{}, counts: counts{requests: map[string]tally{}},
		maxRequests: int(f.maxRequests), idle: idleConns{most: int(f.maxRequests) / 2, positions: map[net.Conn]*position{}},
	}
	var ownKey string
	if s.keys, ownKey, err = loadKeys(f.keys, folder); err != nil {
		return err
	}
	listener, url, err := f.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if s.audit, err = openAudit(cmp.Or(f.audit, folder.Path("audit.log"))); err != nil {
		return err
	}
	failed := make(chan error, 2)
	closeFleet, err := s.openFleet(ctx, f, folder, func(lost error) { failed <- lost })
	if err != nil {
		return err
	}
	defer closeFleet()
	s.domain = f.domain
	s.addRoutes()

	fmt.Fprintf(out, "export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%[1]s\n", url)
	if ownKey != "" {
		fmt.Fprintf(out, "export E2B_API_KEY=%s\n", ownKey)
	} else {
		fmt.Fprintln(out, "# and E2B_API_KEY, which is the key that you gave")
	}
	// The HTTP server, proxy and client would log what strangers and sandboxes send.
	log.SetOutput(io.Discard)
	web := &http.Server{
		Handler: s, ReadHeaderTimeout: f.patience, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ConnContext: s.idle.add, ConnState: s.idle.follow,
	}
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainPatience)
	defer cancel()
	_ = web.Shutdown(ctx) // a command's stream outlasts it
	return web.Close()
}

// lockFolder returns the server's own, which no sandbox can reach. Two servers would each end the other's sandboxes.
func lockFolder() (_ sandbox.Folder, unlock func(), _ error) {
	data, err := hostpath.Data()
	if err != nil {
		return "", nil, err
	}
	path := filepath.Join(data, "serve")
	lock, err := hostfile.OpenLock(filepath.Join(path, "lock"))
	if err != nil {
		return "", nil, err
	}
	if err := hostfile.TryLock(lock); err != nil {
		return "", nil, errors.Join(fmt.Errorf("another server of yours has %s: stop it, or give this one its own XDG_DATA_HOME", path), lock.Close())
	}
	return sandbox.Folder(path), func() { _ = lock.Close() }, nil
}

// openFleet calls lose if another server takes the sandboxes over.
func (s *server) openFleet(ctx context.Context, f *flags, folder sandbox.Folder, lose func(error)) (closeFleet func(), _ error) {
	manager, err := drivers.Open()
	if err != nil {
		return nil, err
	}
	// Planned once, so that a driver or a limit that cannot be had stops the server and not each request.
	plan, err := manager.Plan(ctx, f.options(f.driver, sandbox.Abilities{}).Spec, nil)
	if err == nil {
		s.machine, err = manager.Abilities(ctx, plan.Driver)
	}
	if err != nil {
		return nil, err
	}
	if can := s.machine; !can.LimitsMemory && !f.lifted.Memory {
		confirm.Warn("sandboxes have no limit on memory or processes: " + can.WhyNoLimit)
	} else if !can.LimitsPIDs && !f.lifted.PIDs {
		confirm.Warn("sandboxes have no limit on processes: " + can.WhyNoLimit)
	}
	if why := s.machine.WhyOnlyRoot; why != "" {
		confirm.Warn("commands run as root, and the account user cannot be used: " + why)
	}
	options := f.options(plan.Driver, s.machine)
	options.Manager, options.Failed = manager.Only(plan.Driver), exit.Complain
	machine, _ := os.Hostname() // the folder alone tells most servers apart
	options.Mark = fmt.Sprintf("%.6x", sha256.Sum256([]byte(machine+" "+string(folder))))
	options.Share = f.shareAmong(s.keys.countOwners())
	options.Uploads = fleet.Uploads{Directory: folder.Path("uploads"), Share: options.Share}
	options.Ended = func(id, owner, cause string) {
		s.audit.write(&trail.Record{
			Time: time.Now().UTC(), Principal: principalOf("key", owner), Session: id,
			Action: "sandbox.end", Target: cause, Result: "allowed", Profile: plan.Driver, Outcome: "succeeded",
		})
	}
	release, err := manager.Claim(ctx, plan.Driver, lose)
	if err != nil {
		return nil, err
	} else if s.fleet, err = fleet.Open(ctx, options); err != nil {
		release()
		return nil, err
	}
	return func() {
		s.fleet.Close()
		release()
	}, nil
}
