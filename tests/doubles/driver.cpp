// A CUDA driver for machines without a GPU. It is compiled against the real cuda.h, parses the images that it is given,
// fails as the real driver would, and logs each launch's arguments by the image's own parameter table.
//
// Of kernels it runs only `store(int* out, int value)`, and as late as a real driver may: when something waits for it.
// It keeps the rules of graph capture, and logs a line that starts with "fault" where a GPU would have faulted.
//
//   TEST_GPUS     SM numbers, such as "86,90"     TEST_DRIVER   its CUDA version, such as 12040
//   TEST_LOG      the log's path                  TEST_JIT_ERROR  makes every PTX compilation fail with this log
#include <cuda.h>
#include <elf.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

struct CUmod_st;
/// A launch that has not run yet.
struct Task { CUmod_st* module; CUdeviceptr address; int value; };
struct Queue { std::deque<Task> pending; size_t done = 0; };
struct CUgraph_st { std::vector<Task> tasks; };
struct CUstream_st {
    CUcontext context = nullptr;
    bool is_blocking = true, is_ruined = false;
    CUgraph capture = nullptr;
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};
struct CUctx_st { int sm = 0, retained = 0; CUstream_st legacy; std::set<CUstream> streams; };
struct CUfunc_st { CUmod_st* module; std::string name; std::map<int, size_t> sizes; int shared = 48 << 10, has_large_clusters = 0; };
struct CUmod_st { CUcontext context; std::map<std::string, CUfunc_st> functions; std::map<std::string, std::string> globals; };
struct CUevent_st { float time = -1; std::shared_ptr<Queue> queue; size_t after = 0; };

namespace {
const int SHARED_LIMIT = 99 << 10, MULTIPROCESSORS = 4, THREADS_PER_MULTIPROCESSOR = 2048;
std::recursive_mutex mutex;
std::vector<CUctx_st> devices;
std::map<CUdeviceptr, size_t> memory;
std::set<void*> objects;
thread_local std::vector<CUcontext> stack;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
float now;
size_t events;

const char* setting(const char* name, const char* otherwise) { return getenv(name) ? getenv(name) : otherwise; }
int version() { return atoi(setting("TEST_DRIVER", "13000")); }

void note(const std::string& line) {
    if (FILE* file = getenv("TEST_LOG") ? fopen(getenv("TEST_LOG"), "a") : nullptr) fprintf(file, "%s\n", line.c_str()), fclose(file);
}

struct AtExit {
    ~AtExit() {
        int retained = 0;
        for (auto& device : devices) retained += device.retained;
        note("beside events, " + std::to_string(objects.size() - events) + " objects");
        note("live " + std::to_string(objects.size()) + " objects " + std::to_string(retained) + " contexts");
    }
} at_exit;

template <class T> T* track(T* object) { return objects.insert(object), object; }
template <class T> CUresult destroy(T* object) { return objects.erase(object) ? (delete object, CUDA_SUCCESS) : CUDA_ERROR_INVALID_HANDLE; }

bool is_mapped(CUdeviceptr address, size_t size) {
    auto next = memory.upper_bound(address);
    return next != memory.begin() && (--next, address + size <= next->first + next->second);
}

/// The stream of a handle in the current context, or null if there is none.
CUstream resolve(CUstream handle) {
    if (handle <= CU_STREAM_PER_THREAD) return &stack.back()->legacy;
    return stack.back()->streams.count(handle) ? handle : nullptr;
}

void run(Queue& queue, size_t until = -1) {
    for (; queue.done < until && !queue.pending.empty(); queue.done++, queue.pending.pop_front()) {
        Task task = queue.pending.front();
        if (!objects.count(task.module)) note("fault: the kernel's module was unloaded");
        else if (task.address && !is_mapped(task.address, 4)) note("fault: the kernel's memory was freed");
        else if (task.address) memcpy((void*)task.address, &task.value, 4);
    }
}

/// Fails the captures that `applies` holds for, and says whether there was one.
template <class Test> bool ruin(Test applies) {
    bool any = false;
    for (auto stream : stack.back()->streams)
        if (stream->capture && applies(*stream)) any = stream->is_ruined = true;
    return any;
}
/// What may allocate or wait is forbidden during a capture, unless the thread has asked for the relaxed mode.
bool is_forbidden() { return capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && ruin([](auto&) { return true; }); }

CUresult wait_for(CUstream handle) {
    CUstream stream = resolve(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (is_forbidden() || ruin([&](auto& other) { return &other == stream; })) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream == &stack.back()->legacy) {
        if (ruin([](auto& other) { return other.is_blocking; })) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
        for (auto other : stack.back()->streams)
            if (other->is_blocking) run(*other->queue);
    }
    return run(*stream->queue), CUDA_SUCCESS;
}

int blocks_per_multiprocessor(CUfunction function, int block, size_t shared) {
    if (block < 1 || block > 1024 || shared > size_t(function->shared)) return 0;
    return std::min<size_t>(THREADS_PER_MULTIPROCESSOR / block, shared ? SHARED_LIMIT / shared : 32);
}

CUresult load_cubin(const unsigned char* image, CUmod_st& module) {
    auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
    if (header.e_machine != 190) return CUDA_ERROR_INVALID_IMAGE;
    int sm = (image[8] < 8 ? header.e_flags : header.e_flags >> 8) & 0xff, own = module.context->sm;
    if (sm / 10 != own / 10 || sm > own) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    auto sections = reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff);
    auto text = [&](int table, size_t at) { return std::string(reinterpret_cast<const char*>(image + sections[table].sh_offset + at)); };
    for (auto section = sections; section < sections + header.e_shnum; section++) {
        auto name = text(header.e_shstrndx, section->sh_name);
        auto data = image + section->sh_offset, end = data + section->sh_size;
        for (auto at = data; section->sh_type == SHT_SYMTAB && at < end; at += sizeof(Elf64_Sym)) {
            auto& symbol = *reinterpret_cast<const Elf64_Sym*>(at);
            if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) module.globals[text(section->sh_link, symbol.st_name)].resize(symbol.st_size);
        }
        if (name.rfind(".nv.info.", 0)) continue;
        auto& function = module.functions[name.substr(9)];
        for (auto at = data; at < end; at += 4 + (at[0] == 4 ? at[2] | at[3] << 8 : 0))
            if (at[1] == 0x17) function.sizes[at[8] | at[9] << 8] = (at[14] | at[15] << 8) >> 2;
    }
    note("load cubin " + std::to_string(sm) + " on " + std::to_string(own));
    return CUDA_SUCCESS;
}

CUresult load_ptx(const char* text, CUmod_st& module) {
    int major, minor, sm, own = module.context->sm;
    char suffix;
    const char *isa = strstr(text, "\n.version "), *target = strstr(text, "\n.target ");
    if (!isa || !target) return CUDA_ERROR_INVALID_IMAGE;
    sscanf(isa, " .version %d.%d", &major, &minor), sscanf(target, " .target sm_%d%c", &sm, &suffix);
    if ((major + 4) * 1000 + (minor + (major == 8 && minor > 5)) * 10 > version()) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    if (sm > own || (suffix == 'a' && sm != own) || getenv("TEST_JIT_ERROR")) return CUDA_ERROR_INVALID_PTX;
    for (const char* at = text; (at = strstr(at, ".entry "));) {
        const char *open = strchr(at, '('), *close = strchr(at, ')');
        auto& sizes = module.functions[std::string(at + 7, open)].sizes;
        for (int ordinal = 0; (open = strstr(open + 1, ".param ")) && open < close; ordinal++) {
            int bytes = 0;
            if (sscanf(open, ".param .align %*d .b8 %*[^[][%d]", &bytes) != 1) sscanf(open, ".param .%*c%d", &bytes), bytes /= 8;
            sizes[ordinal] = bytes;
        }
        at = close;
    }
    note("load ptx " + std::to_string(sm) + " on " + std::to_string(own));
    return CUDA_SUCCESS;
}
}  // namespace

#define INITIALISED                           \
    std::lock_guard<std::recursive_mutex> guard(mutex); \
    if (devices.empty()) return CUDA_ERROR_NOT_INITIALIZED;
#define IN_CONTEXT \
    INITIALISED    \
    if (stack.empty() || !stack.back()->retained) return CUDA_ERROR_INVALID_CONTEXT;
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
        for (char* at = const_cast<char*>(setting("TEST_GPUS", "")); *at; at += *at == ',') devices.push_back({int(strtol(at, &at, 10))});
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
    if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) DONE(*value = 1);
    REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, INVALID_VALUE)
    DONE(*value = SHARED_LIMIT);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { INITIALISED DONE(*context = &devices[device], devices[device].retained++); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { INITIALISED REQUIRE(devices[device].retained, INVALID_CONTEXT) DONE(devices[device].retained--); }
CUresult cuCtxGetCurrent(CUcontext* context) { DONE(*context = stack.empty() ? nullptr : stack.back()); }
CUresult cuCtxPushCurrent(CUcontext context) { DONE(stack.push_back(context)); }
CUresult cuCtxPopCurrent(CUcontext* context) { REQUIRE(!stack.empty(), INVALID_CONTEXT) DONE(*context = stack.back(), stack.pop_back()); }
CUresult cuCtxSetCurrent(CUcontext context) {
    if (!stack.empty()) stack.pop_back();
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
    IN_CONTEXT REQUIRE(!ruin([](auto&) { return true; }), STREAM_CAPTURE_UNSUPPORTED)
    for (auto stream : stack.back()->streams) run(*stream->queue);
    DONE(run(*stack.back()->legacy.queue));
}

CUresult cuModuleLoadDataEx(CUmodule* out, const void* image, unsigned count, CUjit_option* options, void** values) {
    IN_CONTEXT
    REQUIRE(reinterpret_cast<size_t>(image) % 8 == 0, INVALID_IMAGE)
    CUmod_st module{stack.back(), {}, {}};
    auto text = static_cast<const char*>(image);
    CUresult result = strncmp(text, ELFMAG, SELFMAG) ? load_ptx(text, module) : load_cubin(static_cast<const unsigned char*>(image), module);
    std::map<CUjit_option, void*> given;
    for (unsigned i = 0; i < count; i++) given[options[i]] = values[i];
    if (result == CUDA_ERROR_INVALID_PTX && given[CU_JIT_ERROR_LOG_BUFFER])
        snprintf(static_cast<char*>(given[CU_JIT_ERROR_LOG_BUFFER]), size_t(given[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]), "%s", setting("TEST_JIT_ERROR", ""));
    if (result == CUDA_SUCCESS) *out = track(new CUmod_st(module));
    return result;
}
CUresult cuModuleUnload(CUmodule module) { IN_CONTEXT NO_CAPTURE return destroy(module); }
CUresult cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name) {
    IN_CONTEXT REQUIRE(objects.count(module), INVALID_HANDLE) REQUIRE(module->functions.count(name), NOT_FOUND)
    DONE(*out = &module->functions[name], (*out)->module = module, (*out)->name = name);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
    IN_CONTEXT REQUIRE(objects.count(module), INVALID_HANDLE) REQUIRE(module->globals.count(name), NOT_FOUND)
    DONE(*address = CUdeviceptr(module->globals[name].data()), memory[*address] = *size = module->globals[name].size());
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    IN_CONTEXT
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) DONE(*value = function->shared);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, INVALID_VALUE) DONE(*value = 0);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_CONTEXT
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) DONE(function->has_large_clusters = value);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= SHARED_LIMIT, INVALID_VALUE)
    DONE(function->shared = value);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int block, size_t shared) {
    IN_CONTEXT DONE(*blocks = blocks_per_multiprocessor(function, block, shared));
}
CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction function, CUoccupancyB2DSize, size_t shared, int) {
    IN_CONTEXT DONE(*block = 512, *grid = MULTIPROCESSORS * blocks_per_multiprocessor(function, *block, shared));
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                        CUstream stream, void** arguments, void** extra) {
    IN_CONTEXT
    REQUIRE(objects.count(function->module) && function->module->context == stack.back(), INVALID_HANDLE)
    CUstream target = resolve(stream);
    REQUIRE(target, INVALID_HANDLE)
    REQUIRE(target != &stack.back()->legacy || !ruin([](auto& other) { return other.is_blocking; }), STREAM_CAPTURE_IMPLICIT)
    REQUIRE(gx && gy && gz && bx && by && bz && bx * by * bz <= 1024 && shared <= unsigned(function->shared) && !extra, INVALID_VALUE)
    if (function->name == "store") {
        Task task{function->module, *static_cast<CUdeviceptr*>(arguments[0]), *static_cast<int*>(arguments[1])};
        target->capture ? target->capture->tasks.push_back(task) : target->queue->pending.push_back(task);
    }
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
    for (auto attribute = c->attrs; attribute < c->attrs + c->numAttrs; attribute++) {
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute->value.cooperative) {
            unsigned most = MULTIPROCESSORS * blocks_per_multiprocessor(function, c->blockDimX * c->blockDimY * c->blockDimZ, c->sharedMemBytes);
            REQUIRE(c->gridDimX * c->gridDimY * c->gridDimZ <= most, COOPERATIVE_LAUNCH_TOO_LARGE)
            note("cooperative");
        } else if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION && attribute->value.programmaticStreamSerializationAllowed) {
            REQUIRE(stack.back()->sm >= 90, NOT_SUPPORTED)
            note("dependent");
        } else {
            REQUIRE(attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, INVALID_VALUE)
            auto cluster = attribute->value.clusterDim;
            REQUIRE(c->gridDimX % cluster.x + c->gridDimY % cluster.y + c->gridDimZ % cluster.z == 0, INVALID_CLUSTER_SIZE)
            REQUIRE(cluster.x * cluster.y * cluster.z <= (function->has_large_clusters ? 16 : 8), INVALID_CLUSTER_SIZE)
            note("cluster " + std::to_string(cluster.x) + "," + std::to_string(cluster.y) + "," + std::to_string(cluster.z));
        }
    }
    return cuLaunchKernel(function, c->gridDimX, c->gridDimY, c->gridDimZ, c->blockDimX, c->blockDimY, c->blockDimZ, c->sharedMemBytes, c->hStream, arguments, extra);
}
// It is declared only in newer headers.
extern "C" CUresult cuFuncLoad(CUfunction function) { IN_CONTEXT DONE(note("preload " + function->name)); }
#endif

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream) {
    IN_CONTEXT REQUIRE(size, INVALID_VALUE) REQUIRE(size < 1 << 30, OUT_OF_MEMORY)
    DONE(*address = CUdeviceptr(memset(track(malloc(size)), 0xcd, size)), memory[*address] = size);
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) { IN_CONTEXT NO_CAPTURE return cuMemAllocAsync(address, size, nullptr); }
CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT NO_CAPTURE REQUIRE(objects.erase((void*)address), INVALID_VALUE)
    DONE(memory.erase(address), free((void*)address));
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { IN_CONTEXT TRY(wait_for(stream)) return cuMemFree(address); }
// A copy comes after its own stream's work, and no other's.
#define AFTER(stream, address) IN_CONTEXT REQUIRE(is_mapped(address, size), INVALID_VALUE) TRY(wait_for(stream))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) { AFTER(stream, to) DONE(memcpy((void*)to, from, size)); }
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) { AFTER(stream, from) DONE(memcpy(to, (void*)from, size)); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) { AFTER(stream, to) DONE(memset((void*)to, byte, size)); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) { return cuMemcpyHtoDAsync(to, from, size, nullptr); }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) { return cuMemcpyDtoHAsync(to, from, size, nullptr); }
CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t size) { return cuMemsetD8Async(to, byte, size, nullptr); }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    IN_CONTEXT DONE(*stream = track(new CUstream_st{stack.back(), flags != CU_STREAM_NON_BLOCKING}), stack.back()->streams.insert(*stream));
}
CUresult cuStreamSynchronize(CUstream stream) { IN_CONTEXT return wait_for(stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    IN_CONTEXT REQUIRE(objects.count(event) && resolve(stream), INVALID_HANDLE)
    DONE(event->queue ? run(*event->queue, event->after) : void());
}
CUresult cuStreamDestroy(CUstream stream) {
    IN_CONTEXT REQUIRE(stack.back()->streams.erase(stream), INVALID_HANDLE)
    return run(*stream->queue), destroy(stream);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { DONE(std::swap(*mode, capture_mode)); }
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { IN_CONTEXT REQUIRE(resolve(stream) == stream, INVALID_HANDLE) DONE(stream->capture = new CUgraph_st); }
CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
    IN_CONTEXT CUstream stream = resolve(handle);
    REQUIRE(stream, INVALID_HANDLE)
    for (auto other : stack.back()->streams)
        REQUIRE(stream != &stack.back()->legacy || !other->capture || !other->is_blocking, STREAM_CAPTURE_IMPLICIT)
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
    for (Task task : CUgraph(ready)->tasks) resolve(stream)->queue->pending.push_back(task);
    DONE(note("graph"));
}
CUresult cuGraphExecDestroy(CUgraphExec) { return CUDA_SUCCESS; }
CUresult cuGraphDestroy(CUgraph graph) { DONE(delete graph); }

CUresult cuEventCreate(CUevent* event, unsigned) { IN_CONTEXT DONE(*event = track(new CUevent_st), events++); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT REQUIRE(objects.count(event) && resolve(stream), INVALID_HANDLE)
    auto queue = resolve(stream)->queue;
    DONE(*event = {now, queue, queue->done + queue->pending.size()});
}
CUresult cuEventSynchronize(CUevent event) { IN_CONTEXT NO_CAPTURE return cuStreamWaitEvent(nullptr, event, 0); }
CUresult cuEventDestroy(CUevent event) { IN_CONTEXT TRY(destroy(event)) DONE(events--); }
// Newer headers rename this one, and every driver keeps the first name.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* time, CUevent start, CUevent end) {
    IN_CONTEXT REQUIRE(start->time >= 0 && end->time >= 0, INVALID_HANDLE) DONE(*time = end->time - start->time);
}
