// The stock tool's files. Names and failures are ROCm's; the contents are placeholders.
#include "common.h"
#include "stock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// Makes the directories on the way, and truncates whatever is already there.
static FILE *create(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    if (!file)
        fatal("cannot create %s: %m", path);
    return file;
}

// Records pass through a temporary file for each domain on their way to the results.
static struct {
    char *path;
    FILE *file;
} spills[64];
static size_t spill_count;

void open_spill_files(const struct config *config) {
    static char *directory;
    if (!directory)
        directory = text("%s/.rocprofv3", config->tmp_path);
    for (; spill_count < config->domain_count; spill_count++) {
        const char *trace = config->domains[spill_count].trace;
        spills[spill_count].path = text("%s/%d-%d-%s.dat", directory, getppid(), getpid(), trace);
        spills[spill_count].file = create(spills[spill_count].path);
    }
}

// Each is written through its descriptor, which a forked child shares, and read back by its name.
static void drain_spill_files(const struct config *config) {
    // Files that it cannot open matter only if it is to read them.
    struct rlimit descriptors;
    if (!config->is_below_minimum || getrlimit(RLIMIT_NOFILE, &descriptors) || descriptors.rlim_cur)
        open_spill_files(config);
    while (spill_count > 0) {
        char *path = spills[--spill_count].path;
        struct stat status;
        bool is_written = fputc('x', spills[spill_count].file) > 0;
        is_written &= fclose(spills[spill_count].file) == 0;
        if (is_written && !config->is_below_minimum && (stat(path, &status) || status.st_size != 1))
            fatal("cannot read back %s", path);
        unlink(path);
        free(path);
    }
}

static void write_result(const struct config *config, const char *kind, const char *extension,
                         const char *contents) {
    if (!*config->output_path || is_one_of(config->output_path, "stdout STDOUT stderr STDERR")) {
        dprintf(*config->output_path ? STDOUT_FILENO : STDERR_FILENO, "%s", contents);
        return;
    }
    // As when C++ joins paths, an absolute name replaces the directory.
    char *path =
        *config->output_name == '/'
            ? text("%s_%s.%s", config->output_name, kind, extension)
            : text("%s/%s_%s.%s", config->output_path, config->output_name, kind, extension);
    if (strcmp(extension, "db") == 0 && strlen(path) + strlen("-journal") > 512)
        fatal("SQLite cannot open %s", path);
    FILE *file = create(path);
    dprintf(STDERR_FILENO, "Opened result file: %s\n", path);
    fputs(contents, file);
    fclose(file);
    free(path);
}

static void write_csv(const struct config *config, uint64_t start, uint64_t end) {
    char *table = text("Name,Process_Id,Start_Timestamp,End_Timestamp\n"
                       "stand_in,%d,%" PRIu64 ",%" PRIu64 "\n",
                       getpid(), start, end);
    for (size_t i = 0; i < config->domain_count; i++) {
        write_result(config, config->domains[i].trace, "csv", table);
        if (config->stats && config->domains[i].stats)
            write_result(config, config->domains[i].stats, "csv", table);
    }
    write_result(config, "agent_info", "csv", "Node_Id,Name\n0,stand_in\n");
    if (config->stats)
        write_result(config, "domain_stats", "csv", table);
    free(table);
}

// What the decoder makes of it does not bear the capture's name.
static void write_thread_trace(const struct config *config) {
    static const char *const decoded[] = {"ui_output_agent_1_dispatch_1/code.json",
                                          "stats_ui_output_agent_1_dispatch_1.csv"};
    write_result(config, "1_shader_engine_0_1", "att", "waves\n");
    for (size_t i = 0; i < LENGTH(decoded); i++) {
        char *path = text("%s/%s", config->output_path, decoded[i]);
        FILE *file = create(path);
        fprintf(file, "{\"pid\":%d}\n", getpid());
        fclose(file);
        free(path);
    }
}

void write_output(const struct config *config, uint64_t start, uint64_t end) {
    static const struct {
        enum format format;
        const char *extension;
    } single_files[] = {{JSON, "json"}, {PFTRACE, "pftrace"}, {OTF2, "otf2"}, {ROCPD, "db"}};

    bool writes_otf2 = (config->formats & OTF2) && !config->is_below_minimum;
    if (writes_otf2)
        use_otf2_statics();
    const char *gate = getenv("STANDIN_OUTPUT_FIFO");
    if (gate && !config->is_below_minimum)
        wait_at_fifo(gate);
    if (config->domain_count == 0 || env_flag("STANDIN_IDLE_GPU", false))
        return;
    drain_spill_files(config);
    if (config->is_below_minimum || !sees_kernels())
        return;
    if (config->formats & ROCPD)
        use_database_statics();
    if (writes_otf2)
        use_otf2_statics();
    if (config->formats & CSV)
        write_csv(config, start, end);
    if (config->thread_trace)
        write_thread_trace(config);
    char *summary =
        text("{\"pid\":%d,\"start\":%" PRIu64 ",\"end\":%" PRIu64 "}\n", getpid(), start, end);
    for (size_t i = 0; i < LENGTH(single_files); i++)
        if (config->formats & single_files[i].format)
            write_result(config, "results", single_files[i].extension, summary);
    free(summary);
}
