// The shape of PyTorch's observers, as far as run's allocator touches them.
#pragma once
#include <initializer_list>
#include <memory>

namespace at {
enum class RecordScope { USER_SCOPE };
struct ObserverContext {};

struct RecordFunction {
  explicit RecordFunction(const char *name);
  ~RecordFunction();
  const char *name() const { return text; }
  const char *text;
};

struct RecordFunctionCallback {
  std::unique_ptr<ObserverContext> (*start)(const RecordFunction &);
  void (*end)(const RecordFunction &, ObserverContext *);
  RecordFunctionCallback scopes(std::initializer_list<RecordScope>) { return *this; }
};

void addGlobalCallback(RecordFunctionCallback);
}
