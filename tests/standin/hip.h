// The stand-in's libamdhip64.so. It has one stream, on which each kernel takes a set time.
#pragma once

#include "hook.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t x, y, z;
} dim3;

// Serves as both a host function and a hipFunction_t.
struct kernel {
    const char *symbol;
    // In nanoseconds.
    uint64_t takes;
    uint64_t id;
};

#define FOR_EVER UINT64_MAX

extern struct stream standin_stream;

void standin_load_hip(void);
void standin_start_gpu(void);
void standin_load_kernel(struct kernel *kernel);
// While this is set, the stream is being captured into a graph.
void standin_capture(bool is_on);
// Lets a kernel that takes FOR_EVER end.
void standin_unblock(void);
int standin_live_events(void);
// How many times a graph runs its one kernel, and how many of those the hook never hears of.
void standin_set_graph_size(int kernels, int unreported);
// What the hook's slot holds.
hook_fn *standin_hook(void);

int hipGetLastError(void);
int hipLaunchKernel(struct kernel *kernel, dim3 blocks, dim3 group, struct stream *stream);
int hipModuleLaunchKernel(struct kernel *kernel, dim3 blocks, dim3 group, struct stream *stream);
int hipGraphLaunch(struct kernel *only_node, struct stream *stream);
int hipMemcpyAsync(uint64_t bytes, bool to_device);
int hipStreamSynchronize(void);
int hipMemcpyWithStream(uint64_t bytes);
int hipRuntimeGetVersion(int *version);
struct event;
int hipEventCreateWithFlags(struct event **event, unsigned flags);
int hipEventRecord(struct event *event, struct stream *stream);
int hipEventSynchronize(struct event *event);

// librccl.so has these two.
int ncclAllReduce(const void *from, void *to, size_t count, int type, int reduction,
                  void *communicator, struct stream *stream);
int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, void *communicator,
                  struct stream *stream);

// Both ROCTx libraries have these.
void roctxMarkA(const char *message);
int roctxRangePushA(const char *message);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *message);
void roctxRangeStop(uint64_t id);

// How those libraries tell the SDK of a call. The argument is a message, or a range's id.
void standin_rccl(uint32_t operation);
uint64_t standin_roctx(int operation, uintptr_t argument);
