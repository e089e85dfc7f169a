// librocprofiler-sdk-attach.so: parks a thread for attachers to run their calls on, and registers
// itself. In ROCm 7.1 and 7.2 it only registers.
#include "abi.h"
#include "common.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef WITHOUT_THREAD

static pthread_t thread;
static pid_t owner;
static _Atomic pid_t thread_id;
// As in ROCm. musl's condition variables wait in the way that glibc's locks do.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool must_stop;

static void *park(UNUSED void *argument) {
    prctl(PR_SET_NAME, "rocp-bg-attach");
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    thread_id = (pid_t)syscall(SYS_gettid);
    pthread_mutex_lock(&lock);
    while (!must_stop)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return NULL;
}

// Without a usable /proc there is no telling, and the answer is yes.
static bool is_asleep(pid_t id) {
    char *path = text("/proc/self/task/%d/stat", id);
    FILE *file = fopen(path, "re");
    free(path);
    char state = 'S';
    if (file) {
        if (fscanf(file, "%*d %*s %c", &state) != 1)
            fatal("cannot read the state of thread %d", id);
        fclose(file);
    }
    return state == 'S';
}

// As in ROCm, a normal exit waits for a call that is running on the thread.
static void join_thread(void) {
    if (getpid() == owner && !pthread_equal(pthread_self(), thread)) {
        pthread_mutex_lock(&lock);
        must_stop = true;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&changed);
        pthread_join(thread, NULL);
    }
}

static void start_thread(void) {
    if (owner)
        return;
    owner = getpid();
    if (pthread_create(&thread, NULL, park, NULL) != 0)
        fatal("cannot start the helper thread");
    atexit(join_thread);
    // ROCm does not wait here. Tests need a moment from which the thread is surely parked.
    while (!thread_id || !is_asleep(thread_id))
        sched_yield();
}

#endif

EXPORT int rocprofiler_attach_set_api_table(UNUSED const char *name, UNUSED uint64_t version,
                                            UNUSED uint64_t instance, void **tables,
                                            uint64_t table_count, register_table_fn *callback) {
#ifndef WITHOUT_THREAD
    start_thread();
#endif
    const char *gate = getenv("STANDIN_START_FIFO");
    if (gate)
        wait_at_fifo(gate);
    uint64_t id;
    return callback("rocattach", NULL, 1, tables, table_count, &id);
}
