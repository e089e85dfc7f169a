// librocprofiler-sdk-tool.so: when the stock tool reads its settings and when it writes.
#include "abi.h"
#include "common.h"
#include "stock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// From the SDK library, which the loader must therefore find.
int rocprofiler_get_timestamp(uint64_t *now);

static struct config config;
static bool recording, writing;
static uint64_t start, end;
static pthread_t writer;
// A busy job is in a call at the detach, and the record of that comes afterwards. A forked child
// inherits that record, but makes none of its own.
static bool has_late_record;
static pid_t recorded;

// A child that is forked while the files are being written finds this held for good.
static pthread_mutex_t records_lock = PTHREAD_MUTEX_INITIALIZER;

static void *write_records(UNUSED void *argument) {
    pthread_mutex_lock(&records_lock);
    write_output(&config, start, end);
    pthread_mutex_unlock(&records_lock);
    return NULL;
}

static void join_writer(void) {
    if (writing)
        pthread_join(writer, NULL);
    writing = false;
}

static void start_recording(void) {
    if (!recording)
        rocprofiler_get_timestamp(&start);
    recording = true;
    recorded = getpid();
    listen_to_gpu(true);
    if (env_flag("STANDIN_BUSY_GPU", false))
        open_spill_files(&config);
}

static void stop_recording(bool sync) {
    join_writer();
    if (!recording)
        return;
    recording = false;
    listen_to_gpu(false);
    rocprofiler_get_timestamp(&end);
    writing = !sync && pthread_create(&writer, NULL, write_records, NULL) == 0;
    if (!writing)
        write_records(NULL);
}

static int initialize(UNUSED void *finalizer, UNUSED void *data) {
    check_log_level("ROCPROF_LOG_LEVEL");
    config = read_config();
    settle_in();
    start_recording();
    return 0;
}

static void finalize(UNUSED void *data) {
    pthread_mutex_lock(&records_lock);
    pthread_mutex_unlock(&records_lock);
    if (!recording && has_late_record)
        start_recording();
    stop_recording(true);
}

static int attach(ATTACH_PARAMETERS) {
    join_writer();
    struct config fresh = read_config();
    if (strcmp(fresh.invariants, config.invariants) != 0)
        fatal("the services changed between attaches, from [%s ] to [%s ]", config.invariants,
              fresh.invariants);
    free_config(&config);
    config = fresh;
    unsigned session = env_flag("STANDIN_SESSION_SUFFIX", false) ? count_session() : 0;
    if (session > 0) {
        config.output_name = text("%s_%u", fresh.output_name, session);
        free(fresh.output_name);
    }
    // Tracing starts with the contexts.
    if (count > 0)
        start_recording();
    return 0;
}

static void detach(UNUSED void *data) {
    has_late_record = recording && recorded == getpid() && env_flag("STANDIN_BUSY_GPU", false);
    stop_recording(config.sync);
}

DEFINE_TOOL(initialize, finalize, attach, detach)
