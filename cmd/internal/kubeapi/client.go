package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	connectPatience = 10 * time.Second
	// answerPatience is the time after which an API server gives up on a request itself.
	answerPatience = time.Minute
	// busyTries is how often a request is sent to a cluster that is busy.
	busyTries = 6
	pageSize  = 500
)

// A Client speaks to one namespace. It is safe for concurrent use.
type Client struct {
	Target
	// base is the namespace's URL.
	base *url.URL
	http *http.Client

	mu    sync.Mutex
	known *credentials
}

// Open dials nothing yet.
func (t Target) Open() (*Client, error) {
	server, err := url.Parse(t.cluster.Server)
	if err != nil || server.Host == "" || server.User != nil {
		return nil, errors.New("the kubeconfig's server must be a URL such as https://HOST:PORT")
	} else if address, _ := netip.ParseAddr(server.Hostname()); server.Scheme != "https" && !address.IsLoopback() && server.Hostname() != "localhost" {
		return nil, fmt.Errorf("the cluster at %s must be reached over HTTPS", server)
	}
	c := &Client{Target: t, base: server.JoinPath("api/v1/namespaces", url.PathEscape(t.Namespace))}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectPatience}).DialContext,
		TLSHandshakeTimeout: connectPatience, ResponseHeaderTimeout: answerPatience, IdleConnTimeout: answerPatience,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: answerPatience / 2},
		TLSClientConfig: &tls.Config{ServerName: t.cluster.ServerName, InsecureSkipVerify: t.cluster.SkipVerify, GetClientCertificate: c.certificate},
	}
	if t.cluster.Proxy != "" {
		proxy, err := url.Parse(t.cluster.Proxy)
		if err != nil {
			return nil, errors.New("the kubeconfig's proxy-url is no URL")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	if authority, err := contentOf(t.cluster.AuthorityData, t.cluster.AuthorityFile); err != nil {
		return nil, fmt.Errorf("read the cluster's certificate authority: %w", err)
	} else if authority != nil {
		if transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority) {
			return nil, errors.New("the cluster's certificate authority holds no PEM certificate")
		}
	}
	c.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c, nil
}

func (c *Client) certificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	own, err := c.credentials(request.Context())
	if err != nil {
		return nil, err
	}
	return &own.certificate, nil
}

// An Error is the cluster's refusal.
type Error struct {
	Code    int    `json:"code"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// CodeOf returns the HTTP status of the [*Error] in err, or zero.
func CodeOf(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return 0
}

// IsTaken reports whether a Create has failed for its name.
func IsTaken(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Reason == "AlreadyExists"
}

// isBusy also takes the conflict of many creations that are charged to one quota at once.
func isBusy(err error) bool {
	return CodeOf(err) == http.StatusTooManyRequests || CodeOf(err) == http.StatusConflict && strings.Contains(err.Error(), "resourcequotas")
}

// refusalIn closes the body. A proxy's is no Status.
func refusalIn(response *http.Response) error {
	defer response.Body.Close()
	var refusal Error
	_ = json.NewDecoder(io.LimitReader(response.Body, maxComplaintBytes)).Decode(&refusal)
	if response.StatusCode == http.StatusUnauthorized {
		refusal.Message = "the cluster refuses the kubeconfig's credentials"
	}
	return &Error{response.StatusCode, refusal.Reason, cmp.Or(refusal.Message, "the cluster answers "+response.Status)}
}

// attempt calls send with the headers of a request until the cluster takes it, or gives a refusal that another try would only repeat.
func (c *Client) attempt(ctx context.Context, send func(http.Header) error) error {
	for try := 1; ; try++ {
		own, err := c.credentials(ctx)
		if err != nil {
			return err
		}
		header := http.Header{"User-Agent": {"a13n-sandbox"}}
		if own.token != "" {
			header.Set("Authorization", "Bearer "+own.token)
		}
		switch err := send(header); {
		case CodeOf(err) == http.StatusUnauthorized && try == 1:
			c.forget(own)
		case isBusy(err) && try < busyTries:
			select {
			case <-time.After(time.Duration(try) * time.Second):
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		default:
			return err
		}
	}
}

func (c *Client) urlOf(query url.Values, path ...string) string {
	address := c.base.JoinPath(path...)
	address.RawQuery = query.Encode()
	return address.String()
}

// call sends body as JSON unless it is nil, and hands read the answer.
func (c *Client) call(ctx context.Context, method, address string, body any, read func(io.Reader) error) (err error) {
	var text []byte
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	return c.attempt(ctx, func(header http.Header) error {
		request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(text))
		if err != nil {
			return err
		}
		if request.Header = header; method == http.MethodPatch {
			header.Set("Content-Type", "application/merge-patch+json")
		} else if body != nil {
			header.Set("Content-Type", "application/json")
		}
		response, err := c.http.Do(request)
		if err != nil {
			return fmt.Errorf("the cluster at %s does not answer: %w", c.Server(), errors.Unwrap(err))
		} else if response.StatusCode >= http.StatusMultipleChoices {
			return refusalIn(response)
		}
		defer response.Body.Close()
		return read(response.Body)
	})
}

// A Resource is the objects of one kind in the namespace.
type Resource[T Pod | Secret] struct {
	client *Client
	path   string
}

// Pods returns the namespace's.
func (c *Client) Pods() Resource[Pod] { return Resource[Pod]{c, "pods"} }

// Secrets returns the namespace's.
func (c *Client) Secrets() Resource[Secret] { return Resource[Secret]{c, "secrets"} }

func (r Resource[T]) exchange(ctx context.Context, method, name string, query url.Values, body any) (*T, error) {
	object := new(T)
	if err := r.client.call(ctx, method, r.client.urlOf(query, r.path, name), body, func(answer io.Reader) error { return json.NewDecoder(answer).Decode(object) }); err != nil {
		return nil, err
	}
	return object, nil
}

// Get returns nil if there is none.
func (r Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	object, err := r.exchange(ctx, http.MethodGet, name, nil, nil)
	if CodeOf(err) == http.StatusNotFound {
		err = nil
	}
	return object, err
}

// List returns those that match a label selector.
func (r Resource[T]) List(ctx context.Context, selector string) (all []*T, _ error) {
	for next := ""; ; {
		var page struct {
			Metadata struct{ Continue string }
			Items    []*T
		}
		address := r.client.urlOf(url.Values{"labelSelector": {selector}, "limit": {strconv.Itoa(pageSize)}, "continue": {next}}, r.path)
		if err := r.client.call(ctx, http.MethodGet, address, nil, func(answer io.Reader) error { return json.NewDecoder(answer).Decode(&page) }); err != nil {
			return nil, err
		}
		if all, next = append(all, page.Items...), page.Metadata.Continue; next == "" {
			return all, nil
		}
	}
}

// Create returns the object as the cluster has admitted it. It refuses a field that the cluster would ignore.
func (r Resource[T]) Create(ctx context.Context, object *T) (*T, error) {
	return r.exchange(ctx, http.MethodPost, "", url.Values{"fieldValidation": {"Strict"}}, object)
}

// Try is Create, and stores nothing.
func (r Resource[T]) Try(ctx context.Context, object *T) (*T, error) {
	return r.exchange(ctx, http.MethodPost, "", url.Values{"fieldValidation": {"Strict"}, "dryRun": {"All"}}, object)
}

// Patch merges a change into an object. It fails with 409 if the change has a ResourceVersion that is not the latest.
func (r Resource[T]) Patch(ctx context.Context, name string, change Patch) (*T, error) {
	return r.exchange(ctx, http.MethodPatch, name, nil, change)
}

// Delete succeeds if the object with that UID is gone already. A pod has so many seconds to end, and with none it is forgotten at once.
func (r Resource[T]) Delete(ctx context.Context, of Meta, graceSeconds int) error {
	type preconditions struct {
		UID string `json:"uid"`
	}
	options := struct {
		Grace         int           `json:"gracePeriodSeconds"`
		Preconditions preconditions `json:"preconditions"`
	}{graceSeconds, preconditions{of.UID}}
	err := r.client.call(ctx, http.MethodDelete, r.client.urlOf(nil, r.path, of.Name), options, func(io.Reader) error { return nil })
	if code := CodeOf(err); code == http.StatusNotFound || code == http.StatusConflict {
		return nil
	}
	return err
}

// Log returns the last lines that a container has written, or with zero all that the node has, up to a number of bytes.
func (c *Client) Log(ctx context.Context, pod, container string, lines int, limit int64) (log []byte, err error) {
	query := url.Values{"container": {container}}
	if lines > 0 {
		query.Set("tailLines", strconv.Itoa(lines))
	}
	err = c.call(ctx, http.MethodGet, c.urlOf(query, "pods", pod, "log"), nil, func(answer io.Reader) (err error) {
		log, err = io.ReadAll(io.LimitReader(answer, limit))
		return err
	})
	return log, err
}
