// The stand-in's libamdhip64.so. It has one stream, on which each kernel takes a set time.
#pragma once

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

int hipGetLastError(void);
int hipLaunchKernel(struct kernel *kernel, dim3 blocks, dim3 group, struct stream *stream);
int hipModuleLaunchKernel(struct kernel *kernel, dim3 blocks, dim3 group, struct stream *stream);
int hipGraphLaunch(struct kernel *only_node, struct stream *stream);
int hipMemcpyAsync(uint64_t bytes, bool to_device);
int hipStreamSynchronize(void);
void ncclAllReduce(void);
// Any ROCTx call. The argument is a message, or the id of the range to stop.
uint64_t standin_roctx(int operation, uintptr_t argument);
