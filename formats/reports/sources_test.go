package reports

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/units"
)

// known has a message for each start of each form, written from the tool's format string. In it, {name:style} stands
// for a figure that must come out under that name, and {-:style} for one that the message only repeats or leaves unused.
var known = map[Source][]string{
	PyTorch: {
		"CUDA out of memory. Tried to allocate {request:2} (GPU 1; {total:2} total capacity; {inUse:2} already allocated; {free:2} free; {cached:2} cached)",
		"CUDA out of memory. Tried to allocate {request:2} (GPU 1; {total:2} total capacity; {inUse:2} already allocated; {free:2} free; {limit:2} allowed; {reserved:2} reserved in total by PyTorch)",
		"NPU out of memory. Tried to allocate {request:2} (NPU 1; {total:2} total capacity; {inUse:2} already allocated; {-:2} current active; {free:2} free; {reserved:2} reserved in total by PyTorch)",
		"torch.OutOfMemoryError: HIP out of memory. Tried to allocate {request:2}. GPU 0 has a total capacity of {total:2} of which {free:2} is free. " +
			"Of the allocated memory {inUse:2} is allocated by PyTorch, and {cached:2} is reserved by PyTorch but unallocated.",
		"torch.cuda.OutOfMemoryError: XPU out of memory.", "Warning: Ran out of memory when regular VAE encoding, retrying with tiled VAE encoding.",
		"memory allocation failed with OOM on device 1 while trying to allocate {request:n} bytes (free: {free:n}, total: {total:n}).",
	},
	PyTorchAsync: {"Allocation on device 0 would exceed allowed memory. (out of memory)\nCurrently allocated     : {inUse:2}\nRequested               : {request:2}\nDevice limit            : {total:2}"},
	PyTorchMPS:   {"MPS backend out of memory (MPS allocated: {inUse:GB}, other allocations: {-:GB}, max allowed: {limit:GB}). Tried to allocate {request:GB} on private pool."},
	CUDA: {
		"RuntimeError: CUDA error: out of memory", "RuntimeError: HIP error: out of memory", "RuntimeError: CUDA driver error: out of memory", "cuda runtime error (2) : out of memory at a.cu:1",
		"Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY", "error: cudaErrorMemoryAllocation", "error: hipErrorOutOfMemory", "error: HIP_ERROR_OutOfMemory", "cudaMalloc retry failed: out of memory", "cuMemAlloc failed: out of memory", "CUDA error 2 at a.cu:1: out of memory",
		"CUDA failure 2: out of memory ; GPU=0", "CUDA Error: out of memory", "Cuda error: out of memory", "CUDA runtime error in cudaMalloc(p, n): out of memory",
		"Error [CUDA]: out of memory", "Error 2: out of memory", "Error out of memory at line 1 in file ops.cu", "Check failed: error == cudaSuccess (2 vs. 0)  out of memory",
	},
	CTranslate2: {"RuntimeError: CUDA failed with error out of memory"},
	XGBoost:     {"Memory allocation error on worker 0: std::bad_alloc: cudaErrorMemoryAllocation: out of memory\n- Free memory: {free:GB}\n- Requested memory: {request:GB}"},
	Faiss: {
		"failed: failed to cudaMalloc {request:n} bytes (error 2 out of memory)", "failed: Failed to cudaMalloc {request:n} bytes on device 1 (error 2 out of memory",
		"StandardGpuResources: alloc fail type FlatData dev 0 space Device stream 0x1 size {request:n} bytes (cudaMalloc error out of memory [2])",
	},
	CuBLAS: {"CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "error: HIPBLAS_STATUS_ALLOC_FAILED", "failed to create cublas handle: CUBLAS_STATUS_NOT_INITIALIZED", "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"},
	CuDNN:  {"cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR", "error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "Unable to find a valid cuDNN algorithm to run convolution"},
	NCCL:   {"NCCL WARN Cuda failure 2 'out of memory'\nNCCL WARN Failed to CUDA calloc {request:n} bytes", "NCCL WARN Cuda failure 'out of memory'"},
	VLLM: {
		"Free memory on device cuda:0 ({free:f}/{total:f} GiB) on startup is less than desired GPU memory utilization (0.9, {request:f} GiB).",
		"To serve at least one request with the model's max seq len (8192), ({request:f} GiB KV cache is needed, which is larger than the available KV cache memory ({limit:f} GiB).",
		"To serve at least one request with the model's max seq len (8192), {request:f} GiB KV cache is needed, which is larger than the available KV cache memory ({limit:f} GiB).",
		"The model's max seq len (8192) is larger than the maximum number of tokens that can be stored in KV cache (4096).", "No available memory for the cache blocks.",
		"CUDA out of memory occurred when warming up sampler with 64 dummy requests.",
	},
	SGLang: {
		"Not enough memory. Please try to increase --mem-fraction-static.", "Loaded weights leave no GPU memory for the KV cache under --mem-fraction-static=0.5. Raise --mem-fraction-static above 0.625",
		"alloc_req_slots runs out of memory.", "Prefill out of memory. Try to lower your batch size.", "The memory capacity is unbalanced. Some GPUs may be occupied by other processes.",
	},
	LlamaCpp: {
		"ggml_backend_cuda_buffer_type_alloc_buffer: allocating {request:MiB} on device 1: cudaMalloc failed: out of memory\nalloc_tensor_range: failed to allocate CUDA1 buffer of size {request:n}\n" +
			"error loading model: unable to allocate CUDA1 buffer",
		"ggml_vulkan: Device memory allocation of size {request:n} failed.\nvk::Device::allocateMemory: ErrorOutOfDeviceMemory\nfailed to allocate buffer for kv cache",
		"ggml_gallocr_reserve_n: failed to allocate ROCm0 buffer of size {request:n}\nfailed to allocate compute pp buffers",
		"projected to use {request:MiB} of device memory vs. {free:MiB} of free device memory\nfailed to fit params to free device memory",
		"ggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate buffer of size {request:n}",
		"error: failed to allocate buffer, size = {request:MiB}\nllama_kv_cache_init() failed for self-attention cache", "Insufficient Memory (00000008:kIOGPUCommandBufferCallbackErrorOutOfMemory)",
	},
	Ollama: {"Error: model requires more system memory ({request:2}) than is available ({free:2})", "memory layout cannot be allocated with num_gpu = 99"},
	XLA: {
		"RESOURCE_EXHAUSTED: Failed to allocate request for {request:XLA} ({request:n}B) on device ordinal 0", "RESOURCE_EXHAUSTED: Out of memory allocating {request:n} bytes.",
		"Error allocating device buffer: Attempting to allocate {request:G}. That was not possible. There are {free:G} free.",
		"Ran out of memory in memory space hbm. Used {request:G} of {total:G} hbm.", "RESOURCE_EXHAUSTED: Failed to load in-memory CUBIN: CUDA_ERROR_OUT_OF_MEMORY",
		"jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate {request:n} bytes.",
	},
	TensorFlow: {
		"ResourceExhaustedError: failed to allocate memory [Op:AddV2]", "OOM when allocating tensor", "in order to run _EagerConst: Dst tensor is not initialized.",
		"failed to allocate {request:G} ({request:n} bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
	},
	CuPy: {"Out of memory allocating {request:,} bytes (allocated so far: {reserved:,} bytes, limit set to: {limit:,} bytes).", "out of memory to allocate {request:n} bytes (total {-:n} bytes)"},
	RMM: {
		"RMMError: RMM_ERROR_OUT_OF_MEMORY",
		"[A][Stream 0x1][Upstream {request:n}B][FAILURE maximum pool size exceeded]\nstd::bad_alloc: out_of_memory: RMM failure at:pool.hpp:1: Maximum pool size exceeded",
		"RMM failure at:pool.hpp:1: Maximum pool size exceeded (failed to allocate {request:6}): std::bad_alloc: out_of_memory: CUDA error (failed to allocate {request:n} bytes) at: a.hpp:1: cudaErrorMemoryAllocation",
		"std::bad_alloc: CUDA error at: a.hpp:1: cudaErrorMemoryAllocation out of memory",
	},
	ONNXRuntime: {"Available memory of 0 is smaller than requested bytes of {request:n}", "Failed to allocate memory for requested buffer of size {request:n}"},
	TensorRTRun: {
		"Error Code 1: Cuda Runtime (out of memory)\nRequested amount of GPU memory ({request:n} bytes) could not be allocated.",
		"Error Code 2: OutOfMemory (no further information)", "Cuda Error in allocate: 2 (out of memory)", "Error Code 2: OutOfMemory (Requested size was {request:n} bytes.)",
	},
	Paddle: {
		"Out of memory error on GPU 0. Cannot allocate {request:GB} memory on GPU 0, {-:GB} memory has been allocated and available memory is only {free:GB}.",
		"Out of memory error on GPU 0. Cannot allocate {request:GB} memory.\nPaddle memory state: allocated={inUse:GB}, reserved={reserved:GB}.\nGPU memory state: available={free:GB}, total={total:GB}.",
	},
	CUDAJulia: {
		"Out of GPU memory trying to allocate {request:6}\nEffective GPU memory usage: 99.00% ({-:6}/{total:6})\nMemory pool usage: {inUse:6} ({reserved:6} reserved)",
		"ERROR: Out of GPU memory", "LoadError: Out of GPU memory",
	},
	Host: {
		"failed to alloc {request:n} bytes on host: CUDA_ERROR_OUT_OF_MEMORY: out of memory", "could not allocate pinned host memory of size: {request:n}", "failed to allocate {request:MiB} of pinned memory: out of memory",
		"DefaultCPUAllocator: can't allocate memory: you tried to allocate {request:n} bytes.", "Fail to alloc memory of {request:n} size.", "Unable to allocate {request:2} for an array with shape (1, 2)",
	},
}

var figureMark = regexp.MustCompile(`\{([\w-]+):([\w,]+)\}`)

// fill writes a message with sizes of some order, and returns those that it states.
func fill(message string, unit int64) (string, map[string]int64) {
	sizes := map[string]float64{"request": 2.25, "total": 80, "inUse": 61.5, "free": 1.75, "cached": 3.5, "limit": 70, "reserved": 65, "-": 78}
	name := map[int64]string{units.MiB: "M", units.GiB: "G"}[unit]
	stated := map[string]int64{}
	return figureMark.ReplaceAllStringFunc(message, func(mark string) string {
		parts := figureMark.FindStringSubmatch(mark)
		size := sizes[parts[1]]
		bytes := int64(size * float64(unit))
		if parts[2] == "f" {
			bytes = int64(size * units.GiB)
		}
		stated[parts[1]] = bytes
		return map[string]string{
			"2": fmt.Sprintf("%.2f %siB", size, name), "6": fmt.Sprintf("%f %siB", size, name), "GB": fmt.Sprintf("%f%sB", size, name), "G": fmt.Sprintf("%.2f%s", size, name),
			"XLA": fmt.Sprintf("%.2f%siB", size, name), "MiB": fmt.Sprintf("%.2f MiB", float64(bytes)/units.MiB), "f": fmt.Sprint(size), "n": strconv.FormatInt(bytes, 10), ",": units.Count(bytes),
		}[parts[2]]
	}), stated
}

func wrap(text string, width int, prefix string) string {
	var wrapped strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		for at := 0; at < len(line); at += width {
			fmt.Fprintf(&wrapped, prefix+"%s\r\n", fmt.Sprint(wrapped.Len()), line[at:min(at+width, len(line))])
		}
	}
	return wrapped.String()
}

// savedForms returns a text as people save it.
func savedForms(text string, widths ...int) []string {
	quoted := func(text string) string {
		encoded, _ := json.Marshal(text)
		return string(encoded)
	}
	var records, cell strings.Builder
	for line := range strings.Lines(text) {
		fmt.Fprintf(&records, `{"log":%s,"stream":"stderr","time":"2024-05-01T12:00:00Z"}`+"\n", quoted("\x1b[31m"+line))
		fmt.Fprintf(&cell, "   %s,\n", quoted(line))
	}
	all := []string{
		records.String(), strings.NewReplacer(`{"log"`, "{\n\"log\"", `,"stream"`, ",\n\"stream\"", "\"}\n", "\"\n},\n").Replace(records.String()), "{\n \"traceback\": [\n" + cell.String() + " ]\n}", `{"error": ` + quoted(text) + "}", strings.ReplaceAll(text, " ", "\u00a0"),
		regexp.MustCompile(`\d[\d.,]+`).ReplaceAllString(text, "^[[1;36m$0[0m"), "step 1\n" + text + "\n2024-05-01 12:00:00 the next line",
	}
	for _, prefix := range []string{"%.0s", "> %.0s", "E   %.0s", "[rank3]: %.0s", "2024-05-01 12:00:01,%s ERROR ", "10.0.0.1: [rank0]: %.0s", "May 01 12:00:%s host app[7]: ", "(Worker pid=12) ERROR 05-01 12:00:%s [core.py:1] "} {
		for _, width := range widths {
			all = append(all, wrap(text, width, prefix))
		}
	}
	return all
}

func TestEveryMessageGivesItsFiguresHoweverItIsSaved(t *testing.T) {
	for _, source := range slices.Sorted(maps.Keys(known)) {
		for _, message := range known[source] {
			for unit, widths := range map[int64][]int{units.MiB: {40, 53, 79, 1000}, units.GiB: {47, 60, 80, 99}} {
				text, stated := fill(message, unit)
				plain := onlyFailure(t, text)
				for _, saved := range append(savedForms(text, widths...), text) {
					f := onlyFailure(t, saved)
					if f.Source != source || f.Purpose != plain.Purpose || f.Capped != plain.Capped {
						t.Errorf("%s\nis of %q for %q, want %q for %q", saved, f.Source, f.Purpose, source, plain.Purpose)
					}
					for name, got := range map[string]Figure{
						"request": f.Request, "total": f.DeviceTotal, "inUse": f.InUse, "free": f.DeviceFree, "cached": f.Cached, "limit": f.Limit, "reserved": f.Reserved,
					} {
						if want, has := stated[name]; has && math.Abs(float64(got.Bytes-want)) > 1 || !has && name == "request" && got.Known {
							t.Errorf("%s\n%s is %d, want %d", saved, name, got.Bytes, want)
						}
					}
				}
			}
		}
	}
}

func TestEveryStartHasAKnownMessage(t *testing.T) {
	var all strings.Builder
	for _, messages := range known {
		text, _ := fill(strings.Join(messages, ";"), units.GiB)
		all.WriteString(strings.Map(dropLayout, text))
	}
	for _, o := range openings() {
		if !field(o.start).MatchString(all.String()) || len(o.sign) < 8 {
			t.Errorf("%s has no message, or too short a sign: %q", o.start, o.sign)
		}
	}
}

func TestTracebacksOfEveryStyleGiveTheirFrames(t *testing.T) {
	const layer = "/env/site-packages/torch/nn/modules/linear.py"
	python := "Traceback (most recent call last):\n  File \"train.py\", line 8, in step\n    out = net(x)\n  File \"" + layer + "\", line 125, in forward\n    return F.linear(x)\n           ^^^^^^^^^^^\n"
	texts := savedForms(python+earlyMessage, 1000)
	for _, traceback := range []string{
		"Traceback (most recent call last):\n  File \"old.py\", line 1, in f\n    g()\nKeyError: 1\n" + python,
		strings.NewReplacer(`File "`, "File “", `",`, "”,", "  ", "").Replace(python),
		"╭─ Traceback (most recent call last) ─╮\n│ train.py:8 in step │\n│   7 │ x = 1 │\n│ ❱ 8 │ out = net(x) │\n│  │\n│ " + layer[:30] + " │\n│ " + layer[30:] + ":125 in │\n│ forward │\n│ ❱ 125 │ return F.linear(x) │\n╰──╯\n",
		"RuntimeError   Traceback (most recent call last)\nFile train.py:8, in step(x)\n      7 x = 1\n----> 8 out = net(x)\n\nFile " + layer + ":125, in Linear.forward(self, x)\n--> 125     return F.linear(x)\n\n",
		"RuntimeError   Traceback (most recent call last)\ntrain.py in step(x)\n----> 8 out = net(x)\n\n" + layer + " in forward(self, x)\n--> 125     return F.linear(x)\n",
		"train.py:8: in step\n    out = net(x)\n" + layer + ":125: in forward\n    return F.linear(x)\nE   ",
	} {
		texts = append(texts, traceback+earlyMessage)
	}
	innermostFirst := "  File \"" + layer + "\", line 125, in forward\n    return F.linear(x)\n  File \"train.py\", line 8, in <module>\n    out = net(x)\n"
	if stack := onlyFailure(t, earlyMessage+"\n"+innermostFirst).Stack; len(stack) != 2 || stack[0].File != "train.py" {
		t.Errorf("a debugger's stack gives %+v", stack)
	}
	texts = append(texts, earlyMessage+"\n\n"+python, "error='"+strings.ReplaceAll(python, "\n", `\n`)+earlyMessage+"'")
	for _, text := range texts {
		var got []string
		for _, frame := range onlyFailure(t, text).Stack {
			got = append(got, fmt.Sprint(frame.File, ":", frame.Line, " ", frame.Function, " ", frame.Code))
		}
		if want := []string{"train.py:8 step out = net(x)", layer + ":125 forward return F.linear(x)"}; !slices.Equal(got, want) {
			t.Errorf("%s\ngives %q", text, got)
		}
	}
	for width := 40; width < 80; width++ {
		if stack := onlyFailure(t, wrap(python+earlyMessage, width, "%.0s")).Stack; len(stack) != 2 || stack[1].File != layer || stack[1].Line != 125 || stack[1].Function != "forward" {
			t.Errorf("at %d columns: %+v", width, stack)
		}
	}
	if stack := onlyFailure(t, python+"KeyError: 1\n"+strings.Repeat("step\n", 10)+earlyMessage).Stack; stack != nil {
		t.Errorf("took the traceback of another error: %+v", stack)
	}
}

func TestAFailureTakesTheLogsLatestFacts(t *testing.T) {
	const refusal = "alloc_buffer: allocating %d.00 MiB on device 0: cudaMalloc failed: out of memory\n"
	failures := parse(t, "llama_context: n_ctx = 4096\n"+fmt.Sprintf(refusal, 100)+"llama_context: n_ctx = 2048\n"+fmt.Sprintf(refusal, 50)).Failures
	if len(failures) != 2 || failures[0].Facts[Context] != 4096 || failures[1].Facts[Context] != 2048 {
		t.Errorf("%+v", failures)
	}
}

func TestNvidiaSMIOfOldAndNewDrivers(t *testing.T) {
	const table = `|   0  Tesla K80   Off  | 0000:04:00.0     Off |   0 |
| N/A   40C    P0    50W / 149W |  900MiB / 11439MiB |  0%  Default |
|   1  NVIDIA H100 80GB HBM3   On  |   00000000:1B:00.0 Off |   0 |
| N/A   30C    P0   70W /  700W |   5MiB /  81559MiB |  0%  Default |
|  1    1   0   0  |   3MiB / 40192MiB | 42  0 |
|    0      77    C   python a.py   800MiB |
|    1   N/A  N/A   88   C+G   ...app.exe   N/A      |
`
	got := fmt.Sprint(parse(t, strings.Replace(table, " 900MiB", "1MiB", 1)+table).GPUs)
	want := fmt.Sprint([]GPU{
		{0, "Tesla K80", figure("900MiB"), figure("11439MiB"), []Process{{77, "python a.py", figure("800MiB")}}, false},
		{1, "NVIDIA H100 80GB HBM3", figure("5MiB"), figure("81559MiB"), []Process{{88, "...app.exe", Figure{}}}, false},
	})
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestNvidiaSMIAsCSV(t *testing.T) {
	for text, want := range map[string]string{
		"index, name, memory.used [MiB], memory.total [MiB]\n2, Tesla T4, 100 MiB, 400 MiB\n3, Tesla T4, 0 MiB, 400 MiB\n": "2 Tesla T4 100/400;3 Tesla T4 0/400;",
		"memory.free [MiB], memory.total [MiB]\n300, 400\n[N/A], [N/A]\ndone\n1, 2\n":                                      "0  100/400;",
		"timestamp, memory.used [MiB], memory.free [MiB]\n2024/05/01 12:00:00, 5, 395\n2024/05/01 12:00:01, 100, 300\n":    "0  100/400;",
	} {
		var got string
		for _, gpu := range parse(t, text).GPUs {
			got += fmt.Sprintf("%d %s %d/%d;", gpu.Index, gpu.Name, gpu.Used.Bytes/units.MiB, gpu.Total.Bytes/units.MiB)
		}
		if got != want {
			t.Errorf("%s\ngives %q, want %q", text, got, want)
		}
	}
}

func TestEveryRuleHasAPatternThatNeedsText(t *testing.T) {
	for _, r := range rules {
		if r.pattern().MatchString("") {
			t.Errorf("the rule for %q matches an empty line", r.hint)
		}
	}
}
