// libamdhip64.so, with HSA folded in. One thread at a time may use the stream.
#include "hip.h"
#include "abi.h"
#include "common.h"
#include "hip_hook.h"
#include "tracing.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

register_table_fn rocprofiler_register_library_api_table;

enum { INVALID_FUNCTION = 98, NOT_READY = 600, COPY_TAKES = 2000, BATCH = 1000 };
enum { NO_FENCE = 0x20000000, NO_TIMING = 2, RELAXED = 2 };

// A kernel or a copy that is on the GPU. The payload of either starts with its size and its times.
struct work {
    struct traced traced;
    uint64_t payload[19];
    bool is_hooked;
    struct work_record record;
};

EXPORT struct stream {
    // When all that has been queued will have run.
    uint64_t free_at;
    // Set between the two events around a launch, which the GPU takes with no pause.
    bool is_timing;
    bool is_capturing;
    _Atomic bool is_blocked;
    // Whether a query would flush the stream, which depends on its last command.
    bool owes_flush;
    // The hook hears of work only once a flush that came after it has ended.
    size_t count, flushed;
    struct work queued[8192];
} standin_stream;

struct event {
    _Atomic uint64_t at;
    _Atomic bool waits;
    unsigned flags;
};

static struct kernel *kernels[64];
static size_t kernel_count;
static _Atomic int live_events;
static int graph_size = 1, graph_losses;
static __thread int capture_mode;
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
    struct hooked_call hooked;
    struct {
        uint64_t size, arguments[12], result[3];
    } payload;
};

static void enter(struct call *call, enum kind kind, uint32_t operation) {
    call->payload.size = sizeof call->payload;
    call->hooked.is_traced = false;
    begin(&call->traced, kind, operation, &call->payload);
}

static int leave(struct call *call, int result) {
    hook_leave(&call->hooked);
    call->payload.result[0] = (uint64_t)result;
    if (call->traced.count)
        go_on(&call->traced, call->traced.record.operation, EXIT);
    return result;
}

// Opens a HIP call. Only the hook is told the arguments, which are words.
#define CALL(name, ...)                                                                            \
    struct call call;                                                                              \
    uint64_t arguments[] = {0, __VA_ARGS__};                                                       \
    enter(&call, HIP_CALLS, ID_##name);                                                            \
    hook_enter(&call.hooked, ID_##name, arguments + 1, sizeof arguments - 8)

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
    CALL(hipInit);
    leave(&call, 0);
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

EXPORT void standin_set_graph_size(int kernels, int unreported) {
    graph_size = kernels;
    graph_losses = unreported;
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

// Tells the tools of the first `count` commands, which have ended.
static void retire(struct stream *stream, size_t count) {
    for (struct work *work = stream->queued; work < stream->queued + count; work++) {
        if (work->traced.record.kind == COPIES)
            go_on(&work->traced, work->traced.record.operation, EXIT);
        else
            go_on(&work->traced, COMPLETE, NO_PHASE);
        work->record.begin = work->payload[1];
        work->record.end = work->payload[2];
        if (work->is_hooked)
            hook_report(work->record);
    }
    stream->count -= count;
    stream->flushed = 0;
    memmove(stream->queued, stream->queued + count, stream->count * sizeof *stream->queued);
    for (struct work *work = stream->queued; work < stream->queued + stream->count; work++)
        work->traced.record.payload = work->payload;
}

static void wait_for_all(struct stream *stream) {
    if (stream->is_blocked)
        say("waiting");
    while (stream->is_blocked)
        usleep(1000);
    while (monotonic_ns() < stream->free_at)
        sched_yield();
}

static struct work *dispatch(struct kernel *kernel, dim3 blocks, dim3 group,
                             struct stream *stream) {
    static uint64_t dispatches;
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
    leave(&doorbell, 0);
    return work;
}

static int launch(bool is_graph, struct kernel *kernel, dim3 blocks, dim3 group,
                  struct stream *stream) {
    if (!kernel->id)
        return INVALID_FUNCTION;
    if (stream->is_capturing)
        return 0;
    // A graph is one command, with a record for each kernel.
    struct work_record record = {0};
    bool is_hooked = hook_command(&record, OP_KERNEL, is_graph ? KIND_GRAPH : KIND_KERNEL);
    if (is_hooked && is_graph && (hip_version / 100000 == 604 || hip_version == 70226015))
        say("a graph was traced, which harms it in this version");
    record.name = kernel->symbol;
    for (int left = is_graph ? graph_size : 1; left > 0; left--) {
        struct work *work = dispatch(kernel, blocks, group, stream);
        hook_packet();
        work->is_hooked = is_hooked && !(is_graph && left <= graph_losses);
        work->record = record;
    }
    stream->owes_flush = true;
    return 0;
}

// The stream is the last argument of each, at its own place.
static int traced_launch(enum hip_operation operation, size_t stream_at, struct kernel *kernel,
                         dim3 blocks, dim3 group, struct stream *stream) {
    uint64_t arguments[12] = {(uintptr_t)kernel};
    memcpy(&arguments[1], (dim3[]){blocks, group}, 2 * sizeof(dim3));
    arguments[stream_at] = (uintptr_t)stream;
    struct call call;
    memcpy(call.payload.arguments, arguments, sizeof arguments);
    enter(&call, HIP_CALLS, operation);
    // The hook has a word more, after the pointer to the kernel's arguments.
    if (operation == ID_hipLaunchKernel) {
        arguments[stream_at] = 0;
        arguments[stream_at + 1] = (uintptr_t)stream;
    }
    hook_enter(&call.hooked, operation, arguments, sizeof arguments);
    return leave(&call, launch(operation == ID_hipGraphLaunch, kernel, blocks, group, stream));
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

static void copy(uint64_t bytes, bool to_device) {
    struct work *work = queue(&standin_stream, 64, COPY_TAKES);
    // As for pinned memory in HIP, the record does not have the size.
    work->is_hooked =
        hook_command(&work->record, OP_COPY, to_device ? KIND_TO_DEVICE : KIND_TO_HOST);
    work->payload[3] = to_device ? GPU_AGENT : CPU_AGENT;
    work->payload[4] = to_device ? CPU_AGENT : GPU_AGENT;
    work->payload[5] = bytes;
    begin(&work->traced, COPIES, to_device ? TO_DEVICE : TO_HOST, work->payload);
}

EXPORT int hipMemcpyAsync(uint64_t bytes, bool to_device) {
    CALL(hipMemcpyAsync, 0, 0, bytes, 0, (uintptr_t)&standin_stream);
    copy(bytes, to_device);
    standin_stream.owes_flush = true;
    return leave(&call, 0);
}

// It waits, and yet flushes nothing.
EXPORT int hipMemcpyWithStream(uint64_t bytes) {
    CALL(hipMemcpyWithStream, 0, 0, bytes, 0, (uintptr_t)&standin_stream);
    copy(bytes, false);
    standin_stream.owes_flush = false;
    wait_for_all(&standin_stream);
    return leave(&call, 0);
}

EXPORT int hipStreamSynchronize(void) {
    CALL(hipStreamSynchronize);
    wait_for_all(&standin_stream);
    retire(&standin_stream, standin_stream.count);
    return leave(&call, 0);
}

EXPORT int hipGetLastError(void) {
    CALL(hipGetLastError);
    return leave(&call, 0);
}

EXPORT int hipRuntimeGetVersion(int *version) {
    CALL(hipRuntimeGetVersion);
    *version = hip_version;
    return leave(&call, 0);
}

EXPORT int hipEventCreateWithFlags(struct event **event, unsigned flags) {
    CALL(hipEventCreateWithFlags);
    *event = calloc(1, sizeof **event);
    (*event)->flags = flags;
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
    CALL(hipEventRecord, (uintptr_t)event, (uintptr_t)stream);
    if (stream->is_capturing)
        fatal("an event went into the job's graph");
    event->at = stream->free_at = next_start(stream);
    event->waits = stream->is_blocked;
    stream->is_timing ^= event->flags == NO_FENCE;
    stream->owes_flush = event->flags == (NO_FENCE | NO_TIMING);
    return leave(&call, 0);
}

EXPORT int hipEventSynchronize(UNUSED struct event *event) {
    CALL(hipEventSynchronize);
    struct stream *stream = &standin_stream;
    wait_for_all(stream);
    retire(stream, stream->count >= BATCH ? stream->count : stream->flushed);
    return leave(&call, 0);
}

EXPORT int hipStreamQuery(struct stream *stream) {
    CALL(hipStreamQuery, (uintptr_t)stream);
    if (stream->is_capturing || capture_mode != RELAXED)
        fatal("a query could have spoiled the job's capture");
    if (stream->owes_flush)
        stream->flushed = stream->count;
    stream->owes_flush = false;
    bool is_done = !stream->is_blocked && stream->free_at <= monotonic_ns();
    if (is_done)
        retire(stream, stream->flushed);
    return leave(&call, is_done ? 0 : NOT_READY);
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

EXPORT int hipThreadExchangeStreamCaptureMode(int *mode) {
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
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

EXPORT void standin_rccl(uint32_t operation) {
    struct call call;
    enter(&call, RCCL_CALLS, operation);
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
