// Package agents runs real coding agents through the CLI, against a mock model in a closed network.
//
// SANDBOX_TEST_AGENTS is an npm prefix that has them in bin, and SANDBOX_TEST_NODE one with Node 22.
package agents
