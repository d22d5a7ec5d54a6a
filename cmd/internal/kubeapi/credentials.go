package kubeapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// rereadPause is how long a token or a certificate from a file is used. The kubelet replaces a pod's token long before it expires.
const rereadPause = time.Minute

// A plugin is a program that prints credentials, as the clouds' own are.
type plugin struct {
	APIVersion   string                         `yaml:"apiVersion"`
	Command      string                         `yaml:"command"`
	Args         []string                       `yaml:"args"`
	Env          []struct{ Name, Value string } `yaml:"env"`
	InstallHint  string                         `yaml:"installHint"`
	WantsCluster bool                           `yaml:"provideClusterInfo"`
}

type credentials struct {
	token string
	// certificate is empty for none.
	certificate tls.Certificate
	// expires is zero for never.
	expires time.Time
}

// credentials returns the same until they expire or are refused.
func (c *Client) credentials(ctx context.Context) (*credentials, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.known; known != nil && (known.expires.IsZero() || time.Now().Before(known.expires)) {
		return known, nil
	}
	var err error
	if u := c.user; u.Exec != nil {
		c.known, err = u.Exec.run(ctx, c.cluster)
	} else {
		c.known, err = u.read()
	}
	if err != nil {
		c.known = nil
		return nil, fmt.Errorf("get the credentials for the cluster: %w", err)
	}
	return c.known, nil
}

// forget drops credentials that the cluster has refused, and the connections that were made with their certificate.
func (c *Client) forget(refused *credentials) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == refused {
		c.known = nil
		c.http.CloseIdleConnections()
	}
}

func (u user) read() (*credentials, error) {
	token, tokenErr := contentOf("", u.TokenFile)
	certificate, certificateErr := contentOf(u.CertificateData, u.CertificateFile)
	key, keyErr := contentOf(u.KeyData, u.KeyFile)
	if err := cmp.Or(tokenErr, certificateErr, keyErr); err != nil {
		return nil, err
	}
	return newCredentials(cmp.Or(string(token), u.Token), certificate, key, time.Now().Add(rereadPause))
}

func newCredentials(token string, certificate, key []byte, expires time.Time) (c *credentials, err error) {
	c = &credentials{token: strings.TrimSpace(token), expires: expires}
	if len(certificate) > 0 {
		c.certificate, err = tls.X509KeyPair(certificate, key)
	}
	return c, err
}

// run gives the plugin no input, which may be a command's, and lets it speak on stderr.
func (p *plugin) run(ctx context.Context, to cluster) (*credentials, error) {
	type clusterInfo struct {
		Server     string `json:"server"`
		ServerName string `json:"tls-server-name,omitempty"`
		Authority  []byte `json:"certificate-authority-data,omitempty"`
	}
	var request struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       struct {
			Cluster     *clusterInfo `json:"cluster,omitempty"`
			Interactive bool         `json:"interactive"`
		} `json:"spec"`
	}
	if request.APIVersion, request.Kind = p.APIVersion, "ExecCredential"; p.WantsCluster {
		authority, _ := contentOf(to.AuthorityData, to.AuthorityFile) // Open has read it
		request.Spec.Cluster = &clusterInfo{to.Server, to.ServerName, authority}
	}
	info, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info)), os.Stderr, time.Second
	for _, variable := range p.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	printed, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) && p.InstallHint != "" {
		return nil, fmt.Errorf("%w\n%s", err, p.InstallHint)
	} else if err != nil {
		return nil, fmt.Errorf("run %s: %w", p.Command, err)
	}
	var answer struct {
		Status struct {
			Token, ClientCertificateData, ClientKeyData string
			ExpirationTimestamp                         time.Time
		}
	}
	// The decoder's message may quote a token.
	s := &answer.Status
	if json.Unmarshal(printed, &answer) != nil || s.Token == "" && s.ClientCertificateData == "" {
		return nil, fmt.Errorf("%s printed no ExecCredential", p.Command)
	}
	return newCredentials(s.Token, []byte(s.ClientCertificateData), []byte(s.ClientKeyData), s.ExpirationTimestamp)
}
