// The stock tool's settings, and the values that it dies of.
#include "common.h"
#include "stock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    bool may_change;
    struct domain domain;
} switches[] = {
    {"ROCPROF_KERNEL_TRACE", false, {"kernel_trace", "kernel_stats"}},
    {"ROCPROF_HIP_RUNTIME_API_TRACE", false, {"hip_api_trace", "hip_api_stats"}},
    {"ROCPROF_HIP_COMPILER_API_TRACE", false, {"hip_api_trace", "hip_api_stats"}},
    {"ROCPROF_HSA_CORE_API_TRACE", false, {"hsa_api_trace", "hsa_api_stats"}},
    {"ROCPROF_HSA_AMD_EXT_API_TRACE", false, {"hsa_api_trace", "hsa_api_stats"}},
    {"ROCPROF_HSA_IMAGE_EXT_API_TRACE", false, {"hsa_api_trace", "hsa_api_stats"}},
    {"ROCPROF_HSA_FINALIZER_EXT_API_TRACE", false, {"hsa_api_trace", "hsa_api_stats"}},
    {"ROCPROF_MARKER_API_TRACE", false, {"marker_api_trace", "marker_api_stats"}},
    {"ROCPROF_MEMORY_COPY_TRACE", false, {"memory_copy_trace", "memory_copy_stats"}},
    {"ROCPROF_MEMORY_ALLOCATION_TRACE",
     false,
     {"memory_allocation_trace", "memory_allocation_stats"}},
    {"ROCPROF_SCRATCH_MEMORY_TRACE", false, {"scratch_memory_trace", "scratch_memory_stats"}},
    {"ROCPROF_RCCL_API_TRACE", false, {"rccl_api_trace", "rccl_api_stats"}},
    {"ROCPROF_ROCDECODE_API_TRACE", false, {"rocdecode_api_trace", "rocdecode_api_stats"}},
    {"ROCPROF_ROCJPEG_API_TRACE", false, {"rocjpeg_api_trace", "rocjpeg_api_stats"}},
    {"ROCPROF_OMPT_TRACE", false, {"ompt_trace", "ompt_stats"}},
    {"ROCPROF_COUNTER_COLLECTION", false, {"counter_collection", NULL}},
    {"ROCPROF_KFD_PAGE_MIGRATION_TRACE", true, {"kfd_trace", "kfd_stats"}},
    {"ROCPROF_KFD_PAGE_MAPPING_TRACE", true, {"kfd_trace", "kfd_stats"}},
    {"ROCPROF_KFD_QUEUE_TRACE", true, {"kfd_trace", "kfd_stats"}},
    {"ROCPROF_KFD_DROPPED_EVENTS_TRACE", true, {"kfd_trace", "kfd_stats"}},
    // The rest make no records here, but are read as booleans.
    {"ROCPROF_HIP_GRAPH_TRACE", false, {0}},
    {"ROCPROF_HIP_EVENT_TRACE", false, {0}},
    {"ROCPROF_ROCSHMEM_API_TRACE", false, {0}},
    {"ROCPROF_HIPFILE_API_TRACE", false, {0}},
    {"ROCPROF_ADVANCED_THREAD_TRACE", false, {0}},
    {"ROCPROF_ATT_PARAM_SERIALIZE_ALL", false, {0}},
    {"ROCPROF_ATT_NO_INTERCEPT", false, {0}},
    {"ROCPROF_SPM_COUNTER_COLLECTION", false, {0}},
    {"ROCPROF_STATS_SUMMARY", true, {0}},
    {"ROCPROF_STATS_SUMMARY_PER_DOMAIN", true, {0}},
    {"ROCPROF_DEMANGLE_KERNELS", true, {0}},
    {"ROCPROF_TRUNCATE_KERNELS", true, {0}},
    {"ROCPROF_KERNEL_RENAME", true, {0}},
    {"ROCPROF_GROUP_BY_QUEUE", true, {0}},
    {"ROCPROF_SELECTED_REGIONS", true, {0}},
    {"ROCPROF_OUTPUT_CONFIG_FILE", true, {0}},
    {"ROCPROF_SIGNAL_HANDLERS", true, {0}},
};

static const struct {
    const char *name;
    bool may_change;
    const char *fallback, *choices;
} words[] = {
    {"ROCPROF_STATS_SUMMARY_UNITS", true, "nsec", "sec msec usec nsec"},
    {"ROCPROF_PERFETTO_BACKEND", true, "inprocess", "inprocess system"},
    {"ROCPROF_PC_SAMPLING_METHOD", false, "none", "none stochastic host_trap"},
    {"ROCPROF_PC_SAMPLING_UNIT", false, "none", "none instructions cycles time"},
    {"ROCPROF_KERNEL_FILTER_INCLUDE_REGEX", false, ".*", NULL},
    {"ROCPROF_KERNEL_FILTER_EXCLUDE_REGEX", false, "", NULL},
    {"ROCPROF_KERNEL_FILTER_RANGE", false, "", NULL},
    {"ROCPROF_EXTRA_COUNTERS_CONTENTS", false, "", NULL},
    {"ROCPROF_COUNTER_GROUPS_RANDOM_SEED", false, "0", NULL},
    {"ROCPROF_COUNTER_GROUPS_INTERVAL", false, "1", NULL},
    {"ROCPROF_BENCHMARK_MODE", false, "", NULL},
};

static void add_domain(struct config *config, struct domain domain) {
    for (size_t i = 0; i < config->domain_count; i++)
        if (strcmp(config->domains[i].trace, domain.trace) == 0)
            return;
    config->domains[config->domain_count++] = domain;
}

static void read_switches(struct config *config, FILE *invariants) {
    for (size_t i = 0; i < LENGTH(switches); i++) {
        if (!env_flag(switches[i].name, false))
            continue;
        if (!switches[i].may_change)
            fprintf(invariants, " %s", switches[i].name);
        if (switches[i].domain.trace)
            add_domain(config, switches[i].domain);
    }
}

static void read_words(FILE *invariants) {
    for (size_t i = 0; i < LENGTH(words); i++) {
        const char *value = env_text(words[i].name, words[i].fallback);
        if (words[i].choices && !is_one_of(value, words[i].choices))
            fatal("%s has the unknown value '%s'", words[i].name, value);
        if (!words[i].may_change && *value && strcmp(value, words[i].fallback) != 0)
            fprintf(invariants, " %s=%s", words[i].name, value);
    }
}

static void read_pc_sampling(struct config *config) {
    const char *method = env_text("ROCPROF_PC_SAMPLING_METHOD", "none");
    if (strcmp(method, "host_trap") == 0)
        add_domain(config, (struct domain){"pc_sampling_host_trap", NULL});
    if (strcmp(method, "stochastic") == 0)
        add_domain(config, (struct domain){"pc_sampling_stochastic", NULL});
}

static unsigned read_formats(void) {
    // In the order of the bits of `enum format`.
    static const char *const names[] = {"csv", "json", "pftrace", "otf2", "rocpd"};
    static const char separators[] = " \t,;:";
    char *list = strdup(env_text("ROCPROF_OUTPUT_FORMAT", "")), *rest;
    unsigned formats = 0;
    for (char *word = strtok_r(list, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest)) {
        size_t i = 0;
        while (i < LENGTH(names) && strcasecmp(word, names[i]) != 0)
            i++;
        if (i == LENGTH(names))
            fatal("ROCPROF_OUTPUT_FORMAT has the unknown value '%s'", word);
        formats |= 1u << i;
    }
    free(list);
    return formats ? formats : ROCPD;
}

struct config read_config(void) {
    check_limits();
    struct config config = {
        .formats = read_formats(),
        .stats = env_flag("ROCPROF_STATS", false),
        .sync = env_flag("ROCPROF_ATTACH_OUTPUT_GENERATION_SYNC", false),
        .thread_trace = env_flag("ROCPROF_ADVANCED_THREAD_TRACE", false),
        .is_below_minimum = atoll(env_text("ROCPROF_MINIMUM_OUTPUT_BYTES", "0")) > 1 << 20,
        .output_path = expand_keys(env_text("ROCPROF_OUTPUT_PATH", "%cwd%")),
        .output_name = expand_keys(env_text("ROCPROF_OUTPUT_FILE_NAME", "%hostname%/%pid%")),
        .tmp_path = expand_keys(env_text("ROCPROF_TMPDIR", "%cwd%")),
    };
    size_t size;
    FILE *invariants = open_memstream(&config.invariants, &size);
    read_switches(&config, invariants);
    read_words(invariants);
    fclose(invariants);
    read_pc_sampling(&config);
    return config;
}

void free_config(struct config *config) {
    free(config->output_path);
    free(config->output_name);
    free(config->tmp_path);
    free(config->invariants);
}
