// The SDK's callback interface, and how the stand-in's runtime feeds it. The numbers and layouts
// are ROCm's.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum kind {
    HSA_CALLS = 1,
    HIP_CALLS = 5,
    MARKERS = 7,
    CODE_OBJECTS = 10,
    DISPATCHES = 12,
    COPIES = 13,
    RCCL_CALLS = 14,
    RUNTIMES = 17,
    KINDS = 22,
};

enum phase { NO_PHASE, ENTER, EXIT };

// A tool must find these by name. ROCm has over 500, in another order.
#define HIP_OPERATIONS(X)                                                                          \
    X(hipGetLastError)                                                                             \
    X(hipEventCreateWithFlags)                                                                     \
    X(hipEventDestroy)                                                                             \
    X(hipEventElapsedTime)                                                                         \
    X(hipEventRecord)                                                                              \
    X(hipGraphLaunch)                                                                              \
    X(hipLaunchKernel)                                                                             \
    X(hipMemcpyAsync)                                                                              \
    X(hipModuleLaunchKernel)                                                                       \
    X(hipStreamIsCapturing)                                                                        \
    X(hipStreamSynchronize)                                                                        \
    X(hipEventSynchronize)                                                                         \
    X(hipInit)                                                                                     \
    X(hipMemcpyWithStream)                                                                         \
    X(hipRuntimeGetVersion)                                                                        \
    X(hipStreamQuery)

#define AS_NUMBER(name) ID_##name,
enum hip_operation { HIP_OPERATIONS(AS_NUMBER) };
enum marker_operation { MARK, PUSH, POP, RANGE_START, RANGE_STOP };
enum { ENQUEUE = 1, COMPLETE = 2, KERNEL_SYMBOL = 2, TO_DEVICE = 2, TO_HOST = 3, HSA_RUNTIME = 1 };

// The ids of the agents. The runtime uses the second GPU.
enum { CPU_AGENT = 700, UNUSED_AGENT, GPU_AGENT };

struct record {
    uint64_t context, thread, correlation[3];
    uint32_t kind, operation, phase;
    void *payload;
};

typedef void callback_fn(struct record record, uint64_t *word, void *data);

// One operation, with the contexts that were running when it began.
struct traced {
    struct record record;
    size_t count;
    struct {
        callback_fn *callback;
        void *data;
        uint64_t word;
    } listeners[4];
};

// The runtime registers this as its table, and the SDK fills in the functions.
struct runtime_table {
    void (*_Atomic begin)(struct traced *, enum kind, uint32_t operation, void *payload);
    void (*go_on)(struct traced *, uint32_t operation, enum phase);
    // Whether the SDK has been there since the queues were made, or the helper library has.
    bool sees_queues;
    bool is_started;
    void (*announce_kernels)(void);
};

// Takes in a table that the register library passes on.
void adopt_table(const char *name, struct runtime_table *table);

// Contexts can be made only until this is called.
void lock_configuration(void);

int rocprofiler_create_context(uint64_t *id);
int rocprofiler_configure_callback_tracing_service(uint64_t id, uint32_t kind,
                                                   const uint32_t *operations, size_t count,
                                                   callback_fn *callback, void *data);
int rocprofiler_start_context(uint64_t id);
int rocprofiler_stop_context(uint64_t id);
int rocprofiler_get_timestamp(uint64_t *now);
