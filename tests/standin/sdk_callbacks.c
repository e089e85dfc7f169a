// librocprofiler-sdk.so's contexts and callbacks.
#include "abi.h"
#include "common.h"
#include "tracing.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOT_FOUND = 2, LOCKED = 16 };

static struct service {
    uint64_t context;
    uint32_t kind;
    // A bit for each operation, or 0 for all.
    uint64_t operations;
    callback_fn *callback;
    void *data;
} services[64];
static size_t service_count, context_count;
// A bit for each service.
static _Atomic uint64_t running[KINDS];
static bool is_locked, has_helper;

void lock_configuration(void) {
    is_locked = true;
}

EXPORT int rocprofiler_is_initialized(int *status) {
    *status = is_locked;
    return 0;
}

EXPORT int rocprofiler_create_context(uint64_t *id) {
    if (is_locked || *id != 0)
        return LOCKED;
    *id = ++context_count;
    return 0;
}

EXPORT int rocprofiler_configure_callback_tracing_service(uint64_t id, uint32_t kind,
                                                          const uint32_t *operations, size_t count,
                                                          callback_fn *callback, void *data) {
    if (is_locked)
        return LOCKED;
    if (id - 1 >= context_count || kind >= KINDS || service_count == LENGTH(services))
        return NOT_FOUND;
    struct service *service = &services[service_count++];
    *service = (struct service){id, kind, 0, callback, data};
    for (size_t i = 0; i < count; i++)
        service->operations |= 1ull << operations[i];
    return 0;
}

static int set_running(uint64_t id, bool is_on) {
    for (size_t i = 0; i < service_count; i++) {
        // ROCm may abort at the unloading of a kernel whose listeners have changed.
        if (services[i].context == id && services[i].kind == CODE_OBJECTS && !is_on)
            fatal("a context that hears of kernels was stopped");
        if (services[i].context == id && is_on)
            running[services[i].kind] |= 1ull << i;
        else if (services[i].context == id)
            running[services[i].kind] &= ~(1ull << i);
    }
    return id - 1 < context_count ? 0 : NOT_FOUND;
}

EXPORT int rocprofiler_start_context(uint64_t id) {
    return set_running(id, true);
}

#ifndef WITHOUT_STOP
EXPORT int rocprofiler_stop_context(uint64_t id) {
    return set_running(id, false);
}
#endif

#define AS_TEXT(name) #name,

EXPORT int rocprofiler_query_callback_tracing_kind_operation_name(uint32_t kind, uint32_t operation,
                                                                  const char **name,
                                                                  UNUSED uint64_t *length) {
    static const char *const names[KINDS][32] = {
        [HSA_CALLS] = {"hsa_signal_store_screlease"},
        [HIP_CALLS] = {HIP_OPERATIONS(AS_TEXT)},
        [RCCL_CALLS] = {"ncclAllReduce", "ncclBroadcast"},
        [COPIES] = {[TO_DEVICE] = "MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST"},
    };
    *name = kind < KINDS && operation < LENGTH(*names) ? names[kind][operation] : NULL;
    return *name ? 0 : NOT_FOUND;
}

EXPORT int rocprofiler_query_available_agents(int version,
                                              int (*visit)(int, const void **, size_t, void *),
                                              UNUSED size_t size, void *data) {
    // Each has its size, its id and its type.
    static const uint64_t agents[][3] = {
        {24, CPU_AGENT, 1}, {24, UNUSED_AGENT, 2}, {24, GPU_AGENT, 2}};
    return visit(version, (const void *[]){agents[0], agents[1], agents[2]}, LENGTH(agents), data);
}

// As in ROCm, a context that has stopped still hears the end of what it heard begin.
static void go_on(struct traced *traced, uint32_t operation, enum phase phase) {
    traced->record.operation = operation;
    traced->record.phase = phase;
    for (size_t i = 0; i < traced->count; i++)
        traced->listeners[i].callback(traced->record, &traced->listeners[i].word,
                                      traced->listeners[i].data);
}

static void begin(struct traced *traced, enum kind kind, uint32_t operation, void *payload) {
    static __thread uint64_t thread;
    if (!thread)
        thread = (uint64_t)syscall(SYS_gettid);
    traced->record = (struct record){.thread = thread, .kind = kind, .payload = payload};
    // The newest context first, which is how the recorder's run in ROCm.
    for (uint64_t left = running[kind]; left;) {
        int index = 63 - __builtin_clzll(left);
        struct service *service = &services[index];
        left &= ~(1ull << index);
        if (service->operations && !(service->operations >> operation & 1))
            continue;
        if (traced->count == LENGTH(traced->listeners))
            fatal("the stand-in has too many listeners");
        traced->listeners[traced->count].callback = service->callback;
        traced->listeners[traced->count].data = service->data;
        traced->listeners[traced->count++].word = 0;
    }
    go_on(traced, operation, ENTER);
}

void adopt_table(const char *name, struct runtime_table *table) {
    has_helper |= strcmp(name, "rocattach") == 0;
    if (!table || strcmp(name, "hsa") != 0)
        return;
    if (table->begin)
        fatal("the SDK was given a table twice");
    if (table->is_started && !has_helper && env_flag("ROCPROFILER_QUEUE_INTERPOSITION", true))
        fatal("queue interposition races with a runtime that is running");
    table->sees_queues = has_helper || !table->is_started;
    table->go_on = go_on;
    table->begin = begin;
    if (table->sees_queues)
        table->announce_kernels();
    begin(&(struct traced){.count = 0}, RUNTIMES, HSA_RUNTIME, (uint64_t[]){24, 1, 0});
}
