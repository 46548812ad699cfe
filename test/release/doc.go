// Package release tests what a user is handed: the archive, an install from
// git, the manual's links, and the data directories of earlier versions.
package release
