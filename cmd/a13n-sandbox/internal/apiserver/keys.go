package apiserver

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/usertext"
)

const (
	keyVariable = "A13N_SANDBOX_API_KEY"
	keyFile     = "key"
	keyHeader   = "X-Api-Key"
	// keyCharacters are those of a bearer token, which may also end in =.
	keyCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/"
	// minKeyLength keeps a key from being guessed.
	minKeyLength = 16
)

// keys has each key's owner, by the key's hash. Looking a hash up takes no time that depends on the key.
type keys map[[sha256.Size]byte]string

// ownerOf returns "" unless r has one of the keys.
func (k keys) ownerOf(r *http.Request) string {
	return k.ownerIn(cmp.Or(r.Header.Get(keyHeader), r.Header.Get("Authorization")))
}

func (k keys) ownerIn(header string) string {
	return k[sha256.Sum256([]byte(strings.TrimPrefix(header, "Bearer ")))]
}

func (k keys) countOwners() int { return len(slices.Compact(slices.Sorted(maps.Values(k)))) }

// removeFrom is for a request that goes on to a sandbox, whose own server may have keys in the same headers.
func (k keys) removeFrom(header http.Header) {
	for _, name := range []string{keyHeader, "Authorization"} {
		if k.ownerIn(header.Get(name)) != "" {
			header.Del(name)
		}
	}
}

// add names an owner by the hash of its key's hash, unless it has a name.
func (k keys) add(key, owner string) error {
	digest, body := sha256.Sum256([]byte(key)), strings.TrimRight(key, "=")
	switch {
	case len(body) < minKeyLength || strings.Trim(body, keyCharacters) != "":
		return fmt.Errorf("a key is at least %d of the letters, digits and -._~+/ of ASCII, and nothing else", minKeyLength)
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
	_ = os.Unsetenv(keyVariable) // so that no program that the server runs has it; it cannot fail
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
		if err := k.addLine(line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(k) == 0 {
		return errors.New("the file has no key")
	}
	return nil
}

func (k keys) addLine(line string) error {
	// A # within a word is no comment, or a part of a key would pass for all of it.
	line, _, _ = strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #")
	if line = strings.TrimSpace(line); line == "" {
		return nil
	}
	owner, key, isNamed := strings.Cut(line, "=")
	switch owner = strings.TrimSpace(owner); {
	case !isNamed:
		owner, key = "", line
	case strings.Trim(key, `= "'`) == "":
		return errors.New("no key follows the =: if a key ends in that sign, write NAME= before it")
	case sandbox.CheckName(owner) != nil:
		return errors.New("what stands before = is no name")
	}
	return k.add(strings.Trim(strings.TrimSpace(key), `"'`), owner)
}
