// Keeps freed memory from being reused on another stream, or unmapped, while kernels still use it.
//
// A program frees a tensor as soon as it has queued the last kernel that uses it. So each
// stream has a log of its recent frees, and now and then an event is recorded behind them.
// Entries leave the log once their event has passed. Whoever wants memory that is still in a
// log waits for the first event behind that entry, and not for the stream's later work.
//
// PyTorch gives a block back only to the stream that allocated it, and programs rely on that: FSDP
// reads its gradients on the default stream and frees them without record_stream. So a free also
// enters the log of the default stream, and of each stream that allocated during the block's life.
#pragma once
#include <deque>
#include <unordered_map>

#include "events.h"

namespace live {

class Ordering {
  using Tick = uint64_t; // counts the frees of all streams, from 1

  struct Freed {
    Address addr, end;
    Tick tick;
    const void *owner; // the lane that allocated it, if it is one block
  };
  struct Mark {
    Event event;
    Tick tick; // of the last free before the event
  };

public:
  struct Lane {
    Stream stream;
    // PyTorch never destroys its own streams. Any other may be gone by the time that we would record on it.
    bool outlives_its_blocks = false;
    uint64_t last_request = 0;
    std::deque<Freed> log;
    std::deque<Mark> marks;
    std::unordered_map<const Lane *, Tick> waits_for;
  };

  Ordering(int device, Events &events, counters &measured) : device(device), events(events), measured(measured) {
    lane_of(nullptr).outlives_its_blocks = true;
  }

  Lane &lane_of(Stream stream) {
    if (!last_used || last_used->stream != stream) {
      last_used = &lanes[stream];
      last_used->stream = stream;
    }
    return *last_used;
  }

  // Calls nothing of CUDA, so it is safe during a graph capture.
  void note_free(const Lane &owner, uint64_t request, Address addr, size_t size) {
    Freed freed{addr, addr + size, ++tick, &owner};
    for (auto &[stream, lane] : lanes) {
      if (!stream || lane.last_request >= request) add_to_log(lane, freed);
    }
  }

  // Makes a stream wait, on the GPU, for the other streams that used this memory.
  void before_use(Lane &user, Address addr, size_t size) {
    constexpr Tick frees_between_marks = 64;
    if (tick - marked_at >= frees_between_marks) mark_all();
    if (lanes.size() == 1) return;
    for (auto &[stream, lane] : lanes) {
      if (&lane == &user || lane.log.empty()) continue;
      Tick &ordered = user.waits_for[&lane];
      Tick used = last_use(lane, addr, size, ordered, &user);
      if (!used) continue;
      if (!lane.outlives_its_blocks) return wait_for_device();
      Mark mark = mark_behind(lane, used);
      OnDevice current(device);
      cu::stream_wait(user.stream, mark.event, 0);
      ordered = mark.tick;
      measured.stream_waits++;
    }
  }

  // Waits, on the host, for the kernels that used this memory.
  void before_release(Address addr, size_t size) {
    for (auto &[stream, lane] : lanes) {
      Tick used = last_use(lane, addr, size, 0, nullptr);
      if (!used) continue;
      if (!lane.outlives_its_blocks) return wait_for_device();
      Mark mark = mark_behind(lane, used);
      Events::wait(device, mark.event, measured);
      forget(lane, mark.tick);
    }
  }

  void wait_for_device() {
    OnDevice current(device);
    Stopwatch watch(measured.host_waits, measured.wait_ns);
    cu::synchronize();
    for (auto &[stream, lane] : lanes) forget(lane, tick);
  }

private:
  int device;
  Events &events;
  counters &measured;
  std::unordered_map<Stream, Lane> lanes;
  Lane *last_used = nullptr;
  Tick tick = 0, marked_at = 0;

  static void add_to_log(Lane &lane, Freed freed) {
    constexpr size_t longest_log = 4096;
    lane.log.push_back(freed);
    if (lane.log.size() <= longest_log) return;
    // Merging two entries can only cause a needless wait, and it bounds the time of a search.
    Freed oldest = lane.log.front();
    lane.log.pop_front();
    Freed &next = lane.log.front();
    next = {std::min(next.addr, oldest.addr), std::max(next.end, oldest.end), next.tick, nullptr};
  }

  // Returns the lane's latest free that overlaps the memory and came after a tick, or 0.
  // A stream that takes its own block again waits for nobody, as under PyTorch's allocator.
  static Tick last_use(const Lane &lane, Address addr, size_t size, Tick after, const Lane *user) {
    for (auto freed = lane.log.rbegin(); freed != lane.log.rend() && freed->tick > after; ++freed) {
      if (freed->addr < addr + size && addr < freed->end && (!user || freed->owner != user)) return freed->tick;
    }
    return 0;
  }

  Mark mark_behind(Lane &lane, Tick freed) {
    for (const Mark &mark : lane.marks) {
      if (mark.tick >= freed) return mark;
    }
    return lane.marks.emplace_back(Mark{events.record({device, lane.stream}), tick});
  }

  void mark_all() {
    constexpr size_t most_marks = 128;
    marked_at = tick;
    for (auto &[stream, lane] : lanes) {
      while (!lane.marks.empty() && Events::has_passed(device, lane.marks.front().event)) forget(lane, lane.marks.front().tick);
      if (lane.outlives_its_blocks && !lane.log.empty() && lane.marks.size() < most_marks) mark_behind(lane, lane.log.back().tick);
    }
  }

  void forget(Lane &lane, Tick passed) {
    while (!lane.log.empty() && lane.log.front().tick <= passed) lane.log.pop_front();
    for (; !lane.marks.empty() && lane.marks.front().tick <= passed; lane.marks.pop_front()) events.recycle(device, lane.marks.front().event);
  }
};

} // namespace live
