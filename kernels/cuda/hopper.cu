// Rotates values through each cluster's distributed shared memory: a block's output is the input of the next block in
// its cluster. Launch it with 128 threads in a block.
extern "C" __global__ void __launch_bounds__(128) rotate_f32(const float* x, float* y) {
    __shared__ float staged[128];
    unsigned i = blockIdx.x * 128 + threadIdx.x;
    staged[threadIdx.x] = x[i];
    // A warpgroup instruction, which only sm_90a has.
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    unsigned next = (__clusterRelativeBlockRank() + 1) % __clusterSizeInBlocks();
    y[i] = static_cast<const float*>(__cluster_map_shared_rank(staged, next))[threadIdx.x];
    // No block may leave while its neighbour reads its memory.
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
}
