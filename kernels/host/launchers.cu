// Host launchers. Each takes device pointers, launches on the default stream, and returns a cudaError_t.
#define TILE 16
#include "../cuda/affine.cu"
#include "../cuda/blas/axpy.cu"
#include "../cuda/matmul.cu"
#include "../cuda/reduce.cu"
#include "../cuda/softmax.cu"

static unsigned blocks(unsigned threads, unsigned size) { return (threads + size - 1) / size; }

// Needs no GPU.
extern "C" int twice(int value) { return 2 * value; }

extern "C" int launch_axpy(unsigned n, float alpha, const float* x, float* y) {
    axpy_f32<<<blocks(n, 256), 256>>>(n, alpha, x, y);
    return cudaGetLastError();
}

extern "C" int launch_sum(unsigned n, const float* x, float* total) {
    sum_f32<<<64, 256>>>(n, x, total);
    return cudaGetLastError();
}

extern "C" int launch_softmax(unsigned rows, unsigned columns, const float* x, float* y) {
    cudaFuncSetAttribute(softmax_f32, cudaFuncAttributeMaxDynamicSharedMemorySize, 4 * columns);
    softmax_f32<<<rows, 256, 4 * columns>>>(columns, x, y);
    return cudaGetLastError();
}

extern "C" int launch_matmul(unsigned m, unsigned n, unsigned k, const float* a, const float* b, float* c) {
    matmul_f32<<<dim3(blocks(n, TILE), blocks(m, TILE)), dim3(TILE, TILE)>>>(m, n, k, a, b, c);
    return cudaGetLastError();
}

extern "C" int launch_affine(unsigned n, const Affine* affine, float* output) {
    affine_f32<<<blocks(n, 256), 256>>>(n, *affine, output);
    return cudaGetLastError();
}
