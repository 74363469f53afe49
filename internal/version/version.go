// Package version says which release of allocsim this is.
package version

// Version is also the wheel's: pyproject.toml reads this line, and scripts/release rewrites it in its copy.
const Version = "0.3.0"
