// Package soak keeps many Sessions at work while workers are killed and stopped,
// connections are cut, and readers stall. It runs only under `make soak`.
package soak
