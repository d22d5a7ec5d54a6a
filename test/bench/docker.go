package main

func (s stage) dockerRunArgs(name string) []string {
	return []string{"run", "--detach", "--name", name, s.reference, "sleep", "infinity"}
}

func removingContainer(name string) func() error {
	return func() error { return docker("rm", "--force", name) }
}

// standingContainer lasts until the row is done.
func (s stage) standingContainer() (name string, _ error) {
	name = s.newName()
	s.bench.cleanups = append(s.bench.cleanups, removingContainer(name))
	return name, docker(s.dockerRunArgs(name)...)
}

func changeInContainer(name string) error {
	return docker(append([]string{"exec", name}, changeOneFile...)...)
}

func (s stage) dockerRun() (trial, error) {
	name := s.newName()
	return amid(nothing, func() error { return inTurn(docker, s.dockerRunArgs(name), []string{"exec", name, "true"}) }, removingContainer(name)), nil
}

func (s stage) dockerExec() (trial, error) {
	name, err := s.standingContainer()
	return timed(func() error { return docker("exec", name, "true") }), err
}

func (s stage) dockerCommit() (trial, error) {
	name, err := s.standingContainer()
	return amid(
		func() error { return changeInContainer(name) },
		func() error { return docker("commit", name, name) },
		func() error { return docker("rmi", name) },
	), err
}

func (s stage) dockerRunCommitted() (trial, error) {
	name, err := s.standingContainer()
	if err == nil {
		err = changeInContainer(name)
	}
	if err == nil {
		err = docker("commit", name, name)
	}
	if err != nil {
		return nil, err
	}
	s.bench.cleanups = append(s.bench.cleanups, func() error { return docker("rmi", name) })
	s.reference = name
	return s.dockerRun()
}
