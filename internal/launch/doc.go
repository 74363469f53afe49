// Package launch starts a program with one of our libraries loaded into it.
//
// The library is carried as C source, compiled on first use and kept in the
// user's cache. Its C++ part, the shim, is compiled against the PyTorch that
// each process turns out to load. While the program runs, it receives the
// signals that were sent to allocsim.
package launch
