package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// originAddress is where the file is served, in a network that has nothing else.
const originAddress = "10.1.0.1"

// throughGateway compares two Sessions of one daemon: with a policy, and with the daemon's own network.
func (b *bench) throughGateway() (ours, floor trial, err error) {
	curl, err := exec.LookPath("curl")
	if err != nil || os.Geteuid() != 0 {
		return nil, nil, unavailable("it needs root and curl")
	}
	path, err := b.bulkFile()
	if err != nil {
		return nil, nil, err
	}
	var device *client.Device
	err = inClosedNetwork(func() error {
		listener, err := net.Listen("tcp", originAddress+":80")
		if err != nil {
			return err
		}
		origin := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })}
		go func() { _ = origin.Serve(listener) }()
		b.cleanups = append(b.cleanups, origin.Close)

		cmd := b.daemon("egress")
		cmd.Env = append(cmd.Env, "A13N_ENVD_EGRESS_ENABLED=true", "A13N_ENVD_EGRESS_PRIVATE_RANGES="+originAddress,
			"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/") // a confined Session has a /tmp of its own
		device, err = client.Start(b.ctx, cmd, withExtensions)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	b.cleanups = append(b.cleanups, device.Close)

	allowed := &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: []string{originAddress}}}
	controlled, controlledErr := device.OpenSession(b.ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{
		EgressMode: eipv1.EgressMode_CONTROLLED,
		Egress:     &eipv1.EgressPolicy{Destinations: &eipv1.EgressDestinations{Mode: allowed}},
	}})
	direct, directErr := device.OpenSession(b.ctx, client.SessionOptions{})
	return b.fetch(controlled, curl), b.fetch(direct, curl), errors.Join(controlledErr, directErr)
}

func (b *bench) fetch(session *client.Session, curl string) trial {
	request := client.Argv(curl, "-sS", "-o", os.DevNull, "-w", "%{size_download}", "http://"+originAddress+"/")
	return timed(func() error {
		var said strings.Builder
		if _, err := session.Run(b.ctx, request, client.Streams{Stdout: &said, Stderr: &said}); err != nil {
			return err
		}
		if said.String() != strconv.Itoa(b.transferBytes) {
			return fmt.Errorf("curl did not get the file: %s", &said)
		}
		return nil
	})
}

// inClosedNetwork calls do on a thread in a new network namespace, where its sockets and children then stay.
func inClosedNetwork(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		err := closeNetwork()
		if err == nil {
			err = do()
		}
		done <- err
	}()
	return <-done
}

func closeNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return unavailable("it needs a network namespace: " + err.Error())
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader("link set lo up\naddress add " + originAddress + " dev lo\n")
	if output, err := ip.CombinedOutput(); err != nil {
		return unavailable(fmt.Sprintf("it needs ip, of iproute2: %v %s", err, output))
	}
	return nil
}
