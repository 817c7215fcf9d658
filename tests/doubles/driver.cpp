// A CUDA driver for machines without a GPU. It is compiled against the real cuda.h, parses the images that it is given,
// and logs each launch's arguments by the image's own parameter table. `fixtures/launching/src/answers.rs` holds what a
// real driver answered, and a test checks that this one answers the same. It is stricter in one way: every call needs
// a current context.
//
// Of kernels it runs only those whose names start with `store`, as `*out = value` for their first two parameters, and as
// late as a real driver may: when something waits for them. It logs "device wait" where a call waited for all the
// device's work, and "fault" where a kernel's memory or module had gone.
//
//   TEST_GPUS     SM numbers, such as "86,90"     TEST_DRIVER     its CUDA version, such as 12040
//   TEST_LOG      the log's path                  TEST_JIT_ERROR  makes every PTX compilation fail with this log
//   TEST_NO_POOLS its GPUs have no memory pools   -DOLD_DRIVER    leaves out the functions that newer drivers added
#include "driver/images.h"
#include "driver/state.h"

namespace {
const size_t DEVICE_MEMORY = 1 << 30;

/// What a copy does first, and a wait: it comes after its own stream's work, and no other's.
CUresult wait_for(CUstream handle) {
    CUstream stream = resolve(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (ruin([&](auto& other) { return &other == stream; })) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (is_barred(stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return reach(before(stream)), current().fault;
}

/// Like the real one, it takes no notice of `__launch_bounds__`.
int blocks_per_multiprocessor(CUfunction function, int block, size_t shared) {
    if (block < 1 || block > 1024 || shared > size_t(function->shared)) return 0;
    return std::min<size_t>(THREADS_PER_MULTIPROCESSOR / block, shared ? SHARED_LIMIT / shared : 32);
}

/// A cluster's blocks must be close together, so some multiprocessors stay idle.
unsigned blocks_in_clusters(CUfunction function, const CUlaunchConfig& c) {
    return (MULTIPROCESSORS - 1) * blocks_per_multiprocessor(function, c.blockDimX * c.blockDimY * c.blockDimZ, c.sharedMemBytes);
}

CUresult allocate(CUdeviceptr* address, size_t size) {
    size_t used = 0;
    for (auto& block : memory) used += block.second;
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    if (size > DEVICE_MEMORY - used) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = CUdeviceptr(memset(track(malloc(size)), 0xcd, std::min<size_t>(size, 4096)));
    return memory[*address] = size, CUDA_SUCCESS;
}

void release(CUdeviceptr address) { objects.erase((void*)address), memory.erase(address), pooled.erase(address), free((void*)address); }

Task store(CUmodule module, CUdeviceptr address, int value) {
    return [=, context = module->context] {
        if (!objects.count(module)) note("fault: the kernel's module was unloaded");
        else if (is_mapped(address, 4)) memcpy((void*)address, &value, 4);
        else if (address >= 4096) note("fault: the kernel's memory was freed");
        else if (address) context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    };
}
}  // namespace

#define INITIALISED                           \
    std::lock_guard<std::recursive_mutex> guard(mutex); \
    if (devices.empty()) return CUDA_ERROR_NOT_INITIALIZED;
#define IN_CONTEXT \
    INITIALISED    \
    REQUIRE(!stack.empty(), INVALID_CONTEXT) REQUIRE(current().retained, CONTEXT_IS_DESTROYED) TRY(current().fault)
#define REQUIRE(condition, error) \
    if (!(condition)) return CUDA_ERROR_##error;
#define TRY(call) \
    if (CUresult failure = call) return failure;
#define NO_CAPTURE REQUIRE(!is_forbidden(), STREAM_CAPTURE_UNSUPPORTED)
#define DONE(...) return (__VA_ARGS__), CUDA_SUCCESS

CUresult cuInit(unsigned flags) {
    std::lock_guard<std::recursive_mutex> guard(mutex);
    REQUIRE(flags == 0, INVALID_VALUE)
    if (devices.empty())
        for (char* at = const_cast<char*>(setting("TEST_GPUS", "")); *at; at += *at == ',') devices.emplace_back().sm = strtol(at, &at, 10);
    return devices.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* out) { DONE(*out = version()); }
CUresult cuGetErrorName(CUresult code, const char** name) { DONE(*name = code == 218 ? "CUDA_ERROR_INVALID_PTX" : "CUDA_ERROR_OTHER"); }
CUresult cuGetErrorString(CUresult, const char** text) { DONE(*text = "from the test driver"); }
CUresult cuDeviceGetCount(int* count) { INITIALISED DONE(*count = devices.size()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { INITIALISED REQUIRE(size_t(ordinal) < devices.size(), INVALID_DEVICE) DONE(*device = ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice device) { INITIALISED DONE(snprintf(name, length, "Test GPU %d", devices[device].sm)); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    INITIALISED
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) DONE(*value = devices[device].sm / 10);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) DONE(*value = devices[device].sm % 10);
    if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) DONE(*value = MULTIPROCESSORS);
    if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) DONE(*value = !getenv("TEST_NO_POOLS"));
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, INVALID_VALUE)
    DONE(*value = SHARED_LIMIT);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { INITIALISED DONE(*context = &devices[device], devices[device].retained++); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    INITIALISED REQUIRE(devices[device].retained, INVALID_CONTEXT)
    if (--devices[device].retained == 0) wait_for_device(devices[device], "the last release");
    return CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) { DONE(*context = stack.empty() ? nullptr : stack.back()); }
CUresult cuCtxPushCurrent(CUcontext context) { DONE(stack.push_back(context)); }
CUresult cuCtxPopCurrent(CUcontext* context) { REQUIRE(!stack.empty(), INVALID_CONTEXT) DONE(*context = stack.back(), stack.pop_back()); }
CUresult cuCtxSetCurrent(CUcontext context) {
    if (!stack.empty()) stack.pop_back();
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
    IN_CONTEXT REQUIRE(!ruin([](auto&) { return true; }), STREAM_CAPTURE_UNSUPPORTED)
    return wait_for_device(current(), "cuCtxSynchronize"), current().fault;
}

CUresult cuModuleLoadDataEx(CUmodule* out, const void* image, unsigned count, CUjit_option* options, void** values) {
    IN_CONTEXT
    wait_for_device(current(), "cuModuleLoadDataEx");
    CUmod_st module{stack.back(), {}, {}};
    auto text = static_cast<const char*>(image);
    CUresult result = strncmp(text, ELFMAG, SELFMAG) ? load_ptx(text, module) : load_cubin(static_cast<const unsigned char*>(image), module);
    std::map<CUjit_option, void*> given;
    for (unsigned i = 0; i < count; i++) given[options[i]] = values[i];
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NO_BINARY_FOR_GPU && given[CU_JIT_ERROR_LOG_BUFFER])
        snprintf(static_cast<char*>(given[CU_JIT_ERROR_LOG_BUFFER]), size_t(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]), "%s", setting("TEST_JIT_ERROR", "no good"));
    if (result == CUDA_SUCCESS) *out = track(new CUmod_st(module));
    return result;
}
CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT NO_CAPTURE REQUIRE(objects.count(module), INVALID_HANDLE)
    wait_for_device(current(), "cuModuleUnload"), note("unload");
    for (auto& global : module->globals) memory.erase(CUdeviceptr(global.second.data()));
    return destroy(module);
}
CUresult cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name) {
    IN_CONTEXT REQUIRE(objects.count(module), INVALID_HANDLE) REQUIRE(module->functions.count(name), NOT_FOUND)
    DONE(*out = &module->functions[name], (*out)->module = module, (*out)->name = name);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
    IN_CONTEXT REQUIRE(objects.count(module), INVALID_HANDLE) REQUIRE(*name, INVALID_VALUE) REQUIRE(module->globals.count(name), NOT_FOUND)
    DONE(*address = CUdeviceptr(module->globals[name].data()), memory[*address] = *size = module->globals[name].size());
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    IN_CONTEXT
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) DONE(*value = function->shared);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) DONE(*value = function->max_threads);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, INVALID_VALUE) DONE(*value = 0);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_CONTEXT
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) DONE(function->has_large_clusters = value);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= SHARED_LIMIT, INVALID_VALUE)
    DONE(function->shared = value);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int block, size_t shared) {
    IN_CONTEXT REQUIRE(block > 0, INVALID_VALUE) DONE(*blocks = blocks_per_multiprocessor(function, block, shared));
}
CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction function, CUoccupancyB2DSize, size_t shared, int) {
    IN_CONTEXT DONE(*block = std::min(512u, function->max_threads), *grid = MULTIPROCESSORS * blocks_per_multiprocessor(function, *block, shared));
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                        CUstream stream, void** arguments, void** extra) {
    IN_CONTEXT
    REQUIRE(objects.count(function->module) && function->module->context == stack.back(), INVALID_HANDLE)
    CUstream target = resolve(stream);
    REQUIRE(target, INVALID_HANDLE)
    REQUIRE(!is_barred(target), STREAM_CAPTURE_IMPLICIT)
    REQUIRE(!target->is_ruined, STREAM_CAPTURE_INVALIDATED)
    REQUIRE(gx && gy && gz && gx < 1u << 31 && gy < 1 << 16 && gz < 1 << 16, INVALID_VALUE)
    REQUIRE(bx && by && bz && bz <= 64 && size_t(bx) * by * bz <= function->max_threads, INVALID_VALUE)
    REQUIRE(shared <= unsigned(function->shared) && !extra, INVALID_VALUE)
    if (function->name.rfind("store", 0) == 0)
        enqueue(target, store(function->module, *static_cast<CUdeviceptr*>(arguments[0]), *static_cast<int*>(arguments[1])));
    // Blocks that are 16 wide are the fastest.
    now += 1 + abs(int(bx) - 16);
    if (!getenv("TEST_LOG")) return CUDA_SUCCESS;
    char text[200];
    snprintf(text, sizeof text, " <<<%u,%u,%u|%u,%u,%u|%u|%s>>>", gx, gy, gz, bx, by, bz, shared, stream ? "stream" : "default");
    std::string line = "launch " + function->name + text;
    for (auto [ordinal, size] : function->sizes) {
        line += ' ';
        for (size_t i = 0; i < size; i++) snprintf(text, 3, "%02x", static_cast<unsigned char*>(arguments[ordinal])[i]), line += text;
    }
    DONE(note(line));
}
#ifndef OLD_DRIVER
CUresult cuLaunchKernelEx(const CUlaunchConfig* c, CUfunction function, void** arguments, void** extra) {
    IN_CONTEXT
    bool has_clusters = std::any_of(c->attrs, c->attrs + c->numAttrs, [](auto& a) { return a.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION; });
    for (auto attribute = c->attrs; attribute < c->attrs + c->numAttrs; attribute++) {
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute->value.cooperative) {
            unsigned most = MULTIPROCESSORS * blocks_per_multiprocessor(function, c->blockDimX * c->blockDimY * c->blockDimZ, c->sharedMemBytes);
            REQUIRE(c->gridDimX * c->gridDimY * c->gridDimZ <= (has_clusters ? blocks_in_clusters(function, *c) : most), COOPERATIVE_LAUNCH_TOO_LARGE)
            note("cooperative");
        } else if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION && attribute->value.programmaticStreamSerializationAllowed) {
            REQUIRE(current().sm >= 90, NOT_SUPPORTED)
            note("dependent");
        } else {
            REQUIRE(attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE)
            auto cluster = attribute->value.clusterDim;
            REQUIRE(cluster.x && cluster.y && cluster.z, INVALID_CLUSTER_SIZE)
            REQUIRE(c->gridDimX % cluster.x + c->gridDimY % cluster.y + c->gridDimZ % cluster.z == 0, INVALID_CLUSTER_SIZE)
            REQUIRE(cluster.x * cluster.y * cluster.z <= (function->has_large_clusters ? 16 : 8), INVALID_CLUSTER_SIZE)
            note("cluster " + std::to_string(cluster.x) + "," + std::to_string(cluster.y) + "," + std::to_string(cluster.z));
        }
    }
    return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes, c->hStream, arguments, extra);
}
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function, const CUlaunchConfig* c) {
    IN_CONTEXT REQUIRE(c->numAttrs == 1 && c->attrs->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE)
    auto cluster = c->attrs->value.clusterDim;
    REQUIRE(cluster.x && cluster.y && cluster.z, INVALID_CLUSTER_SIZE)
    DONE(*clusters = blocks_in_clusters(function, *c) / (cluster.x * cluster.y * cluster.z));
}
// These are declared only in newer headers.
extern "C" CUresult encode_tensor_map(void* map) asm("cuTensorMapEncodeTiled");
CUresult encode_tensor_map(void* map) { IN_CONTEXT DONE(memset(map, 0x7e, 128)); }
extern "C" CUresult cuFuncLoad(CUfunction function) { IN_CONTEXT DONE(note("preload " + function->name)); }
extern "C" CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
    IN_CONTEXT REQUIRE(resolve(stream), INVALID_HANDLE) DONE(*id = resolve(stream)->id);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
    IN_CONTEXT REQUIRE(!getenv("TEST_NO_POOLS"), NOT_SUPPORTED) REQUIRE(resolve(stream), INVALID_HANDLE)
    NO_CAPTURE TRY(allocate(address, size)) DONE(pooled.insert(*address));
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    IN_CONTEXT REQUIRE(resolve(stream), INVALID_HANDLE) REQUIRE(objects.count((void*)address), INVALID_VALUE)
    NO_CAPTURE REQUIRE(!is_barred(resolve(stream)), STREAM_CAPTURE_IMPLICIT)
    // A free that follows nothing takes effect at once, so that a kernel which it should have followed finds that out.
    bool is_next = before(resolve(stream)).empty();
    DONE(is_next ? release(address) : enqueue(resolve(stream), [=] { release(address); }));
}
#endif

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) { IN_CONTEXT NO_CAPTURE return allocate(address, size); }
CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT NO_CAPTURE REQUIRE(objects.count((void*)address), INVALID_VALUE)
    if (!pooled.count(address)) wait_for_device(current(), "cuMemFree");
    DONE(release(address));
}
CUresult cuIpcGetMemHandle(CUipcMemHandle*, CUdeviceptr address) {
    IN_CONTEXT REQUIRE(memory.count(address) && !pooled.count(address), INVALID_VALUE) return CUDA_SUCCESS;
}
#define AFTER(stream, address) IN_CONTEXT REQUIRE(is_mapped(address, size), INVALID_VALUE) TRY(wait_for(stream))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) { AFTER(stream, to) DONE(memcpy((void*)to, from, size)); }
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) { AFTER(stream, from) DONE(memcpy(to, (void*)from, size)); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) { AFTER(stream, to) DONE(memset((void*)to, byte, size)); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) { return cuMemcpyHtoDAsync(to, from, size, nullptr); }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) { return cuMemcpyDtoHAsync(to, from, size, nullptr); }
CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t size) { return cuMemsetD8Async(to, byte, size, nullptr); }

CUresult cuStreamCreate(CUstream* out, unsigned flags) {
    IN_CONTEXT
    CUstream stream = spare_streams.empty() ? new CUstream_st : spare_streams.back();
    if (!spare_streams.empty()) spare_streams.pop_back();
    *stream = {++streams_made};
    stream->queue->is_blocking = flags != CU_STREAM_NON_BLOCKING;
    auto& queues = current().queues;
    auto is_over = [](auto& queue) { return queue.use_count() == 1 && queue->pending.empty(); };
    queues.erase(std::remove_if(queues.begin(), queues.end(), is_over), queues.end());
    DONE(queues.push_back(stream->queue), current().streams.insert(*out = track(stream)));
}
CUresult cuStreamSynchronize(CUstream stream) { IN_CONTEXT NO_CAPTURE return wait_for(stream); }
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
    IN_CONTEXT CUstream stream = resolve(handle);
    REQUIRE(objects.count(event) && stream, INVALID_HANDLE)
    REQUIRE(event->time < 0 || event->capture == stream->capture || !ruin([&](auto& other) { return &other == stream; }), STREAM_CAPTURE_ISOLATION)
    bool is_reached = std::all_of(event->points.begin(), event->points.end(), [](auto& point) { return point.queue->done >= point.count; });
    DONE(is_reached ? void() : enqueue(stream, [points = event->points] { reach(points); }));
}
// Its work goes on.
CUresult cuStreamDestroy(CUstream stream) {
    IN_CONTEXT REQUIRE(current().streams.erase(stream), INVALID_HANDLE)
    DONE(objects.erase(stream), stream->queue.reset(), spare_streams.push_back(stream));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { DONE(std::swap(*mode, capture_mode)); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { IN_CONTEXT REQUIRE(resolve(stream) == stream, INVALID_HANDLE) DONE(stream->capture = new CUgraph_st); }
CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
    IN_CONTEXT
    // It also answers for another context's stream.
    CUstream stream = objects.count(handle) ? handle : resolve(handle);
    REQUIRE(stream, INVALID_HANDLE)
    for (auto other : current().streams)
        REQUIRE(stream != &current().legacy || !other->capture || !other->queue->is_blocking, STREAM_CAPTURE_IMPLICIT)
    if (stream->is_ruined) DONE(*status = CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    DONE(*status = stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    IN_CONTEXT REQUIRE(resolve(stream) == stream && stream->capture, ILLEGAL_STATE)
    *graph = std::exchange(stream->capture, nullptr);
    return std::exchange(stream->is_ruined, false) ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) { DONE(*ready = CUgraphExec(graph)); }
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    IN_CONTEXT REQUIRE(resolve(stream), INVALID_HANDLE)
    for (auto& task : CUgraph(ready)->tasks) enqueue(resolve(stream), task);
    DONE(note("graph"));
}
CUresult cuGraphExecDestroy(CUgraphExec) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { DONE(delete graph); }

CUresult cuEventCreate(CUevent* event, unsigned) { IN_CONTEXT DONE(*event = track(new CUevent_st), events++); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT REQUIRE(objects.count(event) && resolve(stream), INVALID_HANDLE)
    REQUIRE(!is_barred(resolve(stream)), STREAM_CAPTURE_IMPLICIT)
    DONE(*event = {now, before(resolve(stream)), resolve(stream)->capture});
}
CUresult cuEventSynchronize(CUevent event) { IN_CONTEXT NO_CAPTURE REQUIRE(objects.count(event), INVALID_HANDLE) return reach(event->points), current().fault; }
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT TRY(destroy(event)) DONE(events--); }
// Newer headers rename this one, and every driver keeps the first name.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* time, CUevent start, CUevent end) {
    IN_CONTEXT REQUIRE(start->time >= 0 && end->time >= 0, INVALID_HANDLE) DONE(*time = end->time - start->time);
}
