package target

import (
	"cmp"
	"context"
	"errors"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// Chosen reports whether a flag has named the target.
func (f *Flags) Chosen() bool { return f.Named() || f.unnamed() }

func (f *Flags) unnamed() bool {
	return f.local || f.via != "" || f.remote != remote{} || f.session != ""
}

// Named reports whether the target is a named sandbox.
func (f *Flags) Named() bool { return f.name != nil }

// SandboxName is empty unless the target is a named sandbox.
func (f *Flags) SandboxName() string { return *cmp.Or(f.name, new(string)) }

// Name makes a named sandbox the target.
func (f *Flags) Name(name string) { f.name = &name }

// TakeName takes the first argument as a sandbox's name, unless a flag has named the target. It returns the rest.
func (f *Flags) TakeName(args []string) []string {
	if f.Chosen() || len(args) == 0 {
		return args
	}
	f.Name(args[0])
	return args[1:]
}

func (f *Flags) inNamed(ctx context.Context, options Options, work func(*client.Session) error) error {
	switch {
	case f.unnamed():
		return errors.New("a named sandbox is a target by itself, with one Session: leave out --via, --url, --local and --session")
	case options.Egress != nil:
		return errors.New("a named sandbox has its policy: give --allow-host and --secret to create, or change it with allow")
	}
	manager, err := drivers.Open()
	if err != nil {
		return err
	}
	found, err := manager.Find(ctx, *f.name)
	if err != nil {
		return err
	}
	connection, err := found.Connect(ctx, sandbox.Use{Commands: options.Commands, User: f.user})
	if err != nil {
		return cmp.Or(found.CheckExpiry(), err)
	}
	defer connection.Close()
	if options.Step != "" {
		end := connection.BeginStep(ctx, options.Step)
		defer func() {
			if err := end(); err != nil {
				exit.Complain(err) // the work's own result stands
			} else if options.AfterStep != nil {
				options.AfterStep(found, connection.Session)
			}
		}()
	}
	if err = work(connection.Session); err != nil {
		return cmp.Or(found.CheckExpiry(), err)
	}
	return nil
}
