package envd

import (
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"a13n-sandbox/proto/usertext"
)

// ChosenRoots returns the certificates in SSL_CERT_FILE, or nil if that is not set.
func ChosenRoots() ([]byte, error) {
	path := os.Getenv("SSL_CERT_FILE")
	if path == "" {
		return nil, nil
	}
	roots, err := readCertificates(path)
	if err != nil {
		return nil, fmt.Errorf("SSL_CERT_FILE: %w", err)
	}
	return roots, nil
}

// MachineRoots returns what a gateway on this machine would trust, for one that runs elsewhere.
func MachineRoots() ([]byte, error) {
	if roots, err := ChosenRoots(); roots != nil || err != nil {
		return roots, err
	}
	for _, usual := range []string{
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine, Arch
		"/etc/pki/tls/certs/ca-bundle.crt",   // Fedora, RHEL
		"/etc/ssl/ca-bundle.pem",             // SUSE
		"/etc/ssl/cert.pem",                  // macOS
	} {
		if roots, err := readCertificates(usual); err == nil {
			return roots, nil
		}
	}
	return nil, errors.New("this machine has no certificate authorities by which to check hosts: install ca-certificates, or name a file in SSL_CERT_FILE")
}

// readCertificates leaves out any key that lies among them.
func readCertificates(path string) (certificates []byte, _ error) {
	rest, err := usertext.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		return nil, fmt.Errorf("%q holds no PEM certificate", path)
	}
	return certificates, nil
}
