// What the stock tool does to a job besides profiling it.
#include "abi.h"
#include "common.h"
#include "hsa.h"
#include "stock.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool statics_are_gone;
static unsigned first_queues;
static bool misses_queues;

// The host's runtime, or an idle one if it has loaded none.
static struct gpu *gpu(void) {
    static struct gpu none;
    struct gpu *loaded = dlsym(RTLD_DEFAULT, "standin_gpu");
    return loaded ? loaded : &none;
}

static void die(int number) {
    raise(number);
}

// It counts only where the tool is preloaded. Otherwise even the tool's own calls go to libc's.
EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    __typeof__(sigaction) *next = dlsym(RTLD_NEXT, "sigaction");
    return next(number, action, old);
}

void settle_in(void) {
    static const int fatal_signals[] = {SIGTERM, SIGSEGV, SIGILL, SIGFPE, SIGABRT, SIGBUS, SIGTRAP};
    struct sigaction action = {.sa_handler = die, .sa_flags = SA_RESETHAND | SA_NODEFER};
    for (size_t i = 0; i < LENGTH(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, NULL);
    for (unsigned i = 0; i < gpu()->image_size; i++)
        (void)gpu()->image[i];
    gpu()->has_unannounced_code = false;
    first_queues = gpu()->queues;
    misses_queues = env_flag("ROCPROFILER_QUEUE_INTERPOSITION", true);
}

void listen_to_gpu(bool is_listening) {
    gpu()->is_attached = is_listening;
}

bool sees_kernels(void) {
    if (gpu()->has_unannounced_code)
        fatal("a kernel's code object is unknown");
    return !misses_queues || gpu()->queues == first_queues;
}

static void destroy_statics(void) {
    statics_are_gone = true;
}

void use_database_statics(void) {
    static bool are_built;
    if (statics_are_gone)
        fatal("the database writer's statics have been destroyed");
    if (!are_built)
        atexit(destroy_statics);
    are_built = true;
}

static bool otf2_statics_are_gone;

static void destroy_otf2_statics(void) {
    otf2_statics_are_gone = true;
}

void use_otf2_statics(void) {
    static bool are_built;
    if (otf2_statics_are_gone)
        fatal("the OTF2 writer's statics have been destroyed");
    if (!are_built)
        atexit(destroy_otf2_statics);
    are_built = true;
}

unsigned count_session(void) {
    char *path = text("/tmp/rocprofv3_attach_%d.session", getpid());
    unsigned session = 0;
    FILE *file = fopen(path, "re");
    if (file) {
        session = fscanf(file, "%u", &session) == 1 ? session + 1 : 0;
        fclose(file);
    }
    if ((file = fopen(path, "we"))) {
        fprintf(file, "%u", session);
        fclose(file);
    }
    free(path);
    return session;
}
