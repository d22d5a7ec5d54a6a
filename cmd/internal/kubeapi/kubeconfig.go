// Package kubeapi is a client for the few calls that the kubernetes driver makes. It stands in for client-go, which every command would pay for at start-up.
package kubeapi

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"a13n-sandbox/proto/usertext"
)

// accountDirectory is where a pod has its service account.
const accountDirectory = "/var/run/secrets/kubernetes.io/serviceaccount"

// A Target is a namespace of a cluster, and how to get in.
type Target struct {
	Namespace string

	cluster cluster
	user    user
}

// Server returns the cluster's URL.
func (t Target) Server() string { return t.cluster.Server }

type cluster struct {
	Server        string `yaml:"server"`
	AuthorityFile string `yaml:"certificate-authority"`
	AuthorityData string `yaml:"certificate-authority-data"`
	SkipVerify    bool   `yaml:"insecure-skip-tls-verify"`
	ServerName    string `yaml:"tls-server-name"`
	Proxy         string `yaml:"proxy-url"`
}

type user struct {
	Token           string  `yaml:"token"`
	TokenFile       string  `yaml:"tokenFile"`
	CertificateFile string  `yaml:"client-certificate"`
	CertificateData string  `yaml:"client-certificate-data"`
	KeyFile         string  `yaml:"client-key"`
	KeyData         string  `yaml:"client-key-data"`
	Exec            *plugin `yaml:"exec"`
	// These are refused. To ignore one would act as somebody else.
	As       string    `yaml:"as"`
	Username string    `yaml:"username"`
	Provider *struct{} `yaml:"auth-provider"`
}

// A named is an entry of one of a kubeconfig's three lists.
type named struct {
	Name    string                                    `yaml:"name"`
	Cluster cluster                                   `yaml:"cluster"`
	User    user                                      `yaml:"user"`
	Context struct{ Cluster, User, Namespace string } `yaml:"context"`
}

type kubeconfig struct {
	Current  string  `yaml:"current-context"`
	Clusters []named `yaml:"clusters"`
	Users    []named `yaml:"users"`
	Contexts []named `yaml:"contexts"`
}

// Find reads KUBECONFIG, ~/.kube/config or else a pod's own account, as kubectl does. It dials and runs nothing.
// An empty context is the current one, and an empty namespace is the context's.
func Find(context, namespace string) (Target, error) {
	paths := filepath.SplitList(os.Getenv("KUBECONFIG"))
	if home, err := os.UserHomeDir(); err == nil && len(paths) == 0 {
		paths = []string{filepath.Join(home, ".kube", "config")}
	}
	var merged kubeconfig
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err == nil {
			err = merged.add(text, filepath.Dir(path))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Target{}, fmt.Errorf("read the kubeconfig %s: %w", path, err)
		}
	}
	if host := os.Getenv("KUBERNETES_SERVICE_HOST"); host != "" && context == "" && len(merged.Contexts) == 0 {
		return ownAccount(host, namespace)
	}
	return merged.target(cmp.Or(context, merged.Current), namespace)
}

func ownAccount(host, namespace string) (Target, error) {
	own, err := os.ReadFile(accountDirectory + "/namespace")
	if err != nil {
		return Target{}, fmt.Errorf("there is no kubeconfig, and this pod has no service account: %w", err)
	}
	return Target{
		Namespace: cmp.Or(namespace, strings.TrimSpace(string(own))),
		cluster:   cluster{Server: "https://" + net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")), AuthorityFile: accountDirectory + "/ca.crt"},
		user:      user{TokenFile: accountDirectory + "/token"},
	}, nil
}

// add takes a file that lies in directory. What an earlier file has said stands.
func (k *kubeconfig) add(text []byte, directory string) error {
	var file kubeconfig
	if err := yaml.Unmarshal(usertext.Decode(text), &file); err != nil {
		// The decoder's message may quote a token.
		line := 0
		if _, rest, found := strings.Cut(err.Error(), "line "); found {
			_, _ = fmt.Sscanf(rest, "%d", &line)
		}
		return fmt.Errorf("it is malformed near line %d", max(line, 1))
	}
	resolve := func(paths ...*string) {
		for _, path := range paths {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = directory + string(filepath.Separator) + *path
			}
		}
	}
	for i := range file.Clusters {
		resolve(&file.Clusters[i].Cluster.AuthorityFile)
	}
	for i := range file.Users {
		u := &file.Users[i].User
		if resolve(&u.TokenFile, &u.CertificateFile, &u.KeyFile); u.Exec != nil && filepath.Base(u.Exec.Command) != u.Exec.Command {
			resolve(&u.Exec.Command)
		}
	}
	k.Current = cmp.Or(k.Current, file.Current)
	k.Clusters, k.Users, k.Contexts = append(k.Clusters, file.Clusters...), append(k.Users, file.Users...), append(k.Contexts, file.Contexts...)
	return nil
}

func (k *kubeconfig) target(context, namespace string) (Target, error) {
	if context == "" {
		return Target{}, errors.New("no kubeconfig names a current context: set KUBECONFIG, or run kubectl config use-context")
	}
	var missing error
	pick := func(kind, name string, list []named) named {
		if i := slices.IndexFunc(list, func(n named) bool { return n.Name == name }); i >= 0 {
			return list[i]
		} else if name != "" || kind != "user" {
			missing = cmp.Or(missing, fmt.Errorf("the kubeconfig has no %s %q", kind, name))
		}
		return named{}
	}
	chosen := pick("context", context, k.Contexts).Context
	t := Target{
		Namespace: cmp.Or(namespace, chosen.Namespace, "default"),
		cluster:   pick("cluster", chosen.Cluster, k.Clusters).Cluster, user: pick("user", chosen.User, k.Users).User,
	}
	if t.user.As != "" || t.user.Username != "" || t.user.Provider != nil {
		return t, fmt.Errorf("the kubeconfig's user %q has as, username or auth-provider: use a token, a certificate or an exec plugin", chosen.User)
	}
	return t, missing
}

// contentOf returns nil if there is neither.
func contentOf(encoded, path string) ([]byte, error) {
	switch {
	case encoded != "":
		return base64.StdEncoding.DecodeString(encoded)
	case path != "":
		return usertext.ReadFile(path)
	default:
		return nil, nil
	}
}
