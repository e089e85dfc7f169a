// The job's commands that try the hooks.
#include "abi.h"
#include "common.h"
#include "job.h"
#include "tracer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static uint64_t (*roctx64[5])(const char *);
static hook_fn *tracer;

static void *load(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        fatal("%s", dlerror());
    return library;
}

uint64_t mark(enum marker_operation operation, const char *argument) {
    if (roctx64[operation])
        return roctx64[operation](argument);
    if (operation == RANGE_START)
        return roctxRangeStartA(argument);
    if (operation == MARK)
        roctxMarkA(argument);
    else if (operation == PUSH)
        roctxRangePushA(argument);
    else if (operation == POP)
        roctxRangePop();
    else
        roctxRangeStop((uint64_t)argument);
    return 0;
}

void use_roctx64(UNUSED char *unused) {
    static const char *const names[] = {"roctxMarkA", "roctxRangePushA", "roctxRangePop",
                                        "roctxRangeStartA", "roctxRangeStop"};
    void *library = load("libroctx64.so.4");
    for (size_t i = 0; i < LENGTH(names); i++)
        roctx64[i] = dlsym(library, names[i]);
}

void push(char *message) {
    mark(PUSH, message);
}

void pop(UNUSED char *unused) {
    mark(POP, NULL);
}

void marks(char *count) {
    static long made;
    for (long left = atol(count); left > 0; left--) {
        char message[96];
        snprintf(message, sizeof message, "mark %ld of a job that gives each a long name", made++);
        mark(MARK, message);
    }
}

void wait_on_events(char *count) {
    static struct event *event;
    if (!event)
        hipEventCreateWithFlags(&event, 0);
    for (long left = atol(count); left > 0; left--) {
        launch(&scale);
        hipEventRecord(event, &standin_stream);
        hipEventSynchronize(event);
    }
}

void wait_on_copies(char *count) {
    for (long left = atol(count); left > 0; left--) {
        launch(&scale);
        hipMemcpyWithStream(4);
    }
}

void only_launch(char *count) {
    for (long left = atol(count); left > 0; left--)
        launch(&scale);
}

void lossy_graph(char *size) {
    standin_set_graph_size(atoi(size), 1);
    hipGraphLaunch(&scale, &standin_stream);
    hipStreamSynchronize();
}

void slow_capture(UNUSED char *unused) {
    standin_capture(true);
    usleep(100000);
    launch(&scale);
    standin_capture(false);
}

void broadcast(char *count) {
    for (long left = atol(count); left > 0; left--)
        ncclBroadcast(NULL, NULL, 16, 0, 0, &scale, &standin_stream);
}

void use_tracer(char *action) {
    if (strcmp(action, "count") == 0)
        return tracer_print();
    int version;
    hipRuntimeGetVersion(&version);
    tracer = tracer_for(version);
    void (*set)(hook_fn *) = dlsym(RTLD_DEFAULT, "hipRegisterTracerCallback");
    set(strcmp(action, "on") == 0 ? tracer : NULL);
}

void print_slot(UNUSED char *unused) {
    hook_fn *hook = standin_hook();
    say("slot %s", !hook ? "empty" : hook == tracer ? "tracer" : "other");
}

void call_second_hip(char *words) {
    void *library = load(strsep(&words, " "));
    int (*call)(int *) = dlsym(library, "hipRuntimeGetVersion"), version;
    for (long left = atol(words); left > 0; left--)
        call(&version);
}

void crash(UNUSED char *unused) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    mark(PUSH, "about to crash");
    launch(&scale);
    abort();
}

void end_main_thread(UNUSED char *unused) {
    pthread_exit(NULL);
}
