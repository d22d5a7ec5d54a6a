package main

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// changeOneFile gives the file other content each time.
var changeOneFile = []string{"sh", "-c", "date +%s%N >/etc/changed"}

// A lifeStep is one thing that a user does with a sandbox. Each function prepares a trial on an image.
type lifeStep struct {
	name, inDocker string
	// faster is the target, beside Docker.
	faster       float64
	ours, docker func(s stage) (trial, error)
}

var lifeSteps = []lifeStep{
	{"`create`, then a first command", "`docker run -d`, then `docker exec`", 8, stage.create, stage.dockerRun},
	{"`exec -- true`", "`docker exec`", 5, stage.exec, stage.dockerExec},
	{"`checkpoint` after one file changed", "`docker commit`", 5, stage.checkpoint, stage.dockerCommit},
	{"`rollback`, then a command", "`docker run -d` of the committed image, then `docker exec`", 8, stage.rollback, stage.dockerRunCommitted},
	{"`fork`, then a command", "The same", 8, stage.fork, stage.dockerRunCommitted},
}

// A stage is a workshop and an image, for one row.
type stage struct {
	bench *bench
	*workshop
	reference string
}

type imageChoice func(*workshop) (string, error)

func usualImage(w *workshop) (string, error)   { return w.image() }
func tenfoldImage(w *workshop) (string, error) { return w.tenfoldImage() }
func dockerImage(w *workshop) (string, error)  { return w.dockerImage() }

func (b *bench) stage(image imageChoice) (stage, error) {
	w, err := b.workshop()
	if err != nil {
		return stage{}, err
	}
	reference, err := image(w)
	return stage{b, w, reference}, err
}

func (b *bench) staged(image imageChoice, prepare func(stage) (trial, error)) (trial, error) {
	s, err := b.stage(image)
	if err != nil {
		return nil, err
	}
	return prepare(s)
}

func (b *bench) sandboxCases() []benchCase {
	const growth = 1.3
	var besideDocker, larger, crowded []benchCase
	for _, step := range lifeSteps {
		pair := func(oursOn, floorOn imageChoice, prepareFloor func(stage) (trial, error)) func() (trial, trial, error) {
			return func() (ours, floor trial, err error) {
				if floor, err = b.staged(floorOn, prepareFloor); err == nil {
					ours, err = b.staged(oursOn, step.ours)
				}
				return ours, floor, err
			}
		}
		name := "Sandbox: " + step.name
		besideDocker = append(besideDocker, benchCase{
			name: name, floorName: step.inDocker, rate: true, target: step.faster, prepare: pair(usualImage, dockerImage, step.docker),
		})
		larger = append(larger, benchCase{
			name: name + ", with an image ten times the size", floorName: "The same with the usual image", target: growth,
			prepare: pair(tenfoldImage, usualImage, step.ours),
		})
		crowded = append(crowded, benchCase{
			name: fmt.Sprintf("%s, beside %d others", name, b.crowd), floorName: "The same before they were made", target: growth,
			prepare: pair(usualImage, usualImage, step.ours), between: b.makeCrowd,
		})
	}
	return slices.Concat(besideDocker, larger, crowded)
}

func (b *bench) makeCrowd() error {
	s, err := b.stage(usualImage)
	for i := 0; i < b.crowd && err == nil; i++ {
		_, err = s.standing()
	}
	return err
}

// inTurn stops at the first command that fails.
func inTurn(run func(...string) error, commands ...[]string) error {
	for _, args := range commands {
		if err := run(args...); err != nil {
			return err
		}
	}
	return nil
}

// amid makes a trial of which only work counts.
func amid(before, work, after func() error) trial {
	return func() (time.Duration, error) {
		if err := before(); err != nil {
			return 0, err
		}
		took, err := timed(work)()
		return took, errors.Join(err, after())
	}
}

func nothing() error { return nil }

func (s stage) createArgs(name string) []string {
	return []string{"create", name, "--driver", "native", "--image", s.reference}
}

func execArgs(name string, command ...string) []string {
	return append([]string{"exec", name, "--"}, command...)
}

// standing returns a sandbox that has run a command, and lasts until the row is done.
func (s stage) standing() (name string, _ error) {
	name = s.newName()
	if err := s.cli(s.createArgs(name)...); err != nil {
		return "", err
	}
	s.bench.cleanups = append(s.bench.cleanups, s.deleting(name))
	return name, s.cli(execArgs(name, changeOneFile...)...)
}

func (s stage) deleting(name string) func() error {
	return func() error { return s.cli("delete", "--yes", name) }
}

func (s stage) changing(name string) func() error {
	return func() error { return s.cli(execArgs(name, changeOneFile...)...) }
}

func (s stage) create() (trial, error) {
	name := s.newName()
	return amid(nothing, func() error { return inTurn(s.cli, s.createArgs(name), execArgs(name, "true")) }, s.deleting(name)), nil
}

func (s stage) exec() (trial, error) {
	name, err := s.standing()
	return timed(func() error { return s.cli(execArgs(name, "true")...) }), err
}

func (s stage) checkpoint() (trial, error) {
	name, err := s.standing()
	return amid(s.changing(name), func() error { return s.cli("checkpoint", name) }, nothing), err
}

func (s stage) rollback() (trial, error) {
	name, err := s.standing()
	if err == nil {
		err = s.cli("checkpoint", name, "saved")
	}
	return amid(s.changing(name), func() error {
		return inTurn(s.cli, []string{"rollback", "--yes", name, "saved"}, execArgs(name, "true"))
	}, nothing), err
}

func (s stage) fork() (trial, error) {
	name, err := s.standing()
	twin := s.newName()
	return amid(nothing, func() error { return inTurn(s.cli, []string{"fork", name, twin}, execArgs(twin, "true")) }, s.deleting(twin)), err
}
