// Package version says which release of allocsim this is.
package version

// Version is replaced by the linker in release archives.
var Version = "0.2.0"
