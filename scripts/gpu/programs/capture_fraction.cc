// A libtorch program that runs out of memory under a cap, and does not catch it.
#include <ATen/ATen.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <vector>

int main() {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::CUDACachingAllocator::setMemoryFraction(0.01, 0);
  std::vector<at::Tensor> kept;
  for (;;) kept.push_back(at::empty({100'000'001}, at::TensorOptions(at::kCUDA).dtype(at::kByte)));
}
