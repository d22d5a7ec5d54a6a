package apiserver

import (
	"cmp"
	"math"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/guest"
	"a13n-sandbox/cmd/internal/fleet"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// These are in seconds. The older routes have the shorter default.
	defaultTimeout, shortTimeout = 300, 15

	maxForks = 100
	// maxTermsBytes bounds a sandbox's metadata and variables together, which the server holds in memory.
	maxTermsBytes = 128 << 10
	maxRetryKey   = 255

	clientID = "a13n"
)

type autoResume struct {
	Enabled bool `json:"enabled"`
}

type createRequest struct {
	TemplateID      string            `json:"templateID"`
	Timeout         *uint32           `json:"timeout"`
	Metadata        map[string]string `json:"metadata"`
	EnvVars         map[string]string `json:"envVars"`
	CPUCount        uint16            `json:"cpuCount"`
	MemoryMB        uint32            `json:"memoryMB"`
	Internet        *bool             `json:"allow_internet_access"`
	Network         networkRequest    `json:"network"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      autoResume        `json:"autoResume"`
	Retention       *uint32           `json:"pausedRetentionSeconds"`
	// Secure is always so.
	Secure bool `json:"secure"`

	VolumeMounts []jsontext.Value `json:"volumeMounts"`
	MCP          *jsontext.Value  `json:"mcp"`
	IAM          *jsontext.Value  `json:"iam"`
}

func seconds(count *uint32) *time.Duration {
	if count == nil {
		return nil
	}
	return new(time.Duration(*count) * time.Second)
}

// timeout lets a default give way to a shorter lifetime.
func (s *server) timeout(asked *uint32, fallback uint32) time.Duration {
	if asked != nil {
		return *seconds(asked)
	}
	return min(*seconds(&fallback), s.fleet.Lifetime)
}

// sizeOfPairs counts what a map needs for each entry too.
func sizeOfPairs(pairs map[string]string) (bytes int) {
	const entryBytes = 48
	for key, value := range pairs {
		bytes += entryBytes + len(key) + len(value)
	}
	return bytes
}

func isFalse(value *bool) bool { return value != nil && !*value }

func (c *createRequest) terms() (terms fleet.Terms, err error) {
	switch {
	case len(c.VolumeMounts) > 0:
		return terms, errNotOffered("volumes")
	case c.MCP != nil:
		return terms, errNotOffered("an MCP gateway")
	case c.IAM != nil:
		return terms, errNotOffered("workload identity (iam)")
	case isFalse(c.Network.ExposeLocalhostPorts):
		return terms, errNotOffered("exposeLocalhostPorts=false: a port on the sandbox's loopback is always reached")
	case len(c.Network.HTTPSPorts) > 0:
		return terms, errNotOffered("httpsPorts")
	}
	size := len(c.Network.MaskRequestHost) + sizeOfPairs(c.EnvVars) + sizeOfPairs(c.Metadata)
	for name, value := range c.EnvVars {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return terms, fleet.Refusal("envVars: %.64q cannot be a variable", name)
		}
	}
	if size > maxTermsBytes {
		return terms, fleet.Refusal("metadata and envVars are at most %d bytes together", maxTermsBytes)
	}
	terms = fleet.Terms{
		Template: cmp.Or(c.TemplateID, "base"), Metadata: c.Metadata, Defaults: fleet.Defaults{Variables: c.EnvVars},
		PrivatePorts: isFalse(c.Network.AllowPublicTraffic), PortHost: c.Network.MaskRequestHost,
		AutoPause: c.AutoPause, ColdPause: isFalse(c.AutoPauseMemory), AutoResume: c.AutoResume.Enabled, Retention: seconds(c.Retention),
	}
	terms.Network, err = c.Network.network(c.Internet)
	return terms, err
}

func (x *exchange) create() error                 { return x.createWith(defaultTimeout) }
func (x *exchange) createWithShortTimeout() error { return x.createWith(shortTimeout) }

func (x *exchange) createWith(fallback uint32) error {
	var asked createRequest
	if err := read(x, &asked); err != nil {
		return err
	}
	terms, err := asked.terms()
	if x.line.Target = terms.Template; err != nil {
		return err
	}
	if terms.Owner, terms.RetryKey = x.owner, x.r.Header.Get("Idempotency-Key"); len(terms.RetryKey) > maxRetryKey {
		return fleet.Refusal("an Idempotency-Key is at most %d bytes", maxRetryKey)
	}
	m, err := x.fleet.Create(x.r.Context(), fleet.Request{
		Terms: terms, Timeout: x.timeout(asked.Timeout, fallback), MemoryBytes: uint64(asked.MemoryMB) << 20, Millicores: uint64(asked.CPUCount) * 1000,
	})
	if err != nil {
		return err
	}
	x.line.Session = m.ID
	connect.Reply(x.w, http.StatusCreated, x.handleOf(m))
	return nil
}

// identity is what every description of a sandbox has.
type identity struct {
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	SandboxID   string `json:"sandboxID"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	CPUCount    uint64 `json:"cpuCount"`
	MemoryMB    uint64 `json:"memoryMB"`
}

func (s *server) identityOf(m *fleet.Member) identity {
	cores, memoryBytes := s.sizeOf(m.Spec())
	template := m.Lease().Template
	return identity{template, template, m.ID, clientID, guest.Version, cores, memoryBytes >> 20}
}

// sizeOf gives a sandbox without a limit all that the machine has.
func (s *server) sizeOf(spec sandbox.Spec) (cores, memoryBytes uint64) {
	return cmp.Or(uint64(math.Ceil(float64(spec.Millicores)/1000)), uint64(runtime.NumCPU())), cmp.Or(spec.MemoryBytes, s.machine.MemoryBytes)
}

// A handle is all that an SDK needs to use a sandbox.
type handle struct {
	identity
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
	Domain       string `json:"domain"`
}

func (s *server) handleOf(m *fleet.Member) handle {
	return handle{s.identityOf(m), m.Lease().AccessToken, m.Lease().TrafficToken, s.domain}
}

func (x *exchange) kill(m *fleet.Member) error {
	if err := m.Kill(x.r.Context()); err != nil {
		return err
	}
	return x.noContent()
}

func (x *exchange) connect(m *fleet.Member) error {
	var asked struct {
		Timeout  *uint32 `json:"timeout"`
		Memory   *bool   `json:"memory"`
		MemoryMB uint64  `json:"memoryMB"`
		CPUCount uint64  `json:"cpuCount"`
	}
	if err := read(x, &asked); err != nil {
		return err
	}
	if now := x.identityOf(m); cmp.Or(asked.MemoryMB, now.MemoryMB) != now.MemoryMB || cmp.Or(asked.CPUCount, now.CPUCount) != now.CPUCount {
		return errNotOffered("resizing a sandbox: make one of that size from a snapshot")
	}
	wasPaused, err := m.Resume(x.r.Context(), x.timeout(asked.Timeout, defaultTimeout), isFalse(asked.Memory))
	if err != nil {
		return err
	}
	status := http.StatusOK
	if wasPaused {
		status = http.StatusCreated
	}
	connect.Reply(x.w, status, x.handleOf(m))
	return nil
}

func (x *exchange) setTimeout(m *fleet.Member) error {
	var asked struct {
		Timeout *uint32 `json:"timeout"`
	}
	if err := read(x, &asked); err != nil {
		return err
	} else if asked.Timeout == nil {
		return fleet.Refusal("the request has no timeout")
	} else if err := m.SetTimeout(x.r.Context(), *seconds(asked.Timeout)); err != nil {
		return err
	}
	return x.noContent()
}

func (x *exchange) setRetention(m *fleet.Member) error {
	var asked struct {
		Retention *uint32 `json:"pausedRetentionSeconds"`
	}
	if err := read(x, &asked); err != nil {
		return err
	} else if err := m.SetRetention(x.r.Context(), seconds(asked.Retention)); err != nil {
		return err
	}
	return x.noContent()
}

func (x *exchange) pause(m *fleet.Member) error {
	var asked struct {
		Memory *bool `json:"memory"`
		// A sandbox whose daemon does not answer is never paused.
		RequireHealthyGuest bool `json:"requireHealthyGuest"`
	}
	if err := read(x, &asked); err != nil {
		return err
	} else if err := m.Pause(x.r.Context(), isFalse(asked.Memory)); err != nil {
		return err
	}
	return x.noContent()
}

type forkResult struct {
	Sandbox *handle  `json:"sandbox,omitzero"`
	Error   *problem `json:"error,omitzero"`
}

func (x *exchange) fork(m *fleet.Member) error {
	asked := struct {
		Count   int     `json:"count"`
		Timeout *uint32 `json:"timeout"`
	}{Count: 1}
	if err := read(x, &asked); err != nil {
		return err
	} else if asked.Count < 1 || asked.Count > maxForks {
		return fleet.Refusal("count is from 1 to %d", maxForks)
	}
	results := make([]forkResult, asked.Count)
	var forking sync.WaitGroup
	for i := range results {
		forking.Go(func() {
			if twin, err := m.Fork(x.r.Context(), x.timeout(asked.Timeout, shortTimeout)); err != nil {
				results[i].Error = problemOf(err)
			} else {
				results[i].Sandbox = new(x.handleOf(twin))
			}
		})
	}
	forking.Wait()
	for _, result := range results {
		if result.Sandbox != nil {
			x.line.Target = strings.TrimSpace(x.line.Target + " " + result.Sandbox.SandboxID)
		}
	}
	connect.Reply(x.w, http.StatusCreated, results)
	return nil
}
