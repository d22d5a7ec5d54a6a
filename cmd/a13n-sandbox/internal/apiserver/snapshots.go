package apiserver

import (
	"net/http"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/fleet"
)

type snapshotRow struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`

	place string
}

func rowOfSnapshot(s *fleet.Snapshot) snapshotRow {
	return snapshotRow{s.Reference(), s.Names, placeOf(s.Created, s.ID)}
}

func (x *exchange) snapshot(m *fleet.Member) error {
	var asked struct {
		Name string `json:"name"`
		// Memory is never kept.
		Memory bool `json:"memory"`
	}
	if err := read(x, &asked); err != nil {
		return err
	}
	made, err := m.Snapshot(x.r.Context(), asked.Name)
	if err != nil {
		return err
	}
	x.line.Target = made.Reference()
	connect.Reply(x.w, http.StatusCreated, rowOfSnapshot(made))
	return nil
}

func (x *exchange) listSnapshots() error {
	var rows []snapshotRow
	name, of := x.r.URL.Query().Get("name"), x.r.URL.Query().Get("sandboxID")
	for _, s := range x.fleet.Snapshots(x.owner, name) {
		if s.Of != "" && (of == "" || of == s.Of) && (!strings.Contains(name, ":") || slices.Contains(s.Names, fleet.Tagged(name))) {
			rows = append(rows, rowOfSnapshot(s))
		}
	}
	return replyPage(x, rows, func(row snapshotRow) string { return row.place })
}
