package ports

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// retryPause is how often a port that is blocked is tried again.
const retryPause = time.Second

// Serve is the relay. It tells on stdout when it has opened all the ports that it can.
func Serve(manager *sandbox.Manager, lockPath string) error {
	ctx, end := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer end()
	// Closing any descriptor of the file would give the lock up, so it is read through this one.
	lock, err := os.OpenFile(lockPath, os.O_RDWR, 0)
	if err != nil {
		return report(err)
	}
	defer lock.Close()
	var o order
	if err := cmp.Or(hold(lock), json.NewDecoder(lock).Decode(&o)); err != nil {
		return report(err)
	}
	found, err := manager.Find(ctx, o.Name)
	if err != nil || found.ID != o.ID {
		return report(cmp.Or(err, sandbox.ErrNotFound))
	}
	connection, err := found.ConnectIfRunning(ctx)
	if err != nil {
		return report(err)
	}
	defer connection.Close()
	var carrying sync.WaitGroup
	defer carrying.Wait()
	defer end()
	blocked := carry(ctx, end, connection.Session, o.Ports, &carrying)
	if err := report(publish(found.Folder(), blocked)); err != nil {
		return err
	}
	for {
		var retry <-chan time.Time
		if !blocked.IsZero() {
			retry = time.After(retryPause)
		}
		select {
		case <-connection.Lost:
			return nil
		case <-ctx.Done():
			return nil
		case <-retry:
		}
		before := len(blocked.Causes)
		if blocked = carry(ctx, end, connection.Session, blocked.Ports, &carrying); len(blocked.Causes) < before {
			_ = publish(found.Folder(), blocked) // at worst, a port that is open is shown as blocked
		}
	}
}

func publish(folder sandbox.Folder, blocked sandbox.Blocked) error {
	if blocked.IsZero() {
		return os.RemoveAll(folder.Path(blockedName))
	}
	text, _ := json.Marshal(blocked) // addresses, numbers and strings cannot fail
	return folder.Write(blockedName, text)
}

func report(err error) error {
	if err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(ready)
	}
	return cmp.Or(err, os.Stdout.Close())
}

// carry starts a goroutine in carrying for each port that opens. One of those calls end if the Session has gone.
func carry(ctx context.Context, end func(), session *client.Session, ports sandbox.Ports, carrying *sync.WaitGroup) (blocked sandbox.Blocked) {
	for _, p := range ports.Published {
		listener, err := Listen(p.Address)
		if err != nil {
			blocked.Published, blocked.Causes = append(blocked.Published, p), append(blocked.Causes, err.Error())
			continue
		}
		carrying.Go(func() {
			Forward(ctx, listener, session, p.Inside, func(err error) {
				if IsSessionGone(err) {
					end()
				}
			})
		})
	}
	for _, p := range ports.Host {
		listener, err := session.Listen(ctx, &eipv1.PortListenParams{Port: uint32(p.Inside)})
		if IsSessionGone(err) {
			end()
		}
		if err != nil {
			blocked.Host, blocked.Causes = append(blocked.Host, p), append(blocked.Causes, wire.AsError(err).GetMessage())
			continue
		}
		carrying.Go(func() {
			defer end()
			reverse(ctx, listener, p.Port)
		})
	}
	return blocked
}
