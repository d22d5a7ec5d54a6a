package sandbox

import (
	"context"
	"fmt"
	"time"
)

// An Outline is a Plan in words, as a dry run shows it. A Fact with no Text is not shown.
type Outline struct {
	Facts []Fact
	// Mounts has each one's target as its Subject, in the order that they are made.
	Mounts []Fact
}

// Add appends a Fact.
func (o *Outline) Add(subject, text string) {
	o.Facts = append(o.Facts, Fact{Subject: subject, Text: text})
}

// Describe adds the Plan to outline. It makes nothing.
func (p Plan) Describe(ctx context.Context, outline *Outline) error {
	if p.layout != nil {
		return p.layout.Describe(ctx, outline)
	}
	outline.Facts = append(outline.Facts, p.Facts()...)
	return nil
}

// DescribeTimeout words the limits of a command that has no other.
func DescribeTimeout(timeout time.Duration) string {
	if timeout == 0 {
		return "none"
	}
	return fmt.Sprint("timeout ", timeout)
}
