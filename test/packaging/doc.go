// Package packaging tests what a release is made of: the image's tags, make install, and the tarballs and packages of make dist.
package packaging
