//go:build linux

package native

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
)

const (
	trialPrefix = ".a13n-sandbox-trial-"
	// trialPatience is how old a trial's directory must be to count as a killed one's.
	trialPatience = 10 * time.Minute
	// passedAttribute, of the data directory, has the circumstances in which a trial last passed.
	passedAttribute = "user.a13n-sandbox.passed"
)

// The settings by which a machine refuses user namespaces.
const (
	appArmorSetting = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	cloneSetting    = "/proc/sys/kernel/unprivileged_userns_clone"
	countSetting    = "/proc/sys/user/max_user_namespaces"
)

// probe finds out whether a sandbox can run, by running an empty one: much is refused only at a late step.
// A pass is remembered until the next boot, or until something that it depends on changes.
func (d *Driver) probe(ctx context.Context, m userns.Mapping, needsGateway bool) error {
	daemon, err := findDaemon()
	if err != nil {
		return err
	}
	attribute, now := passedAttribute, circumstances(m, daemon)
	if needsGateway {
		attribute += "-with-gateway"
	}
	var passed [sha256.Size]byte
	if _, err := unix.Getxattr(d.data, attribute, passed[:]); err == nil && passed == now {
		return nil
	}
	parent := d.data
	for _, err := os.Stat(parent); isAbsent(err); _, err = os.Stat(parent) {
		parent = filepath.Dir(parent)
	}
	if err := try(ctx, m, parent, needsGateway); err != nil {
		return explainTrial(err, d.data)
	}
	_ = unix.Setxattr(d.data, attribute, now[:], 0) // it may not exist yet
	return nil
}

func circumstances(m userns.Mapping, daemon string) (sum [sha256.Size]byte) {
	hash := sha256.New()
	var file unix.Stat_t
	_ = unix.Stat(daemon, &file) // if it has gone, the trial tells
	boot, _ := bootID()
	filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	fmt.Fprintln(hash, boot, m.Key(), daemon, file.Ino, file.Ctim, filtered)
	for _, path := range []string{appArmorSetting, cloneSetting, countSetting, "/proc/self/attr/current"} {
		fmt.Fprintln(hash, readSetting(path))
	}
	for _, link := range []string{"/proc/self/exe", "/proc/self/ns/user", "/proc/self/ns/pid"} {
		target, _ := os.Readlink(link)
		fmt.Fprintln(hash, target)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// readSetting returns "" for one that this kernel lacks.
func readSetting(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// try opens a Session on an empty image, in a directory of its own in parent.
func try(ctx context.Context, m userns.Mapping, parent string, needsGateway bool) (err error) {
	ctx = sandbox.Observe(ctx, sandbox.Observer{}) // a trial is no step of a change
	removeOldTrials(ctx, m, parent)
	directory, err := os.MkdirTemp(parent, trialPrefix)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, removeTrial(context.WithoutCancel(ctx), m, directory)) }()
	r := record{Name: sandbox.OnceName(), ID: "trial", Spec: sandbox.Spec{Network: sandbox.NetworkNone}, Mapping: m}
	if needsGateway {
		r.Spec.Network = sandbox.NetworkPublic
	}
	f := folder{directory, "trial"}
	if err := cmp.Or(m.Give(directory), f.create(r.Name, m), makeFor(m, f.path("image"))); err != nil {
		return err
	}
	g, err := f.newGeneration(m)
	if err != nil {
		return err
	}
	// A mistake in the user's variables is no reason to choose another driver.
	l, _ := newLaunching(r)
	l.gateway, l.settings.Bounds = nil, envd.Bounds{}
	l.useImage(&store.Image{Root: f.path("image")}, envd.Account{})
	return g.runOnce(ctx, r, l, func(*client.Session) error { return nil })
}

// removeTrial works from inside directory. Its parent may be a home of another group, which the namespace's root cannot use.
func removeTrial(ctx context.Context, m userns.Mapping, directory string) error {
	entries, err := os.ReadDir(directory)
	for _, entry := range entries {
		err = cmp.Or(err, m.RemoveAll(ctx, filepath.Join(directory, entry.Name())))
	}
	return cmp.Or(err, os.Remove(directory))
}

func removeOldTrials(ctx context.Context, m userns.Mapping, parent string) {
	entries, _ := os.ReadDir(parent) // what is missed is left for the next trial
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), trialPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > trialPatience {
			_ = removeTrial(ctx, m, filepath.Join(parent, entry.Name()))
		}
	}
}

// explainTrial adds the remedy to a trial's failure. The launcher's errors are only text.
func explainTrial(err error, data string) error {
	_, isRefused := errors.AsType[*userns.RefusedError](err)
	isDenied := strings.Contains(err.Error(), unix.EPERM.Error()) || strings.Contains(err.Error(), unix.EACCES.Error())
	_, isOurs := errors.AsType[*os.PathError](err)
	switch remedy := namespaceRemedy(); {
	case isOurs && !isRefused:
		return fmt.Errorf("%w: set XDG_DATA_HOME to a directory that you can write", err)
	case remedy != "" && (isRefused || isDenied):
		return fmt.Errorf("%w: %s", err, remedy)
	case strings.Contains(err.Error(), "mount an overlay"):
		return fmt.Errorf("%w: that takes Linux 5.12, and %s on a local file system that is no overlay itself, which XDG_DATA_HOME can choose", err, data)
	case strings.Contains(err.Error(), "mount /proc"):
		return fmt.Errorf("%w: in a container, that takes --security-opt systempaths=unconfined", err)
	case isRefused:
		return fmt.Errorf("%w: in a container, that takes --security-opt seccomp=unconfined", err)
	default:
		return err
	}
}

// explainRefusal adds the remedy to a namespace that the machine has refused, if a setting tells one.
func explainRefusal(err error) error {
	if _, isRefused := errors.AsType[*userns.RefusedError](err); isRefused && namespaceRemedy() != "" {
		return fmt.Errorf("%w: %s", err, namespaceRemedy())
	}
	return err
}

func namespaceRemedy() string {
	switch {
	case readSetting(countSetting) == "0":
		return "raise the sysctl user.max_user_namespaces, which is 0"
	case os.Geteuid() == 0:
		return ""
	case readSetting(cloneSetting) == "0":
		return "set the sysctl kernel.unprivileged_userns_clone=1"
	case readSetting(appArmorSetting) == "1":
		return "AppArmor restricts user namespaces here, and `a13n-sandbox doctor` prints the profile that allows them"
	default:
		return ""
	}
}
