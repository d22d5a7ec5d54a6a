// Package report prints, as JSON, what a daemon would do and what this machine lets it.
package report

import (
	"context"
	"io"

	"google.golang.org/protobuf/proto"

	"a13n-sandbox/daemon"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session"
)

// Plan writes the SessionPlan of a daemon with these options, and creates nothing.
func Plan(out io.Writer, options daemon.Options) error {
	plan, err := session.Plan(options.Sessions, options.DefaultWorkingDirectory)
	if err != nil {
		return err
	}
	return write(out, plan)
}

// Probe tries each facility, and writes a FacilityReport.
func Probe(ctx context.Context, out io.Writer) error {
	facilities, err := session.Probe(ctx)
	if err != nil {
		return err
	}
	return write(out, &eipv1.FacilityReport{Facilities: facilities})
}

func write(out io.Writer, m proto.Message) error {
	_, err := out.Write(append(wire.AppendJSON(nil, wire.Newest, m), '\n'))
	return err
}
