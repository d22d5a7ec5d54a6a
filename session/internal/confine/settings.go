package confine

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"a13n-sandbox/proto/publicfile"
)

// neededSettings are patterns for what ordinary programs read in /etc.
// Being world-readable does not make a file safe to show: pip.conf, npmrc, environment and Maven's settings.xml often hold a token.
const neededSettings = `
	passwd group nsswitch.conf login.defs shells
	hosts hostname host.conf gai.conf networks protocols services rpc
	ld.so.cache ld.so.conf ld.so.conf.d ld-musl-*.path alternatives
	ssl/certs ssl/cert.pem ssl/openssl.cnf ssl/ca-bundle.pem ca-certificates ca-certificates.conf gnutls crypto-policies
	pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf
	localtime timezone locale.alias locale.conf
	os-release lsb-release debian_version alpine-release fedora-release redhat-release system-release mtab
	mime.types magic magic.mime terminfo inputrc papersize manpath.config groff vim/vimrc
	fonts ImageMagick-* ghostscript texmf xml sgml
	java java-* maven/m2.conf maven/logging python[23]* perl php R mono
	ssh/ssh_config ssh/ssh_config.d ssh/ssh_known_hosts gitconfig gitattributes
`

// credentialInGitSettings matches a URL with a user, and the keys and helpers that carry a credential.
const credentialInGitSettings = `(?i)://[^/\s]*@|extraheader|cookie|pass|token|secret|credential|proxy`

// PublicSettings returns the paths in etc that a SystemRoot shows, and the
// paths within those that must be hidden because they are not world-readable.
func PublicSettings(etc string) (shown, private []string, err error) {
	found, err := findSettings(etc)
	if err != nil {
		return nil, nil, err
	}
	for _, setting := range found {
		inside, err := publicfile.PrivateIn(setting)
		if err != nil {
			return nil, nil, err
		}
		if !slices.Contains(inside, setting) && (filepath.Base(setting) != "gitconfig" || lacksCredential(setting)) {
			shown, private = append(shown, setting), append(private, inside...)
		}
	}
	return shown, private, nil
}

func lacksCredential(gitSettings string) bool {
	content := readRegular(gitSettings)
	return content != nil && !regexp.MustCompile(credentialInGitSettings).Match(content)
}

func findSettings(etc string) (found []string, err error) {
	entries, err := os.ReadDir(etc)
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	for pattern := range strings.FieldsSeq(neededSettings) {
		first, rest, _ := strings.Cut(pattern, "/")
		for _, entry := range entries {
			if matches, _ := filepath.Match(first, entry.Name()); !matches {
				continue
			}
			setting := filepath.Join(etc, entry.Name(), rest)
			if _, err := os.Lstat(setting); err == nil {
				found = append(found, setting)
			}
		}
	}
	return found, nil
}
