package doctor

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const appArmorSetting = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

// appArmor returns no row unless AppArmor restricts this account's user namespaces. needs are the rows that take one.
func appArmor(needs ...*eipv1.Facility) []*eipv1.Facility {
	const name = "apparmor"
	if setting, _ := os.ReadFile(appArmorSetting); strings.TrimSpace(string(setting)) != "1" || os.Geteuid() == 0 {
		return nil
	}
	label, _ := os.ReadFile("/proc/self/attr/current")
	hasProfile := strings.HasPrefix(string(label), "a13n-sandbox")
	if hasProfile || !slices.ContainsFunc(needs, isNotAvailable) {
		return []*eipv1.Facility{available(name, "it restricts user namespaces, and a profile lets this program make them")}
	}
	programs, err := programPaths()
	if err != nil {
		return []*eipv1.Facility{unknown(name, err.Error())}
	}
	return []*eipv1.Facility{missing(name, "it restricts user namespaces, and has no profile for this program", profileCommand("/etc/apparmor.d", programs))}
}

func isNotAvailable(f *eipv1.Facility) bool { return f.GetState() != eipv1.Availability_AVAILABLE }

// programPaths returns this program and its daemon as AppArmor names them, which is without links.
func programPaths() (paths []string, _ error) {
	for _, find := range []func() (string, error){os.Executable, envd.Find} {
		path, err := find()
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// profileCommand returns one that saves a profile for the two programs in directory, and loads it.
// The names depend on the paths, so that it replaces neither the package's profile nor another installation's.
func profileCommand(directory string, programs []string) string {
	suffix := fmt.Sprintf("%.4x", sha256.Sum256([]byte(programs[0])))
	profile := "abi <abi/4.0>,\n"
	for i, name := range []string{"a13n-sandbox", "a13n-envd"} {
		profile += fmt.Sprintf("profile %s-%s \"%s\" flags=(unconfined) {\n  userns,\n}\n", name, suffix, escapePath(programs[i]))
	}
	return fmt.Sprintf("printf %%s '%s' | sudo sh -c 'cat >%[2]s && apparmor_parser --replace %[2]s'", profile, directory+"/a13n-sandbox-"+suffix)
}

// escapePath leaves nothing that AppArmor would take for a pattern, or a shell for the end of a quote.
func escapePath(path string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	var escaped strings.Builder
	for _, b := range []byte(path) {
		if strings.IndexByte(plain, b) >= 0 {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, `\x%02x`, b)
		}
	}
	return escaped.String()
}
