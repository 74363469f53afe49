// A particle system that outgrows its arrays, using each of the runtime's ways
// to allocate. Build with: nvcc -g -o particles particles.cu
#include <cstdio>
#include <cstdlib>

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(1);
}

__global__ void drift(float4 *particles, float *energies, size_t count) {
  size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  if (i < count) energies[i] = particles[i].x += 0.01f;
}

static int allocations;

// Doubles the array as a vector does, so that for a moment both copies are live.
static void grow(float4 *&particles, size_t &capacity) {
  float4 *larger;
  check(cudaMalloc(&larger, 2 * capacity * sizeof(float4)));
  check(cudaMemcpy(larger, particles, capacity * sizeof(float4), cudaMemcpyDeviceToDevice));
  check(cudaFree(particles));
  particles = larger;
  capacity *= 2;
  allocations++;
}

static void draw_frame(size_t side, float *pinned) {
  void *image;
  size_t pitch;
  check(cudaMallocPitch(&image, &pitch, side * sizeof(float), side));
  check(cudaMemcpy(pinned, image, side * sizeof(float), cudaMemcpyDeviceToHost));
  check(cudaFree(image));
  allocations++;
}

int main() {
  size_t capacity = 1 << 16;
  float4 *particles;
  float *pinned, *totals;
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));
  check(cudaMalloc(&particles, capacity * sizeof(float4)));
  check(cudaMallocManaged(&totals, 1 << 20));
  check(cudaMallocHost(&pinned, 64 << 20));
  allocations += 2;

  for (size_t step = 0, count = capacity; step < 300; step++, count += count / 50) {
    if (count > capacity) grow(particles, capacity);
    float *energies;
    check(cudaMallocAsync(&energies, count * sizeof(float), stream));
    allocations++;
    drift<<<count / 256 + 1, 256, 0, stream>>>(particles, energies, count);
    check(cudaFreeAsync(energies, stream));
    if (step % 10 == 0) draw_frame(500 + 7 * step, pinned);
  }

  // It would keep a history of every step if there were room.
  void *history;
  int ooms = cudaMalloc(&history, size_t(1) << 40) == cudaErrorMemoryAllocation;
  check(cudaFree(particles));
  check(cudaFree(totals));
  check(cudaFreeHost(pinned));
  printf("{\"allocations\": %d, \"ooms\": %d}\n", allocations, ooms);
}
