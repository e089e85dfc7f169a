// libamdhip64.so, with HSA, ROCTx and RCCL folded in. One thread at a time may use the stream.
#include "hip.h"
#include "abi.h"
#include "common.h"
#include "tracing.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

register_table_fn rocprofiler_register_library_api_table;

enum { INVALID_FUNCTION = 98, NOT_READY = 600, COPY_TAKES = 2000 };

// A kernel or a copy that is on the GPU. The payload of either starts with its size and its times.
struct work {
    struct traced traced;
    uint64_t payload[19];
};

EXPORT struct stream {
    // When all that has been queued will have run.
    uint64_t free_at;
    // Set between the two events around a launch, which the GPU takes with no pause.
    bool is_timing;
    bool is_capturing;
    _Atomic bool is_blocked;
    size_t count;
    struct work queued[8192];
} standin_stream;

struct event {
    _Atomic uint64_t at;
    _Atomic bool waits;
};

static struct kernel *kernels[64];
static size_t kernel_count;
static _Atomic int live_events;
static void announce_kernels(void);
static struct runtime_table table = {.announce_kernels = announce_kernels};

static void begin(struct traced *traced, enum kind kind, uint32_t operation, void *payload) {
    traced->count = 0;
    if (table.begin)
        table.begin(traced, kind, operation, payload);
}

static void go_on(struct traced *traced, uint32_t operation, enum phase phase) {
    if (traced->count)
        table.go_on(traced, operation, phase);
}

struct call {
    struct traced traced;
    struct {
        uint64_t size, arguments[12], result[3];
    } payload;
};

static void enter(struct call *call, enum kind kind, uint32_t operation) {
    call->payload.size = sizeof call->payload;
    begin(&call->traced, kind, operation, &call->payload);
}

static int leave(struct call *call, int result) {
    call->payload.result[0] = (uint64_t)result;
    if (call->traced.count)
        go_on(&call->traced, call->traced.record.operation, EXIT);
    return result;
}

// Opens a HIP call that the tools are told no arguments of.
#define CALL(name)                                                                                 \
    struct call call;                                                                              \
    enter(&call, HIP_CALLS, ID_##name)

static void announce(struct kernel *kernel) {
    // ROCm's names are those of the kernels' descriptors, and last as long as the code.
    uint64_t payload[10] = {sizeof payload, kernel->id, 1,
                            (uintptr_t)text("%s.kd", kernel->symbol)};
    struct traced traced;
    begin(&traced, CODE_OBJECTS, KERNEL_SYMBOL, payload);
}

static void announce_kernels(void) {
    for (size_t i = 0; i < kernel_count; i++)
        announce(kernels[i]);
}

EXPORT void standin_load_kernel(struct kernel *kernel) {
    if (kernel_count == LENGTH(kernels))
        fatal("the stand-in holds only %zu kernels", LENGTH(kernels));
    kernels[kernel_count++] = kernel;
    kernel->id = kernel_count;
    announce(kernel);
}

// HIP registers as it is loaded, which in PyTorch is long before the GPU is used.
EXPORT void standin_load_hip(void) {
    static void *tables[1];
    rocprofiler_register_library_api_table("hip", NULL, 1, tables, 1, &(uint64_t){0});
}

EXPORT void standin_start_gpu(void) {
    static void *tables[] = {&table};
    rocprofiler_register_library_api_table("hsa", NULL, 1, tables, 1, &(uint64_t){0});
    table.is_started = true;
}

EXPORT void standin_capture(bool is_on) {
    standin_stream.is_capturing = is_on;
}

EXPORT void standin_unblock(void) {
    standin_stream.is_blocked = false;
}

EXPORT int standin_live_events(void) {
    return live_events;
}

static uint64_t next_start(struct stream *stream) {
    uint64_t now = monotonic_ns();
    return stream->is_timing || stream->free_at > now ? stream->free_at : now;
}

static struct work *queue(struct stream *stream, uint64_t size, uint64_t takes) {
    if (stream->count == LENGTH(stream->queued))
        fatal("the stream is full");
    stream->is_blocked |= takes == FOR_EVER;
    uint64_t start = next_start(stream);
    stream->free_at = start + (takes == FOR_EVER ? 1000 : takes);
    struct work *work = &stream->queued[stream->count++];
    *work = (struct work){.payload = {size, start, stream->free_at}};
    return work;
}

static int launch(struct kernel *kernel, dim3 blocks, dim3 group, struct stream *stream) {
    static uint64_t dispatches;
    if (!kernel->id)
        return INVALID_FUNCTION;
    if (stream->is_capturing)
        return 0;
    struct work *work = queue(stream, sizeof work->payload, kernel->takes);
    uint64_t ids[] = {128, GPU_AGENT, 5, kernel->id, ++dispatches};
    dim3 sizes[] = {group, {blocks.x * group.x, blocks.y * group.y, blocks.z * group.z}};
    memcpy(&work->payload[3], ids, sizeof ids);
    memcpy(&work->payload[9], sizes, sizeof sizes);
    struct call doorbell;
    enter(&doorbell, HSA_CALLS, 0);
    if (table.sees_queues) {
        begin(&work->traced, DISPATCHES, ENQUEUE, work->payload);
        go_on(&work->traced, ENQUEUE, EXIT);
    }
    return leave(&doorbell, 0);
}

// The stream is the last argument of each, at its own place.
static int traced_launch(enum hip_operation operation, size_t stream_at, struct kernel *kernel,
                         dim3 blocks, dim3 group, struct stream *stream) {
    struct call call = {.payload.arguments = {(uintptr_t)kernel}};
    memcpy(&call.payload.arguments[1], (dim3[]){blocks, group}, 2 * sizeof(dim3));
    call.payload.arguments[stream_at] = (uintptr_t)stream;
    enter(&call, HIP_CALLS, operation);
    return leave(&call, launch(kernel, blocks, group, stream));
}

EXPORT int hipLaunchKernel(struct kernel *kernel, dim3 blocks, dim3 group, struct stream *stream) {
    return traced_launch(ID_hipLaunchKernel, 6, kernel, blocks, group, stream);
}

EXPORT int hipModuleLaunchKernel(struct kernel *kernel, dim3 blocks, dim3 group,
                                 struct stream *stream) {
    return traced_launch(ID_hipModuleLaunchKernel, 5, kernel, blocks, group, stream);
}

EXPORT int hipGraphLaunch(struct kernel *only_node, struct stream *stream) {
    return traced_launch(ID_hipGraphLaunch, 1, only_node, (dim3){1, 1, 1}, (dim3){1, 1, 1}, stream);
}

EXPORT int hipMemcpyAsync(uint64_t bytes, bool to_device) {
    CALL(hipMemcpyAsync);
    struct work *work = queue(&standin_stream, 64, COPY_TAKES);
    work->payload[3] = to_device ? GPU_AGENT : CPU_AGENT;
    work->payload[4] = to_device ? CPU_AGENT : GPU_AGENT;
    work->payload[5] = bytes;
    begin(&work->traced, COPIES, to_device ? TO_DEVICE : TO_HOST, work->payload);
    return leave(&call, 0);
}

EXPORT int hipStreamSynchronize(void) {
    CALL(hipStreamSynchronize);
    struct stream *stream = &standin_stream;
    if (stream->is_blocked)
        say("waiting");
    while (stream->is_blocked)
        usleep(1000);
    while (monotonic_ns() < stream->free_at)
        sched_yield();
    for (struct work *work = stream->queued; work < stream->queued + stream->count; work++) {
        if (work->traced.record.kind == COPIES)
            go_on(&work->traced, work->traced.record.operation, EXIT);
        else
            go_on(&work->traced, COMPLETE, NO_PHASE);
    }
    stream->count = 0;
    return leave(&call, 0);
}

EXPORT int hipGetLastError(void) {
    CALL(hipGetLastError);
    return leave(&call, 0);
}

EXPORT int hipEventCreateWithFlags(struct event **event, UNUSED unsigned flags) {
    CALL(hipEventCreateWithFlags);
    *event = calloc(1, sizeof **event);
    live_events++;
    return leave(&call, 0);
}

EXPORT int hipEventDestroy(struct event *event) {
    CALL(hipEventDestroy);
    free(event);
    live_events--;
    return leave(&call, 0);
}

EXPORT int hipEventRecord(struct event *event, struct stream *stream) {
    CALL(hipEventRecord);
    if (stream->is_capturing)
        fatal("an event went into the job's graph");
    event->at = stream->free_at = next_start(stream);
    event->waits = stream->is_blocked;
    stream->is_timing = !stream->is_timing;
    return leave(&call, 0);
}

EXPORT int hipEventElapsedTime(float *milliseconds, struct event *from, struct event *to) {
    CALL(hipEventElapsedTime);
    *milliseconds = (float)((double)(int64_t)(to->at - from->at) / 1e6);
    bool is_due = !(to->waits && standin_stream.is_blocked) && to->at <= monotonic_ns();
    return leave(&call, is_due ? 0 : NOT_READY);
}

EXPORT int hipStreamIsCapturing(struct stream *stream, int *status) {
    CALL(hipStreamIsCapturing);
    *status = stream->is_capturing;
    return leave(&call, 0);
}

EXPORT int hipThreadExchangeStreamCaptureMode(UNUSED int *mode) {
    return 0;
}

EXPORT int hipGetStreamDeviceId(UNUSED struct stream *stream) {
    return 1;
}

// As in HIP, this one does not check its handle.
EXPORT const char *hipKernelNameRef(struct kernel *kernel) {
    if (!kernel->id)
        fatal("hipKernelNameRef was given a bad function");
    return kernel->symbol;
}

EXPORT const char *hipKernelNameRefByPtr(struct kernel *kernel, UNUSED struct stream *stream) {
    return kernel->id ? kernel->symbol : NULL;
}

EXPORT void ncclAllReduce(void) {
    struct call call;
    enter(&call, RCCL_CALLS, 0);
    leave(&call, 0);
}

EXPORT uint64_t standin_roctx(int operation, uintptr_t argument) {
    static __thread int depth;
    static _Atomic uint64_t ranges;
    uint64_t payload[] = {32, argument, 0, 0};
    struct traced traced;
    begin(&traced, MARKERS, (uint32_t)operation, payload);
    if (operation == PUSH || operation == POP)
        payload[3] = (uint32_t)(operation == PUSH ? depth++ : depth ? --depth : -1);
    else if (operation == RANGE_START)
        payload[3] = ++ranges;
    go_on(&traced, (uint32_t)operation, EXIT);
    return payload[3];
}
