package apiserver

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/usertext"
)

const (
	keyVariable = "A13N_SANDBOX_API_KEY"
	keyFile     = "key"
	// minKeyLength keeps a key from being guessed.
	minKeyLength = 16
)

// keys has each key's owner, by the key's hash. Looking a hash up takes no time that depends on the key.
type keys map[[sha256.Size]byte]string

// ownerOf returns "" unless r has one of the keys.
func (k keys) ownerOf(r *http.Request) string {
	bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return k[sha256.Sum256([]byte(cmp.Or(r.Header.Get("X-Api-Key"), bearer)))]
}

// add names an owner by the hash of its key's hash, unless it has a name.
func (k keys) add(key, owner string) error {
	digest := sha256.Sum256([]byte(key))
	switch {
	case len(key) < minKeyLength || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("a key is at least %d characters of ASCII, with no space", minKeyLength)
	case k[digest] != "":
		return errors.New("the key is there twice")
	}
	again := sha256.Sum256(digest[:])
	k[digest] = cmp.Or(owner, fmt.Sprintf("%x", again[:8]))
	return nil
}

// loadKeys also returns the key to print, if it is the server's own.
func loadKeys(listPath string, folder sandbox.Folder) (_ keys, own string, _ error) {
	all, given := keys{}, strings.TrimSpace(os.Getenv(keyVariable))
	switch {
	case listPath != "" && given != "":
		return nil, "", fmt.Errorf("both --keys and %s are set: keep one", keyVariable)
	case listPath != "":
		saved, err := os.ReadFile(listPath)
		if err == nil {
			err = all.parse(saved)
		}
		if err != nil {
			return nil, "", fmt.Errorf("--keys: %w", err)
		}
		return all, "", nil
	case given != "":
		if err := all.add(given, ""); err != nil {
			return nil, "", fmt.Errorf("%s: %w", keyVariable, err)
		}
		return all, "", nil
	}
	saved, err := folder.Read(keyFile)
	if err == nil && saved == nil {
		var random [20]byte
		_, _ = rand.Read(random[:]) // never fails
		saved = fmt.Appendf(nil, "e2b_%x\n", random)
		err = folder.Write(keyFile, saved)
	}
	own = strings.TrimSpace(string(usertext.Decode(saved)))
	if err = cmp.Or(err, all.add(own, "")); err != nil {
		return nil, "", fmt.Errorf("%s: %w", folder.Path(keyFile), err)
	}
	return all, own, nil
}

// parse reads lines of KEY or NAME=KEY. Its errors quote no line.
func (k keys) parse(saved []byte) error {
	text, err := usertext.Text(saved)
	if err != nil {
		return err
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		line, _, _ = strings.Cut(line, "#")
		owner, key, isNamed := strings.Cut(line, "=")
		// A key in base64 can end in the sign.
		if owner = strings.TrimSpace(owner); !isNamed || strings.Trim(key, "= \t\n") == "" && len(owner) >= minKeyLength {
			owner, key = "", line
		} else if err := sandbox.CheckName(owner); err != nil {
			return fmt.Errorf("line %d: what stands before = is no name", number)
		}
		if key = strings.Trim(strings.TrimSpace(key), `"'`); key == "" && owner == "" {
			continue
		} else if err := k.add(key, owner); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(k) == 0 {
		return errors.New("the file has no key")
	}
	return nil
}
