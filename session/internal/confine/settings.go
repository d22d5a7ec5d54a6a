package confine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// neededSettings are patterns for what ordinary programs read in /etc. That all may read
// a file is not enough: pip.conf, npmrc, environment and Maven's settings.xml often hold a token.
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

// PublicSettings returns what of the directory etc a SystemRoot shows, and
// what is to be hidden in that because not everyone may read it.
func PublicSettings(etc string) (shown, private []string, err error) {
	found, err := findSettings(etc)
	if err != nil {
		return nil, nil, err
	}
	for _, setting := range found {
		inside, err := privateIn(setting)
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

// privateIn returns the topmost paths at or below top that not everyone may read.
func privateIn(top string) (private []string, err error) {
	err = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case isAbsent(err):
			return nil
		case errors.Is(err, fs.ErrPermission):
			private = append(private, name)
			return nil
		case err != nil:
			return err
		case entry.Type() == fs.ModeSymlink:
			return nil // a link leads only to what the view has
		}
		needed := fs.FileMode(0o004)
		if entry.IsDir() {
			needed = 0o005
		}
		if info, err := entry.Info(); err == nil && info.Mode()&needed == needed {
			return nil
		}
		if private = append(private, name); entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return private, err
}
