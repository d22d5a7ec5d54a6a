package drivertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

const orderVariable = "SANDBOX_TEST_ORDER"

// An order is one of the changes, for a child process to make.
type order struct {
	Change, Name, Twin string
	Spec               sandbox.Spec
	// The child gets SIGKILL at the step of that name, or of that number from 1 on.
	KillAtStep  string
	KillAtCount int
}

func (u user) order(change string) order {
	return order{Change: change, Name: u.name, Twin: u.twin, Spec: offline(u.image)}
}

type change func(context.Context, *sandbox.Manager, order) error

var changes = map[string]change{
	"create": func(ctx context.Context, m *sandbox.Manager, o order) error {
		_, err := create(ctx, m, o.Name, o.Spec, marking("new"))
		return err
	},
	"checkpoint": byName(saving),
	"rollback":   byName(rollingBack),
	"reset":      byName(resetting(marking("new"))),
	"reversal": byName(func(ctx context.Context, s *sandbox.Sandbox) error {
		_, err := s.Undo(ctx, sandbox.UndoOptions{})
		return err
	}),
	"delete": byName(deleting),
	"fork": func(ctx context.Context, m *sandbox.Manager, o order) error {
		return byName(func(ctx context.Context, s *sandbox.Sandbox) error {
			_, err := s.Fork(ctx, o.Twin)
			return err
		})(ctx, m, o)
	},
	"restart": byName(func(ctx context.Context, s *sandbox.Sandbox) error {
		if err := s.Stop(ctx); err != nil {
			return err
		}
		sandbox.Step(ctx, "stopped")
		connection, err := s.Connect(ctx, sandbox.Use{})
		if err == nil {
			connection.Close()
		}
		return err
	}),
	"once": func(ctx context.Context, m *sandbox.Manager, o order) error {
		o.Spec.Once = &sandbox.Once{Argv: []string{"sh"}}
		plan, err := m.Plan(ctx, o.Spec, nil)
		if err != nil {
			return err
		}
		connection, remove, err := m.Once(ctx, plan, sandbox.Use{Commands: true})
		if err != nil {
			return err
		}
		return errors.Join(marking("new")(ctx, connection.Session), remove())
	},
}

func byName(act command) change {
	return func(ctx context.Context, m *sandbox.Manager, o order) error {
		s, err := m.Find(ctx, o.Name)
		if err != nil {
			return err
		}
		return act(ctx, s)
	}
}

// Main is the TestMain of a driver's package, whose program is also the suite's child processes.
func Main(m *testing.M, open Opener) {
	userns.Dispatch()
	text := os.Getenv(orderVariable)
	if text == "" {
		m.Run()
	} else if err := obey(text, open); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func obey(text string, open Opener) error {
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	var steps atomic.Int64
	ctx := sandbox.Observe(context.Background(), sandbox.Observer{Step: func(step string) {
		if int(steps.Add(1)) == o.KillAtCount || step == o.KillAtStep {
			fmt.Print(step)
			panic(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
	}})
	return changes[o.Change](ctx, newManager(open), o)
}

// spawn returns the step at which the child was killed, or "" if it has made the change.
func spawn(o order) (step string, _ error) {
	text, err := json.Marshal(o)
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	child := exec.Command("/proc/self/exe")
	child.Env, child.Stderr = append(child.Environ(), orderVariable+"="+string(text), "GORACE=atexit_sleep_ms=0"), &stderr
	printed, err := child.Output()
	if err != nil && (len(printed) == 0 || err.Error() != "signal: killed") {
		return "", fmt.Errorf("%s in a child process: %w: %s", o.Change, err, &stderr)
	}
	return string(printed), nil
}
