package connect

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/daemon/carrier/websocket/outbound"
	"a13n-sandbox/daemon/internal/credential"
	"a13n-sandbox/daemon/internal/state"
	"a13n-sandbox/proto/usertext"
)

// These are in <state>/instances/<instance>/hosts/<label>. Every later release must open them.
const (
	credentialFile   = "credential"
	recordFile       = "host.json"
	runtimeDirectory = "runtime"
)

const (
	credentialBytes   = 32
	maxNameCharacters = 128
)

// A record is the content of recordFile.
type record struct {
	URL          string        `json:"url"`
	Name         string        `json:"name"`
	CAFile       *string       `json:"ca_file"`
	Registration *registration `json:"registration"`
}

// A registration is what a Host answers once it has approved.
type registration struct {
	ResourceID   string `json:"resource_id"`
	WebSocketURL string `json:"websocket_url"`
}

// A savedHost is one Host's directory, which this process holds.
type savedHost struct {
	record
	label, directory string
	lock             io.Closer

	base       *url.URL
	socket     string // valid with a Registration
	deviceID   string
	credential string
}

// openHost locks and saves the Host's directory before the first request is made, so that an interrupted run resumes the same pairing.
// The caller closes the lock.
func openHost(stateDirectory string, options Options, fallbackName string) (*savedHost, error) {
	instance := filepath.Join(stateDirectory, "instances", options.Instance)
	h, err := locate(filepath.Join(instance, "hosts"), options)
	if err != nil {
		return nil, err
	}
	if h.lock, err = state.Lock(h.directory); errors.Is(err, state.ErrLocked) {
		return nil, fmt.Errorf("another a13n-envd is using %s: stop it, or be a second Device with --instance NAME", h.directory)
	} else if err != nil {
		return nil, err
	}
	if err := h.settle(instance, options, fallbackName); err != nil {
		return nil, errors.Join(err, h.lock.Close())
	}
	return h, nil
}

// locate finds the directory that the target means, and makes nothing.
func locate(hosts string, options Options) (_ *savedHost, err error) {
	h := &savedHost{}
	switch {
	case strings.Contains(options.Target, "://"):
		if h.base, err = parseBase(options.Target); err != nil {
			return nil, err
		}
		h.label = cmp.Or(options.Host, defaultLabel(h.base))
	case CheckLabel(options.Target) != nil:
		return nil, errors.New("the Host must be a saved name, or a URL that starts with https:// or http://")
	case options.Host != "" && options.Host != options.Target:
		return nil, errors.New("--host names a URL, and cannot rename a saved Host")
	default:
		h.label = options.Target
		if _, err := os.Lstat(filepath.Join(hosts, h.label, recordFile)); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("no Host is saved as %s in %s: pair with `a13n-envd connect https://… --host %[1]s`", h.label, hosts)
		}
	}
	h.directory = filepath.Join(hosts, h.label)
	return h, nil
}

// CheckLabel accepts the name of an instance or of a saved Host, which becomes a directory's.
func CheckLabel(label string) error {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
	if label == "" || len(label) > 64 || label == "." || label == ".." || strings.Trim(label, allowed) != "" {
		return errors.New("must have 1 to 64 letters, digits, dots, _ or -, and not be . or two dots")
	}
	return nil
}

// settle joins what is saved with what is given, and saves the result.
func (h *savedHost) settle(instance string, options Options, fallbackName string) (err error) {
	if err := h.load(); err != nil {
		return err
	}
	saved := h.record
	h.URL, h.Name = h.base.String(), cmp.Or(options.Name, h.Name, fallbackName, options.Instance)
	if utf8.RuneCountInString(h.Name) > maxNameCharacters || strings.TrimSpace(h.Name) != h.Name {
		return fmt.Errorf("a Host takes a name of at most %d characters with no space at either end: give one with --name", maxNameCharacters)
	}
	if options.CAFile != "" && options.CAFile != h.caFile() {
		if _, err := outbound.NewTransport(options.CAFile); err != nil {
			return err
		}
		h.CAFile = &options.CAFile
	}
	if h.deviceID, err = state.DeviceID(instance); err != nil {
		return err
	}
	if err := h.loadCredential(); err != nil || h.record == saved {
		return err
	}
	return h.save()
}

func (h *savedHost) load() error {
	content, err := usertext.ReadFile(h.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) && h.base != nil {
		return nil
	} else if err != nil {
		return err
	}
	base, err := h.decode(content)
	if err != nil {
		return fmt.Errorf("%s is damaged: %w; restore it, or delete it and connect by URL", h.path(recordFile), err)
	}
	if h.base != nil && h.base.String() != base.String() {
		return fmt.Errorf("%s is saved for %s, and its credential goes nowhere else: choose another --host, or delete %s", h.label, base, h.directory)
	}
	h.base = base
	return nil
}

func (h *savedHost) decode(content []byte) (*url.URL, error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&h.record); err != nil {
		return nil, err
	}
	base, err := parseBase(h.URL)
	if err == nil && h.Registration != nil {
		h.socket, err = socketURL(base, h.Registration.WebSocketURL)
	}
	return base, err
}

// loadCredential reads the credential, or makes one for a new pairing. It never replaces one: the Host knows the Device by it.
func (h *savedHost) loadCredential() (err error) {
	path := h.path(credentialFile)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && h.Registration == nil {
		random := make([]byte, credentialBytes)
		rand.Read(random)
		if err := state.Replace(path, hex.EncodeToString(random)); err != nil {
			return fmt.Errorf("cannot save the credential: %w", err)
		}
	}
	h.credential, err = credential.Read(path)
	if err == nil && (len(h.credential) != 2*credentialBytes || strings.Trim(h.credential, "0123456789abcdef") != "") {
		err = fmt.Errorf("%s must hold %d lower-case hex digits", path, 2*credentialBytes)
	}
	if err != nil {
		return fmt.Errorf("%w. Restore it if you can. %s", err, h.howToPairAgain())
	}
	return nil
}

// register saves an approval, if its WebSocket URL has the Host's own origin.
func (h *savedHost) register(approval registration) (err error) {
	if h.socket, err = socketURL(h.base, approval.WebSocketURL); err != nil {
		return fmt.Errorf("the approval is refused: %w", err)
	}
	h.Registration = &registration{approval.ResourceID, h.socket}
	return h.save()
}

func (h *savedHost) save() error {
	content, err := json.MarshalIndent(h.record, "", "  ")
	if err == nil {
		err = state.Replace(h.path(recordFile), string(content)+"\n")
	}
	if err != nil {
		return fmt.Errorf("cannot save the Host: %w", err)
	}
	return nil
}

func (h *savedHost) path(name string) string { return filepath.Join(h.directory, name) }

func (h *savedHost) caFile() string {
	if h.CAFile == nil {
		return ""
	}
	return *h.CAFile
}

func (h *savedHost) howToPairAgain() string {
	return fmt.Sprintf("To pair again as a new Device, connect to %s with --instance and a new name. "+
		"To keep the Device's ID, remove the Device at the Host, delete %s, and connect to that URL again", h.base, h.directory)
}
