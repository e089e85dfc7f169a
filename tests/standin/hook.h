// HIP's tracer hook, as HIP and a tool both see it. The numbers and layouts are ROCm's.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { HOOK_WORK = 2, HOOK_CALLS = 3, HOOK_RANGES = 6 };
enum work_operation { OP_KERNEL, OP_COPY, OP_BARRIER };
enum work_kind {
    KIND_KERNEL = 0x11f0,
    KIND_GRAPH = 0x11f1,
    KIND_TO_HOST = 0x11f3,
    KIND_TO_DEVICE = 0x11f4,
    KIND_MARKER = 0x11fe,
};

// In place of a record, this says that one will follow.
#define COMMIT ((void *)1)

typedef int hook_fn(uint32_t domain, uint32_t operation, void *data);
typedef void phase_fn(uint32_t operation, void *block);

// A traced call's block is a correlation id, the arguments from offset 16, and then this.
struct block_tail {
    uint64_t scratch[2];
    phase_fn *enter, *exit;
};

static inline struct block_tail *tail_of(void *block, int hip_version) {
    return (struct block_tail *)((char *)block + (hip_version < 60000000 ? 840 : 1520));
}

struct work_record {
    uint32_t domain, kind, operation;
    uint64_t correlation, begin, end;
    int32_t node;
    uint64_t stream;
    union {
        const char *name;
        uint64_t bytes;
    };
};

void hipRegisterTracerCallback(hook_fn *hook);
void roctxRegisterTracerCallback(hook_fn *hook);
