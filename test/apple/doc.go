// Package apple uses the built CLI as on a Mac, with a stand-in for Apple's container. It runs if SANDBOX_TEST_DRIVERS is "all".
package apple
