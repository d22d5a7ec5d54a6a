// Package run tests run, attach and compare as an ordinary account, on real terminals and in a closed network of mocks.
package run
