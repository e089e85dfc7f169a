// Lets any C program play a ROCm application. Link with -ldl -pthread.
#pragma once

#include "abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

// Loads the register library at `path`, such as INSTALL/lib/librocprofiler-register.so.0.
static inline void *standin_load_register(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return library;
}

// Does what starting the GPU runtime does. If that makes a helper thread, it is parked on return.
static inline void standin_start_runtime(void *library) {
    static void *tables[1];
    uint64_t id;
    register_table_fn *announce = dlsym(library, "rocprofiler_register_library_api_table");
    announce("hsa", NULL, 1, tables, 1, &id);
}
