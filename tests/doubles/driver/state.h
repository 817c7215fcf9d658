// The test driver's objects, and the order in which their work runs.
#pragma once
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

using Task = std::function<void()>;

/// A stream's work. It outlives the stream.
struct Queue {
    bool is_blocking = true;
    std::deque<Task> pending;
    size_t done = 0;
};

/// The moment when the first `count` tasks of a queue are done.
struct Point {
    std::shared_ptr<Queue> queue;
    size_t count;
};

struct CUgraph_st { std::vector<Task> tasks; };
struct CUstream_st {
    unsigned long long id = 0;
    std::shared_ptr<Queue> queue = std::make_shared<Queue>();
    CUgraph capture = nullptr;
    bool is_ruined = false;
};
struct CUctx_st {
    int sm = 0, retained = 0;
    /// A kernel's fault, which every later call returns.
    CUresult fault = CUDA_SUCCESS;
    CUstream_st legacy;
    std::set<CUstream> streams;
    /// Those of its streams, and of destroyed ones that still have work.
    std::vector<std::shared_ptr<Queue>> queues;
};
struct CUfunc_st {
    CUmodule module = nullptr;
    std::string name;
    std::map<int, size_t> sizes;
    unsigned max_threads = 1024;
    int shared = 48 << 10, has_large_clusters = 0;
};
struct CUmod_st {
    CUcontext context;
    std::map<std::string, CUfunc_st> functions;
    std::map<std::string, std::string> globals;
};
struct CUevent_st {
    float time = -1;
    std::vector<Point> points;
    /// The graph that was being captured when it was recorded.
    CUgraph capture = nullptr;
};

namespace {
const int SHARED_LIMIT = 99 << 10, MULTIPROCESSORS = 4, THREADS_PER_MULTIPROCESSOR = 2048;
std::recursive_mutex mutex;
std::deque<CUctx_st> devices;
/// The size of everything that has a device address.
std::map<CUdeviceptr, size_t> memory;
std::set<CUdeviceptr> pooled;
std::set<void*> objects;
/// Destroyed streams. The next stream gets the handle of the last.
std::vector<CUstream> spare_streams;
thread_local std::vector<CUcontext> stack;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
float now;
size_t events, streams_made;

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

CUctx_st& current() { return *stack.back(); }

bool is_mapped(CUdeviceptr address, size_t size) {
    auto next = memory.upper_bound(address);
    return next != memory.begin() && (--next, address + size <= next->first + next->second);
}

/// The stream of a handle in the current context, or null if there is none.
CUstream resolve(CUstream handle) {
    if (handle <= CU_STREAM_PER_THREAD) return &current().legacy;
    return current().streams.count(handle) ? handle : nullptr;
}

Point end_of(const std::shared_ptr<Queue>& queue) { return {queue, queue->done + queue->pending.size()}; }

void reach(const std::vector<Point>& points) {
    for (auto& [queue, count] : points)
        while (queue->done < count) {
            Task task = std::move(queue->pending.front());
            queue->pending.pop_front(), queue->done++;
            task();
        }
}

/// The work that comes before whatever is next put on `stream`. The legacy stream and the blocking ones wait for each other.
std::vector<Point> before(CUstream stream) {
    std::vector<Point> points;
    auto add = [&](auto& queue) { if (!queue->pending.empty()) points.push_back(end_of(queue)); };
    if (stream == &current().legacy) {
        for (auto& queue : current().queues)
            if (queue->is_blocking) add(queue);
    } else if (stream->queue->is_blocking) {
        add(current().legacy.queue);
    }
    return add(stream->queue), points;
}

void enqueue(CUstream stream, Task task) {
    if (stream->capture) return stream->capture->tasks.push_back(task);
    stream->queue->pending.push_back([task, points = before(stream)] { reach(points), task(); });
}

/// Runs all the work of a context, and logs it if `caller` had to wait for any.
void wait_for_device(CUctx_st& context, const char* caller) {
    std::vector<Point> points{end_of(context.legacy.queue)};
    for (auto& queue : context.queues) points.push_back(end_of(queue));
    if (std::any_of(points.begin(), points.end(), [](auto& point) { return point.queue->done < point.count; }))
        note(std::string("device wait in ") + caller);
    reach(points);
}

/// Fails the captures that `applies` holds for, and says whether there was one.
template <class Test> bool ruin(Test applies) {
    bool any = false;
    for (auto stream : current().streams)
        if (stream->capture && applies(*stream)) any = stream->is_ruined = true;
    return any;
}
/// What may allocate or wait is forbidden during a capture, unless the thread has asked for the relaxed mode.
bool is_forbidden() { return capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && ruin([](auto&) { return true; }); }
/// The legacy stream can't be used while a blocking one captures.
bool is_barred(CUstream stream) { return stream == &current().legacy && ruin([](auto& other) { return other.queue->is_blocking; }); }
}  // namespace
