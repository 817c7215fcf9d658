// c = a * b for row-major m x k and k x n matrices, in blocks of TILE x TILE threads.
extern "C" __global__ void __launch_bounds__(TILE * TILE)
matmul_f32(unsigned m, unsigned n, unsigned k, const float* a, const float* b, float* c) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    unsigned x = threadIdx.x, y = threadIdx.y;
    size_t row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (size_t base = 0; base < k; base += TILE) {
        left[y][x] = row < m && base + x < k ? a[row * k + base + x] : 0;
        right[y][x] = column < n && base + y < k ? b[(base + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}
