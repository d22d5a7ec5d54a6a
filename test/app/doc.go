// Package app drives the page of a13n-sandbox ui in Chromium. The steps are Playwright's, and lie beside the page.
package app
