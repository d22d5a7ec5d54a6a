package egress

import (
	"fmt"
	"maps"
	"slices"

	"a13n-sandbox/egress/internal/ca"
	"a13n-sandbox/egress/internal/policy"
)

// Where commands find a Network's TrustFiles.
const (
	trustDirectory  = "/run/a13n-envd/"
	trustBundlePath = trustDirectory + "ca.pem"
	keyStorePath    = trustDirectory + "ca.jks"
	aptPath         = trustDirectory + "apt.conf"
	wgetPath        = trustDirectory + "wgetrc"
	sudoPath        = trustDirectory + "sudo.env"
)

// TrustPaths returns the paths of the TrustFiles, for a launcher that makes their mount points.
func TrustPaths() []string {
	return []string{trustBundlePath, keyStorePath, aptPath, wgetPath, sudoPath}
}

// Sudoers makes sudo set the variables that name the TrustFiles.
// Keeping the caller's own values instead would let an account that may run one program as root choose that program's settings.
const Sudoers = "Defaults env_file=" + sudoPath + "\n"

// TrustFiles returns, by path, the machine's roots and this Session's CA in the forms that tools read.
func (n *Network) TrustFiles() map[string][]byte {
	variables := bundleVariables()
	maps.Copy(variables, toolVariables(true))
	var forSudo []byte
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		forSudo = fmt.Appendf(forSudo, "%s=%s\n", name, variables[name])
	}
	roots := n.service.roots
	return map[string][]byte{
		trustBundlePath: slices.Concat(roots.PEM(), n.authority.PEM()),
		keyStorePath:    ca.KeyStore(append(slices.Clip(roots.DER()), n.authority.DER())),
		aptPath:         []byte(`Acquire::https::CaInfo "` + trustBundlePath + "\";\n"),
		wgetPath:        []byte("ca_certificate = " + trustBundlePath + "\n"),
		sudoPath:        forSudo,
	}
}

// Variables returns those of each new command: the current placeholders, and the variables that point tools
// at the TrustFiles. In a direct network where no TLS is intercepted, all of the latter are only defaults.
func (n *Network) Variables() (fixed, defaults map[string]string) {
	current := n.policy.Load()
	intercepts := current.Intercepts() || n.service.options.InterceptAll
	fixed, defaults = bundleVariables(), toolVariables(intercepts)
	if current.IsDirect() && !intercepts {
		maps.Copy(defaults, fixed)
		return nil, defaults
	}
	for _, secret := range current.Secrets() {
		fixed[secret.Env] = secret.Placeholder
	}
	return fixed, defaults
}

func bundleVariables() map[string]string {
	variables := map[string]string{}
	for _, name := range policy.TrustVariables() {
		variables[name] = trustBundlePath
	}
	return variables
}

// toolVariables are for tools that have no variable for a CA bundle. These have other uses too, so a command may override them.
// Java's is left out unless it is needed, since Java mentions it on stderr at each start.
func toolVariables(withJava bool) map[string]string {
	variables := map[string]string{"APT_CONFIG": aptPath, "SYSTEM_WGETRC": wgetPath}
	if withJava {
		variables["JAVA_TOOL_OPTIONS"] = "-Djavax.net.ssl.trustStore=" + keyStorePath
	}
	return variables
}
