// HIP's side of its tracer hook.
#include "hip_hook.h"
#include "abi.h"
#include "common.h"
#include "tracing.h"

#include <string.h>

// The driver's node of the second GPU, and HIP's index of the stream.
enum { NODE = 2, STREAM = 5 };

static __thread uint64_t correlation __attribute__((tls_model("initial-exec")));

#define AS_TEXT(name) #name,

// The hook numbers calls from 1.
EXPORT const char *hipApiName(uint32_t number) {
    static const char *const names[] = {"unknown", HIP_OPERATIONS(AS_TEXT)};
    return names[number < LENGTH(names) ? number : 0];
}

EXPORT hook_fn *standin_hook(void) {
    return hip_hook;
}

void hook_enter(struct hooked_call *call, uint32_t operation, const uint64_t *arguments,
                size_t size) {
    hook_fn *hook = hip_hook;
    call->is_traced = false;
    if (!hook)
        return;
    // HIP does not initialise the block, so a tool that leaves a pointer unset crashes.
    struct block_tail *tail = tail_of(call->block, hip_version);
    memset(tail, 0xaa, sizeof *tail);
    memset(call->block, 0xaa, 96);
    call->operation = operation + 1;
    if (hook(HOOK_CALLS, call->operation, call->block) != 0)
        return;
    call->is_traced = true;
    correlation = call->block[0];
    if (tail->enter) {
        if (size)
            memcpy(&call->block[2], arguments, size);
        tail->enter(call->operation, call->block);
    }
}

void hook_leave(struct hooked_call *call) {
    if (!call->is_traced)
        return;
    struct block_tail *tail = tail_of(call->block, hip_version);
    if (tail->exit)
        tail->exit(call->operation, call->block);
    correlation = 0;
}

static bool is_wanted(enum work_operation operation) {
    hook_fn *hook = hip_hook;
    return hook && hook(HOOK_WORK, operation, NULL) == 0;
}

static void tell(enum work_operation operation, void *data) {
    hook_fn *hook = hip_hook;
    if (hook)
        hook(HOOK_WORK, operation, data);
}

bool hook_command(struct work_record *record, enum work_operation operation, enum work_kind kind) {
    if (!is_wanted(operation))
        return false;
    if (hip_version >= 70253211)
        tell(operation, COMMIT);
    *record = (struct work_record){HOOK_WORK, kind, operation, correlation, 0, 0, NODE, STREAM, {}};
    return true;
}

void hook_packet(void) {
    if (hip_version >= 70253211)
        is_wanted(OP_KERNEL);
}

void hook_report(struct work_record record) {
    // Whatever the command was, older versions ask again about kernels.
    if (hip_version < 70253211 && !is_wanted(OP_KERNEL))
        return;
    // A name may be a temporary.
    char name[256];
    if (record.operation == OP_KERNEL && strlen(record.name) < sizeof name)
        record.name = strcpy(name, record.name);
    tell(record.operation, &record);
    *(volatile char *)name = 0;
    // Markers come unasked, under the id of the launch.
    if (record.kind == KIND_GRAPH) {
        record.kind = KIND_MARKER;
        record.operation = OP_BARRIER;
        record.name = NULL;
        tell(OP_BARRIER, &record);
    }
}
