package container

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// proxyLogin is a proxy variable up to the last @ of its value, which need not have a scheme or be a valid URL.
var proxyLogin = regexp.MustCompile(`(?is)^(\w+_proxy=(?:[a-z][a-z0-9+.-]*://)?).*@`)

// withoutLogins returns those of the variables that name a proxy with a user or a password, less that part.
func withoutLogins(variables []string) (cleaned []string) {
	for _, variable := range variables {
		if found := proxyLogin.FindStringSubmatch(variable); found != nil {
			cleaned = append(cleaned, found[1]+strings.TrimPrefix(variable, found[0]))
		}
	}
	return cleaned
}

// proxiesIn returns the HOST:PORT of each proxy that the variables name.
func proxiesIn(variables []string) (proxies []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if !slices.Contains([]string{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy"}, strings.ToLower(name)) {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		if proxy, err := url.Parse(value); err == nil && proxy.Hostname() != "" {
			usualPort := cmp.Or(map[string]string{"http": "80", "https": "443"}[proxy.Scheme], "1080")
			proxies = append(proxies, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), usualPort)))
		}
	}
	slices.Sort(proxies)
	return slices.Compact(proxies)
}

// create makes a container, given the flags, image and command, in which no proxy variable has a password.
//
// Docker adds the proxies of its config.json, and Podman those of its environment and its own files. Only
// the container tells which, so one that got a password is made again, before anything has run in it.
func (d *Driver) create(ctx context.Context, arguments []string) (*container, error) {
	made, err := d.createOnce(ctx, arguments)
	if err != nil {
		return nil, err
	}
	var overrides []string
	for _, variable := range withoutLogins(made.Config.Env) {
		overrides = append(overrides, "--env="+variable)
	}
	if overrides == nil {
		return made, nil
	}
	if err := d.remove(ctx, made.ID); err != nil {
		return nil, err
	}
	return d.createOnce(ctx, append(overrides, arguments...))
}

func (d *Driver) createOnce(ctx context.Context, arguments []string) (*container, error) {
	id, err := d.engine.Run(ctx, append([]string{"create", "--pull=never"}, arguments...)...)
	if err != nil {
		return nil, err
	}
	made, err := d.inspect(ctx, id)
	if err != nil {
		return nil, errors.Join(err, d.remove(ctx, id))
	}
	return made, nil
}
