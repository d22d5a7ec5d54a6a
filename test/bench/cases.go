package main

import "slices"

// cases lists the timed rows, in the table's order.
func (b *bench) cases() []benchCase {
	return slices.Concat(
		b.callCases(),
		b.transferCases(),
		b.startCases(),
		b.searchCases(),
		b.growthCases(),
		b.sandboxCases(),
		b.runCases(),
		b.historyCases(),
		b.reviewCases(),
		b.probeCases(),
		b.serveCases(),
	)
}

// gauges lists the rows that have no floor.
func (b *bench) gauges() []gauge {
	return slices.Concat(
		b.memoryGauges(),
		b.idleGauges(),
		b.sandboxGauges(),
		b.probeGauges(),
		b.serveGauges(),
	)
}
