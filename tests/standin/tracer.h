// Another user of HIP's hook, which behaves as roctracer does under PyTorch's profiler.
#pragma once

#include "hook.h"

// Returns the function to put in the slot. It never chains.
hook_fn *tracer_for(int hip_version);

// Prints how many calls and records it has seen since the last time.
void tracer_print(void);
