package appserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	maxCallBytes = 16 << 20
	// maxPageRows are in one window of a long list.
	maxPageRows = 500
)

type none struct{}

type envelope[T any] struct {
	Result   T        `json:"result"`
	Warnings []string `json:"warnings,omitempty"`
}

// call takes the params as JSON in the body, and answers with an envelope or a failure.
func call[Params, Result any](work func(context.Context, Params) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var params Params
		if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxCallBytes), &params, json.RejectUnknownMembers(true)); err != nil {
			refuse(w, http.StatusBadRequest, err)
			return
		}
		var (
			mu       sync.Mutex
			warnings []string
		)
		result, err := work(sandbox.Observe(r.Context(), sandbox.Observer{Warn: func(text string) {
			mu.Lock()
			defer mu.Unlock()
			warnings = append(warnings, text)
		}}), params)
		if err != nil {
			refuse(w, http.StatusUnprocessableEntity, err)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		reply(w, r, envelope[Result]{result, warnings})
	}
}

// A target names a sandbox. With an ID it does not mean another that has taken the name since.
type target struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// targeted params embed a target.
type targeted interface {
	find(context.Context, *sandbox.Manager) (*sandbox.Sandbox, error)
}

// find also returns a sandbox that has an Err.
func (t target) find(ctx context.Context, manager *sandbox.Manager) (*sandbox.Sandbox, error) {
	box, err := manager.Lookup(ctx, t.Name)
	if err == nil && t.ID != "" && t.ID != box.ID {
		return nil, fmt.Errorf("%w named %q any more: another has its name now", sandbox.ErrNotFound, t.Name)
	}
	return box, err
}

// callOn is call for work on a sandbox, whether or not it runs.
func callOn[Params targeted, Result any](s *server, work func(context.Context, *sandbox.Sandbox, Params) (Result, error)) http.HandlerFunc {
	return call(func(ctx context.Context, params Params) (result Result, _ error) {
		box, err := params.find(ctx, s.manager)
		if err != nil {
			return result, err
		}
		return work(ctx, box, params)
	})
}

// callIn is call for work inside a sandbox that runs.
func callIn[Params targeted, Result any](s *server, work func(context.Context, inside, Params) (Result, error)) http.HandlerFunc {
	return callOn(s, func(ctx context.Context, box *sandbox.Sandbox, params Params) (result Result, _ error) {
		in, err := s.reach(ctx, box)
		if err != nil {
			return result, err
		}
		defer in.leave()
		return work(ctx, in, params)
	})
}

// reply sends no body if the page has that very one, as it mostly does when it asks again.
func reply[T any](w http.ResponseWriter, r *http.Request, answer envelope[T]) {
	body, err := json.Marshal(answer, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		refuse(w, http.StatusInternalServerError, err)
		return
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(body))
	if w.Header().Set("Result-Digest", digest); r.Header.Get("Result-Digest") == digest {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // the page has gone
}

type failure struct {
	Message string `json:"message"`
	// Kind is set where the page has a way on.
	Kind string `json:"kind,omitempty"`
}

func failureOf(err error) failure {
	f := failure{Message: err.Error()}
	if refusal, ok := errors.AsType[*eipv1.Error](err); ok {
		f.Message = strings.Replace(f.Message, refusal.Error(), refusal.GetMessage(), 1) // its type tells a person nothing
	}
	_, isBusy := errors.AsType[*sandbox.BusyError](err)
	_, needsRestart := errors.AsType[*sandbox.RestartError](err)
	switch {
	case errors.Is(err, sandbox.ErrNotFound), errors.Is(err, errNoSetup):
		f.Kind = "gone"
	case isBusy:
		f.Kind = "busy"
	case needsRestart:
		f.Kind = "restart"
	case wire.TypeOf(err) == eipv1.ErrorType_CONFLICT:
		f.Kind = "conflict"
	}
	return f
}

func refuse(w http.ResponseWriter, status int, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, failureOf(err), jsontext.AllowInvalidUTF8(true)) // the page has gone
}

// A window asks for a part of a long list.
type window struct {
	From  uint32 `json:"from"`
	Count uint32 `json:"count"`
}

type part[Row any] struct {
	Total int   `json:"total"`
	Rows  []Row `json:"rows"`
}

// cut returns rows that the caller may change.
func cut[Row any](all []Row, w window) part[Row] {
	rest := all[min(int(w.From), len(all)):]
	return part[Row]{len(all), slices.Clone(rest[:min(int(w.Count), maxPageRows, len(rest))])}
}

// each returns what convert makes of every item.
func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
