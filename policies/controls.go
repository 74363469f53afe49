package policies

// Controls has the names by which the user sets up a replay, so that a note or an
// error can say what to change. The command line gives the names of its flags; by
// default they are those of the Go fields.
type Controls struct {
	Policy, Limit, MemoryFraction, DeviceMemory, MergeStreams string
	// Device and Level choose among a trace's requests.
	Device, Level string
	// GPU asks for a real GPU.
	GPU string
}
