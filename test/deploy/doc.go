// Package deploy runs the Kubernetes and Compose files under image/ against a mock Host.
//
// `make test-deploy` runs it twice: with Docker, and on the node that the script cluster makes.
package deploy
