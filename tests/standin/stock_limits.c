// What the stock tool dies of, beyond a bad word in a single setting.
#include "common.h"
#include "stock.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void each_word(const char *name, const char *separators, bool (*is_good)(const char *)) {
    char *list = strdup(env_text(name, "")), *rest;
    for (char *word = strtok_r(list, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest))
        if (!is_good(word))
            fatal("%s has the bad part '%s'", name, word);
    free(list);
}

// ROCm lists every launch of a range. This dies at once where that would exhaust the memory.
static bool is_range(const char *word) {
    unsigned long first, last;
    if (!strchr(word, '-'))
        return !word[strspn(word, "0123456789")];
    return sscanf(word, "%lu-%lu", &first, &last) == 2 && last < first + 1000000000;
}

static bool is_counter(const char *word) {
    const char *device = strstr(word, ":device=");
    return !device || isdigit(device[strlen(":device=")]);
}

static bool is_set(const char *name) {
    return getenv(name);
}

static bool is_benchmark(const char *word) {
    return is_one_of(word, "disabled-sdk-contexts sdk-buffer-overhead sdk-callback-overhead "
                           "tool-runtime-overhead execution-profile");
}

static bool is_operation(const char *word) {
    return is_one_of(word, "thread parallel task sync mutex target device error");
}

static void load_decoder(void) {
    const char *directory = env_text("ROCPROF_ATT_LIBRARY_PATH", "");
    char *path = text("%s%slibrocprof-trace-decoder.so", directory, *directory ? "/" : "");
    if (!dlopen(path, RTLD_LAZY))
        fatal("cannot load the decoder: %s", dlerror());
    free(path);
}

void check_limits(void) {
    each_word("ROCPROF_KERNEL_FILTER_RANGE", "[], ", is_range);
    each_word("ROCPROF_COUNTERS", " ,", is_counter);
    each_word("ROCPROF_MPI_RANK_VAR", "", is_set);
    each_word("ROCPROF_MPI_SIZE_VAR", "", is_set);
    each_word("ROCPROF_BENCHMARK_MODE", "", is_benchmark);
    if (env_flag("ROCPROF_OMPT_TRACE", false))
        each_word("ROCPROF_OMPT_TRACE_OPERATIONS", ", ", is_operation);
    if (env_flag("ROCPROF_ADVANCED_THREAD_TRACE", false))
        load_decoder();
    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof directory))
        fatal("cannot get the working directory: %m");
}
