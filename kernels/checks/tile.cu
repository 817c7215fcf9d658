// Copies one 16 x 16 tile of a matrix with Hopper's tensor memory accelerator. Launch it with 256 threads.
#include <cuda.h>

constexpr int ELEMENTS = 16 * 16;

extern "C" __global__ void copy_tile(const __grid_constant__ CUtensorMap matrix, int column, int row, float* out) {
    __shared__ alignas(128) float tile[ELEMENTS];
    __shared__ alignas(8) unsigned long long arrival;
    unsigned tile_address = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrival);

    if (threadIdx.x == 0) {
        // The barrier opens once this thread has arrived and all of the tile's bytes have.
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" : : "r"(barrier) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" : : "r"(barrier), "n"(ELEMENTS * 4) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                     :
                     : "r"(tile_address), "l"(&matrix), "r"(column), "r"(row), "r"(barrier)
                     : "memory");
    }
    __syncthreads();

    // It gives up after a while, so that a bad map fails the check and doesn't hang it.
    unsigned has_arrived = 0;
    for (int attempt = 0; attempt < 1 << 16 && !has_arrived; attempt++)
        asm volatile("{ .reg .pred open; mbarrier.try_wait.parity.shared::cta.b64 open, [%1], 0; selp.u32 %0, 1, 0, open; }"
                     : "=r"(has_arrived)
                     : "r"(barrier)
                     : "memory");
    out[threadIdx.x] = has_arrived ? tile[threadIdx.x] : -1;
}
