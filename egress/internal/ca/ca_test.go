package ca

import (
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCertificatesPassStrictVerification(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI must have openssl")
		t.Skip("openssl is not installed")
	}
	authority, err := New()
	require.NoError(t, err)
	root := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(root, authority.PEM(), 0o600))
	for _, name := range []string{"ok.test", strings.Repeat("long.", 40) + "test"} {
		leaf, err := authority.Certificate(name)
		require.NoError(t, err)
		verify := exec.Command("openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-verify_hostname", name, "-CAfile", root)
		verify.Stdin = strings.NewReader(string(pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: leaf.Leaf.Raw})))
		output, err := verify.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
}

func TestRootsAreReadOnceAndHoldNoKey(t *testing.T) {
	first, err := New()
	require.NoError(t, err)
	second, err := New()
	require.NoError(t, err)
	directory := t.TempDir()
	file := filepath.Join(directory, "first.pem")
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")})
	require.NoError(t, os.WriteFile(file, append(key, first.PEM()...), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(directory, "second.pem"), second.PEM(), 0o600))

	roots, err := ReadRoots(file, directory)
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(directory))
	require.Equal(t, slices.Concat(first.PEM(), second.PEM()), roots.PEM())
}

func TestANamedBundleMustHoldACertificate(t *testing.T) {
	authority, err := New()
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "roots.pem")
	for _, content := range []string{"", "\n", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"} {
		require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
		_, err = ReadRoots(file, "")
		require.ErrorContains(t, err, "SSL_CERT_FILE: "+file+" holds no certificate")
	}
	require.NoError(t, os.WriteFile(file, append([]byte("\uFEFF"), authority.PEM()...), 0o600))
	roots, err := ReadRoots(file, "")
	require.NoError(t, err)
	require.Equal(t, authority.PEM(), roots.PEM())
}
