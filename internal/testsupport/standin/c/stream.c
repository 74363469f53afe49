// Streams and events. A stream is as late as it is allowed to be: its work runs only when
// something waits for it. So a missing wait gives a wrong result every time, and not by chance.
#include <string.h>

#include "driver.h"

// An event is a point in a stream: the number of jobs that come before it.
struct event {
  struct stream *stream;
  uint64_t jobs;
};

// A job waits for an event, or copies, or else fills.
struct job {
  struct job *next;
  struct event awaited;
  CUdeviceptr to, from;
  size_t size;
  unsigned char value;
};

struct stream {
  struct stream *next;
  struct job *first, *last;
  uint64_t queued, done;
};

static struct stream default_streams[MAX_GPUS], *created;

static struct stream *stream_of(CUstream handle) { return handle ? handle : &default_streams[current->gpu]; }

static void run_until(struct event event) {
  struct stream *stream = event.stream;
  while (stream && stream->done < event.jobs) {
    struct job *job = stream->first;
    if (job->awaited.stream) run_until(job->awaited);
    else if (job->from) memcpy((void *)job->to, (void *)job->from, job->size);
    else if (job->to) memset((void *)job->to, job->value, job->size);
    stream->first = job->next;
    stream->done++;
    free(job);
  }
}

static struct event end_of(struct stream *stream) { return (struct event){stream, stream->queued}; }

static CUresult enqueue(CUstream handle, struct job job) {
  IN_CONTEXT;
  struct stream *stream = stream_of(handle);
  struct job *added = malloc(sizeof *added);
  *added = job;
  *(stream->first ? &stream->last->next : &stream->first) = added;
  stream->last = added;
  stream->queued++;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  IN_CONTEXT;
  run_until(end_of(stream_of(NULL)));
  for (struct stream *stream = created; stream; stream = stream->next) run_until(end_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  IN_CONTEXT;
  struct stream *stream = calloc(1, sizeof *stream);
  stream->next = created;
  *handle = created = stream;
  return CUDA_SUCCESS;
}

// The stream's memory stays, because events may point to it.
CUresult cuStreamDestroy_v2(CUstream handle) { return cuStreamSynchronize(handle); }

CUresult cuStreamSynchronize(CUstream handle) {
  IN_CONTEXT;
  run_until(end_of(stream_of(handle)));
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) { return enqueue(handle, (struct job){.awaited = *event}); }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream handle) {
  return enqueue(handle, (struct job){.to = to, .size = size, .value = value});
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  return enqueue(handle, (struct job){.to = to, .from = from, .size = size});
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size, CUstream handle) {
  REQUIRE(to_context && from_context, INVALID_CONTEXT);
  return cuMemcpyAsync(to, from, size, handle);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  IN_CONTEXT;
  *event = calloc(1, sizeof **event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  IN_CONTEXT;
  *event = end_of(stream_of(handle));
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  LOCKED;
  REQUIRE(!event->stream || event->stream->done >= event->jobs, NOT_READY);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  LOCKED;
  run_until(*event);
  return CUDA_SUCCESS;
}

// Nothing is ever captured, so the mode makes no difference.
CUresult cuThreadExchangeStreamCaptureMode(int *mode) { return CUDA_SUCCESS; }
