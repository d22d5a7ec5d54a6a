// Package sandboxes tests named sandboxes through the built CLI, on a real container engine.
//
// SANDBOX_TEST_ENGINE names another engine than docker. It must have the image too.
package sandboxes
