// Package winargs gives a stand-in its command line as a program of Windows gets it.
package winargs
