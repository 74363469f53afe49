package builtin_test

import "testing"

func TestTLSFRules(t *testing.T) {
	const tlsf = "tlsf:classes_per_doubling=4"
	checkRules(t, []rule{
		{"a block is cut to size", tlsf, 0, "alloc,a,9MiB alloc,b,1MiB", "9 256 0 0"},
		{"a hole that fits, in a class that might not, is passed over", tlsf, 0, "alloc,a,9MiB alloc,b,1MiB free,a alloc,c,9MiB", "10 256 0 0"},
		{"the newest of a class wins over the best fit", tlsf, 0, "alloc,a,8MiB alloc,x,1MiB alloc,b,9MiB alloc,y,1MiB free,a free,b alloc,c,8MiB", "9 256 0 0"},
		{"neighbours merge", tlsf, 0, "alloc,a,8MiB alloc,b,8MiB alloc,x,1MiB free,a free,b alloc,c,16MiB", "0 256 0 0"},
		{"a large pool can be found again", tlsf, 0, "alloc,a,300MiB free,a alloc,b,300MiB", "0 320 0 0"},
		{"streams are kept apart", tlsf, 0, "alloc,a,1MiB free,a alloc,b,1MiB,7", "apart 512 0 0"},
		{"the limit releases empty pools and halves the next", tlsf, 300, "alloc,x,1MiB,7 alloc,a,1MiB free,a alloc,b,40MiB", "apart 296 32 0"},
	})
}

func TestBuddyRules(t *testing.T) {
	checkRules(t, []rule{
		{"requests are powers of two", "buddy", 0, "alloc,a,5MiB alloc,b,1MiB", "8 256 0 0"},
		{"buddies merge", "buddy", 0, "alloc,a,4MiB alloc,b,4MiB alloc,x,4MiB free,a free,b alloc,c,8MiB", "0 256 0 0"},
		{"other neighbours do not", "buddy", 0, "alloc,x,4MiB alloc,a,4MiB alloc,b,4MiB alloc,y,4MiB free,a free,b alloc,c,8MiB", "16 256 0 0"},
		{"a larger request gets its own pool", "buddy", 0, "alloc,a,1MiB alloc,b,257MiB", "apart 768 0 0"},
		{"a pool is whole again after its last free", "buddy", 0, "alloc,a,1 alloc,b,3MiB free,a free,b empty_cache", "4 0 256 0"},
	})
}

func TestRMMRules(t *testing.T) {
	const pool = "rmm:initial_pool_size=100MiB"
	checkRules(t, []rule{
		{"the pool doubles", "rmm", 0, "alloc,a,10MiB alloc,b,1MiB alloc,c,12MiB", "apart 40 0 0"},
		{"or grows halfway to its maximum", "rmm", 100, "alloc,a,40MiB alloc,b,20MiB", "apart 75 0 0"},
		{"and gives nothing back to make room", "rmm", 100, "alloc,a,40MiB free,a alloc,b,60MiB", "0 50 0 1"},
		{"a stream prefers its own list", pool, 0, "alloc,a,10MiB alloc,b,20MiB,7 free,a free,b alloc,c,10MiB,7", "10 100 0 0"},
		{"then takes from another", pool, 0, "alloc,a,10MiB alloc,x,90MiB free,a alloc,b,10MiB,7", "0 100 0 0"},
		{"blocks of two lists do not merge", pool, 0, "alloc,a,10MiB alloc,b,10MiB,7 alloc,x,1MiB free,a free,b alloc,c,20MiB", "21 100 0 0"},
		{"until nothing else fits", pool, 0, "alloc,a,10MiB alloc,b,10MiB,7 alloc,x,80MiB free,a free,b alloc,c,20MiB", "0 100 0 0"},
		{"a full pool fails on its holes", "rmm:preallocate=true", 30, "alloc,a,10MiB alloc,x,10MiB free,a alloc,b,15MiB", "10 30 0 1"},
		{"a flush keeps the initial pool", pool, 0, "alloc,a,100MiB alloc,b,1MiB free,a free,b empty_cache", "apart 100 100 0"},
	})
}

func TestONNXRuntimeGrowth(t *testing.T) {
	const twoLarge = "alloc,a,2GiB alloc,b,2GiB alloc,c,1MiB"
	checkRules(t, []rule{
		{"XLA's regions double without end", "bfc", 0, twoLarge, "apart 8192 0 0"},
		{"ONNX Runtime's stop at 1 GiB", "bfc:growth=onnx_power_of_two", 0, twoLarge, "apart 5120 0 0"},
		{"or are as large as the request", "bfc:growth=onnx_as_requested", 0, twoLarge, "apart 4097 0 0"},
	})
}

func TestSlabReleasesOnDemand(t *testing.T) {
	const slab = "slab:release=on_demand"
	checkRules(t, []rule{
		{"empty slabs have no bound", slab, 0, "alloc,a,3GiB free,a alloc,b,3GiB", "0 3072 0 0"},
		{"the limit takes only what it needs", slab, 110, "alloc,x,20MiB alloc,a,30MiB alloc,b,40MiB free,a free,b alloc,c,42MiB", "apart 102 30 0"},
		{"at the limit a larger slab serves", slab, 45, "alloc,a,40MiB free,a alloc,b,10MiB", "0 40 0 0"},
		{"but not one of over four times the size", slab, 45, "alloc,x,2MiB alloc,a,42MiB free,a alloc,b,10MiB", "apart 12 42 0"},
		{"and waits before it fails", slab, 50, "alloc,a,40MiB free_requested,a alloc,b,40MiB free,a", "0 40 0 0"},
	})
}
