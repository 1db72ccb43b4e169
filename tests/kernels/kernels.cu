// Kernels whose counts can be worked out by hand, for tests/cpp/ptx*_test.cpp.
#include <cuda_fp16.h>
#include <mma.h>

#include <cassert>
#include <cstdio>

__device__ __forceinline__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void saxpy(int n, float a, const float* x, float* y) {
  const int i = thread_index();
  if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void grid_stride(int n, float a, const float* __restrict__ x, float* y) {
  for (int i = thread_index(); i < n; i += blockDim.x * gridDim.x) y[i] = a * x[i] + y[i];
}

__global__ void daxpy(size_t n, double a, const double* x, double* y) {
  const size_t step = size_t{blockDim.x} * gridDim.x;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) y[i] = a * x[i] + y[i];
}

__global__ void stencil(int width, int height, const float* in, float* out) {
  const int x = thread_index();
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
  const int i = y * width + x;
  out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

__global__ void flat_stencil(int width, int height, const float* in, float* out) {
  const int i = thread_index();
  const int x = i % width;
  const int y = i / width;
  if (x > 0 && x < width - 1 && y > 0 && y < height - 1) out[i] = in[i - 1] + in[i + 1];
}

__global__ void fill_volume(int nx, int ny, int nz, float* out) {
  const int x = thread_index();
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < nx && y < ny && z < nz) out[(size_t(z) * ny + y) * nx + x] = 1;
}

__global__ void transpose(int rows, int columns, const float* in, float* out) {
  const int i = thread_index();
  if (i < rows * columns) out[i % columns * rows + i / columns] = in[i];
}

__global__ void naive_matmul(int n, const float* a, const float* b, float* c) {
  const int column = thread_index();
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || column >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

template <int kTile>
__global__ void __launch_bounds__(kTile* kTile) tiled_matmul(int n, const float* a, const float* b, float* c) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int column = blockIdx.x * kTile + x, row = blockIdx.y * kTile + y;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}
template __global__ void tiled_matmul<8>(int, const float*, const float*, float*);
template __global__ void tiled_matmul<16>(int, const float*, const float*, float*);

__global__ void tree_sum(int n, const float* in, float* out) {
  extern __shared__ float partial[];
  const unsigned t = threadIdx.x;
  partial[t] = thread_index() < n ? in[thread_index()] : 0;
  __syncthreads();
  for (unsigned s = blockDim.x / 2; s > 0; s >>= 1) {
    if (t < s) partial[t] += partial[t + s];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

__global__ void interleaved_sum(int n, const float* in, float* out) {
  extern __shared__ float partial[];
  const unsigned t = threadIdx.x;
  partial[t] = thread_index() < n ? in[thread_index()] : 0;
  __syncthreads();
  for (unsigned s = 1; s < blockDim.x; s *= 2) {
    if (t % (2 * s) == 0) partial[t] += partial[t + s];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

__global__ void row_sums(int rows, int columns, const float* in, float* out) {
  const int row = thread_index() / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float sum = 0;
  for (int i = lane; i < columns; i += 32) sum += in[row * columns + i];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (lane == 0) out[row] = sum;
}

__global__ void lower_matvec(int n, const float* matrix, const float* x, float* y) {
  const int row = thread_index();
  if (row >= n) return;
  float sum = 0;
  for (int k = 0; k <= row; ++k) sum += matrix[size_t(row) * n + k] * x[k];
  y[row] = sum;
}

__global__ void lower_fill(int n, float* matrix) {
  const int column = thread_index();
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < n && column <= row) matrix[row * n + column] = 1;
}

__global__ void nested_loops(int outer, int inner, const float* in, float* out) {
  float sum = 0;
  for (int i = 0; i < outer; ++i)
    for (int k = 0; k < inner; ++k) sum += in[i * inner + k];
  out[thread_index()] = sum;
}

__global__ void hashed(int n, float* out) {
  const unsigned i = thread_index();
  if (i < n && (i * i ^ i >> 3) * 2654435761U >> 30 == 0) out[i] = 1;
}

__global__ void vector_copy(int n, const float4* __restrict__ in, float4* out) {
  const int i = thread_index();
  if (i < n) out[i] = in[i];
}

__global__ void async_copy(const float4* in) {
  __shared__ float4 tile[256];
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(tile + threadIdx.x));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;\ncp.async.wait_all;" ::"r"(to), "l"(in + thread_index()));
}

__global__ void histogram(int n, const unsigned char* in, unsigned* bins) {
  const int i = thread_index();
  if (i < n) atomicAdd(bins + in[i], 1);
}

__global__ void wmma_matmul(int n, const half* a, const half* b, float* c) {
  using namespace nvcuda::wmma;
  const int row = thread_index() / warpSize * 16, column = blockIdx.y * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    load_matrix_sync(left, a + row * n + k, n);
    load_matrix_sync(right, b + k * n + column, n);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}

__global__ void mma_bf16(int steps, float4* out) {
  __shared__ uint4 tile[32];
  const auto row = static_cast<unsigned>(__cvta_generic_to_shared(tile + threadIdx.x % 32));
  float4 d{};
  for (int step = 0; step < steps; ++step) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
                 : "r"(row));
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%5}, {%0,%1,%2,%3};"
        : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w));
  }
  out[thread_index()] = d;
}

__global__ void half2_fma(int n, const half2* x, half2* y) {
  const int i = thread_index();
  if (i < n) y[i] = __hfma2(x[i], x[i], y[i]);
}

__device__ __noinline__ float dot(const float* a, const float* b, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[k] * b[k];
  return sum;
}

__global__ void calls_dot(int n, const float* matrix, const float* x, float* y) {
  const int row = thread_index();
  if (row < n) y[row] = dot(matrix + row * n, x, n);
}

__device__ __noinline__ float halve(float x, int times) { return times == 0 ? x : halve(x, times - 1) * 0.5f; }

__global__ void recursive(int depth, float* x) { x[thread_index()] = halve(x[thread_index()], depth); }

__device__ float table[4] = {1, 2, 3, 4};

__global__ void prints(int n) {
  if (thread_index() == 0) printf("%d %f\n", n, table[n % 4]);
}

struct Span {
  float* data;
  int size;
  float scale;
};

__global__ void scale_span(Span span) {
  if (thread_index() < span.size) span.data[thread_index()] *= span.scale;
}

__global__ void spmv(int rows, const int* starts, const int* columns, const float* values, const float* x, float* y) {
  const int row = thread_index();
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

__global__ void keep_positive(int n, const float* in, float* out) {
  const int i = thread_index();
  if (i < n && in[i] > 0) out[i] = in[i];
}

__global__ void chase(const int* next, float* out) {
  float sum = 0;
  for (int i = thread_index(); i >= 0; i = next[i]) sum += 1.5f;
  out[thread_index()] = sum;
}

__global__ void mark_positive(const int* sizes, const float* in, float* out) {
  const int size = sizes[thread_index()];
  for (int i = 0; i < size; ++i)
    if (in[i] > 0) out[i] = 1;
}

__global__ void skip_negative(const float* in, float* out) {
  const float x = in[thread_index()];
  if (x < 0) return;
  out[thread_index()] = x * x;
}

__global__ void find(int n, const int* keys, int* out) {
  int i = 0;
  while (i < n && keys[i] != thread_index()) ++i;
  out[thread_index()] = i;
}

__global__ void sines(const float* in, float* out) {
  if (in[thread_index()] > 0) out[thread_index()] = sinf(out[thread_index()]);
}

__global__ void checked(float* x) {
  assert(x[thread_index()] >= 0);
  x[thread_index()] = 1;
}

__global__ void convolve(int width, int height, int radius, const float* in, const float* weights, float* out) {
  const int x = thread_index();
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float sum = 0;
  for (int j = -radius; j <= radius; ++j)
    for (int i = -radius; i <= radius; ++i)
      if (x + i >= 0 && x + i < width && y + j >= 0 && y + j < height)
        sum += in[(y + j) * width + x + i] * weights[(j + radius) * (2 * radius + 1) + i + radius];
  out[y * width + x] = sum;
}

__global__ void every_seventh(size_t n, float* out) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n && i % 7 == 0) out[i] = 1;
}

__global__ void first_warp(int n, float* out) {
  if (__shfl_sync(~0U, threadIdx.x / 32, 0) != 0) return;
  for (int i = threadIdx.x; i < n; i += 32) out[size_t{blockIdx.x} * n + i] = 1;
}

__global__ void scale_halves(half factor, bool twice, int n, half* x) {
  const int i = thread_index();
  if (i >= n) return;
  x[i] = x[i] * factor;
  if (twice) x[n + i] = factor;
}

__global__ void count_to(unsigned end, unsigned step, volatile float* out) {
#pragma unroll 1
  for (unsigned i = 0; i != end; i += step) *out = 1;
}
