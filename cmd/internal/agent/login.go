package agent

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"a13n-sandbox/cmd/internal/login"
	"a13n-sandbox/proto/usertext"
)

// maxTokenBytes is the longest secret that EIP carries.
const maxTokenBytes = 8192

// LoginHelp tells where to get the token that Login takes.
func (p *Profile) LoginHelp() (string, error) {
	k, err := p.needLoginKey()
	return k.Login, err
}

func (p *Profile) needLoginKey() (Key, error) {
	k, ok := p.LoginKey()
	switch {
	case ok:
		return k, nil
	case len(p.Keys) == 0:
		return k, fmt.Errorf("%s takes no key", p.Name)
	default:
		return k, fmt.Errorf("there is no login to save: %w", p.lacksKey())
	}
}

// Login saves the token in text for all sandboxes, and returns the path of its file.
func (p *Profile) Login(text io.Reader) (string, error) {
	k, err := p.needLoginKey()
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(usertext.NewReader(text), maxTokenBytes+1))
	switch token := strings.TrimSpace(string(content)); {
	case err != nil:
		return "", err
	case len(content) > maxTokenBytes:
		return "", fmt.Errorf("a token has at most %d bytes", maxTokenBytes)
	case token == "":
		return "", errors.New("no token was given")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", errors.New("give the token alone and on one line: what came has a space, a line break or a character that no token has")
	case !strings.HasPrefix(token, k.Prefix):
		return "", fmt.Errorf("that is no token for %s, which starts with %s. %s", k.Variable, k.Prefix, k.Login)
	default:
		return login.Save(k.Variable, token)
	}
}

// Logout removes the saved token, and reports whether there was one.
func (p *Profile) Logout() (bool, error) {
	if k, ok := p.LoginKey(); ok {
		return login.Remove(k.Variable)
	}
	return false, nil
}
