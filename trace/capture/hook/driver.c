// The driver's wrappers. An allocation is recorded after the call and a free
// before it, so that an address is never seen in use twice.
#include "driver.h"

#include <pthread.h>

typedef uint64_t pointer;
typedef uint64_t handle;

// The start of CUmemAllocationProp.
struct properties {
  int type, handle_types, location_type, location_id;
};
enum { LOCATION_DEVICE = 1 };

static struct {
  int (*device)(int *);
  int (*context)(handle *);
  int (*name)(char *, int, int);
  int (*capacity)(size_t *, int);
  int (*uuid)(uint8_t *, int);
  int (*memory)(size_t *, size_t *);
} query;

static void find_queries(void) {
  query.device = hidden_symbol("cuCtxGetDevice", DRIVER_LIBRARY);
  query.context = hidden_symbol("cuCtxGetCurrent", DRIVER_LIBRARY);
  query.name = hidden_symbol("cuDeviceGetName", DRIVER_LIBRARY);
  query.capacity = hidden_symbol("cuDeviceTotalMem_v2", DRIVER_LIBRARY);
  query.uuid = hidden_symbol("cuDeviceGetUuid_v2", DRIVER_LIBRARY);
  query.memory = hidden_symbol("cuMemGetInfo_v2", DRIVER_LIBRARY);
}

static void prepare_queries(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_queries);
}

void allocsim_describe_device(int device) {
  if (!device_is_new(device)) return;
  prepare_queries();
  char name[256] = "";
  size_t capacity = 0;
  uint8_t uuid[16] = {0};
  if (query.name) query.name(name, sizeof name, device);
  if (query.capacity) query.capacity(&capacity, device);
  if (query.uuid) query.uuid(uuid, device);
  allocsim_append((struct record){.kind = RECORD_GPU, .device = device, .text = allocsim_text(name), .size = capacity});
  publish_device(device, uuid);
}

static struct record *append(enum call call, struct record record) {
  struct place place = allocsim_place(false);
  bool is_request = record.kind == RECORD_ALLOC || record.kind == RECORD_CREATE || record.kind == RECORD_OOM;
  record.stack = is_request && allocsim_places_wanted && !python_is_hooked() ? native_stack() : place.stack;
  record.scope = place.scope;
  record.text = allocsim_text(call_name(call));
  if (!record.source) record.source = SOURCE_DRIVER;
  return allocsim_append(record);
}

static struct record new_request(enum record_source source, size_t size, handle stream) {
  prepare_queries();
  int device = 0;
  struct record request = {.kind = RECORD_ALLOC, .source = source, .size = size, .stream = stream};
  if (query.device) query.device(&device);
  if (query.context) query.context(&request.block);
  request.device = device;
  return request;
}

// Errors other than a lack of memory are the caller's mistakes and not requests.
static int record_request(enum call call, int status, struct record request, const void *result) {
  if (!request.size || (status != CUDA_SUCCESS && status != CUDA_OUT_OF_MEMORY)) return status;
  allocsim_start();
  allocsim_describe_device(request.device);
  if (status == CUDA_SUCCESS) {
    request.addr = *(const uint64_t *)result;
  } else {
    size_t total;
    request.kind = RECORD_OOM;
    if (request.source == SOURCE_DRIVER && query.memory) query.memory(&request.addr, &total);
  }
  append(call, request);
  return status;
}

static int undo_if_failed(struct record *record, int status) {
  if (record && status != CUDA_SUCCESS) record->kind = RECORD_EMPTY;
  return status;
}

#define ALLOCATE(symbol, source, result, bytes, stream, ...) \
  int status = FORWARD(symbol, __VA_ARGS__);                 \
  return record_request(CALL_##symbol, status, new_request(source, bytes, stream), result)

#define RELEASE(symbol, event, ...)                     \
  struct record *record = append(CALL_##symbol, event); \
  return undo_if_failed(record, FORWARD(symbol, __VA_ARGS__))

static struct record free_of(pointer address) { return (struct record){.kind = RECORD_FREE, .addr = address}; }

// In the per-thread forms, stream 0 means the handle CU_STREAM_PER_THREAD.
static handle per_thread(handle stream) { return stream ? stream : 2; }

PUBLIC int cuInit(unsigned flags) {
  int status = FORWARD(cuInit, flags);
  if (status == CUDA_SUCCESS) {
    allocsim_start();
    load_shim();
  }
  return status;
}

PUBLIC int cuMemAlloc_v2(pointer *out, size_t size) { ALLOCATE(cuMemAlloc_v2, SOURCE_DRIVER, out, size, 0, out, size); }

PUBLIC int cuMemAllocPitch_v2(pointer *out, size_t *pitch, size_t width, size_t height, unsigned element) {
  ALLOCATE(cuMemAllocPitch_v2, SOURCE_DRIVER, out, (status ? width : *pitch) * height, 0, out, pitch, width, height, element);
}

PUBLIC int cuMemAllocManaged(pointer *out, size_t size, unsigned flags) {
  ALLOCATE(cuMemAllocManaged, SOURCE_DRIVER, out, size, 0, out, size, flags);
}

PUBLIC int cuMemAllocAsync(pointer *out, size_t size, handle stream) {
  ALLOCATE(cuMemAllocAsync, SOURCE_DRIVER, out, size, stream, out, size, stream);
}

PUBLIC int cuMemAllocAsync_ptsz(pointer *out, size_t size, handle stream) {
  ALLOCATE(cuMemAllocAsync_ptsz, SOURCE_DRIVER, out, size, per_thread(stream), out, size, stream);
}

PUBLIC int cuMemAllocFromPoolAsync(pointer *out, size_t size, handle pool, handle stream) {
  ALLOCATE(cuMemAllocFromPoolAsync, SOURCE_DRIVER, out, size, stream, out, size, pool, stream);
}

PUBLIC int cuMemAllocFromPoolAsync_ptsz(pointer *out, size_t size, handle pool, handle stream) {
  ALLOCATE(cuMemAllocFromPoolAsync_ptsz, SOURCE_DRIVER, out, size, per_thread(stream), out, size, pool, stream);
}

PUBLIC int cuMemAllocHost_v2(pointer *out, size_t size) {
  ALLOCATE(cuMemAllocHost_v2, SOURCE_DRIVER_HOST, out, size, 0, out, size);
}

PUBLIC int cuMemHostAlloc(pointer *out, size_t size, unsigned flags) {
  ALLOCATE(cuMemHostAlloc, SOURCE_DRIVER_HOST, out, size, 0, out, size, flags);
}

PUBLIC int cuMemHostRegister_v2(pointer address, size_t size, unsigned flags) {
  ALLOCATE(cuMemHostRegister_v2, SOURCE_DRIVER_HOST, &address, size, 0, address, size, flags);
}

PUBLIC int cuMemFree_v2(pointer address) { RELEASE(cuMemFree_v2, free_of(address), address); }

PUBLIC int cuMemFreeAsync(pointer address, handle stream) { RELEASE(cuMemFreeAsync, free_of(address), address, stream); }

PUBLIC int cuMemFreeAsync_ptsz(pointer address, handle stream) {
  RELEASE(cuMemFreeAsync_ptsz, free_of(address), address, stream);
}

PUBLIC int cuMemFreeHost(pointer address) { RELEASE(cuMemFreeHost, free_of(address), address); }

PUBLIC int cuMemHostUnregister(pointer address) { RELEASE(cuMemHostUnregister, free_of(address), address); }

PUBLIC int cuMemCreate(handle *out, size_t size, const struct properties *properties, uint64_t flags) {
  int status = FORWARD(cuMemCreate, out, size, properties, flags);
  if (!properties) return status;
  bool on_device = properties->location_type == LOCATION_DEVICE;
  struct record request = new_request(on_device ? SOURCE_DRIVER : SOURCE_DRIVER_HOST, size, 0);
  request.kind = RECORD_CREATE;
  if (on_device) request.device = properties->location_id;
  return record_request(CALL_cuMemCreate, status, request, out);
}

PUBLIC int cuMemRetainAllocationHandle(handle *out, pointer address) {
  int status = FORWARD(cuMemRetainAllocationHandle, out, address);
  if (status == CUDA_SUCCESS) append(CALL_cuMemRetainAllocationHandle, (struct record){.kind = RECORD_RETAIN, .addr = *out});
  return status;
}

PUBLIC int cuMemRelease(handle memory) {
  RELEASE(cuMemRelease, ((struct record){.kind = RECORD_RELEASE, .addr = memory}), memory);
}

PUBLIC int cuMemMap(pointer address, size_t size, size_t offset, handle memory, uint64_t flags) {
  int status = FORWARD(cuMemMap, address, size, offset, memory, flags);
  if (status == CUDA_SUCCESS) append(CALL_cuMemMap, (struct record){.kind = RECORD_MAP, .addr = address, .size = size, .block = memory});
  return status;
}

PUBLIC int cuMemUnmap(pointer address, size_t size) {
  RELEASE(cuMemUnmap, ((struct record){.kind = RECORD_UNMAP, .addr = address, .size = size}), address, size);
}

PUBLIC int cuCtxDestroy_v2(handle context) {
  RELEASE(cuCtxDestroy_v2, ((struct record){.kind = RECORD_RESET, .block = context}), context);
}

PUBLIC int cuDevicePrimaryCtxReset_v2(int device) {
  RELEASE(cuDevicePrimaryCtxReset_v2, ((struct record){.kind = RECORD_RESET, .device = device}), device);
}

PUBLIC int cuDevicePrimaryCtxReset(int device) {
  RELEASE(cuDevicePrimaryCtxReset, ((struct record){.kind = RECORD_RESET, .device = device}), device);
}
