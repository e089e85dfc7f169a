// The parts of the stock tool: its settings and its output.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum format { CSV = 1, JSON = 2, PFTRACE = 4, OTF2 = 8, ROCPD = 16 };

// One kind of record. The names are the tails of its CSV files; `stats` may be null.
struct domain {
    const char *trace, *stats;
};

struct config {
    struct domain domains[32];
    size_t domain_count;
    unsigned formats;
    bool stats, sync, thread_trace;
    // Whether it asks for more data than the stand-in ever has.
    bool is_below_minimum;
    char *output_path, *output_name, *tmp_path;
    // Everything that must not change between attaches, spelled out so that it can be compared.
    char *invariants;
};

// Reads the environment, and aborts on whatever ROCm's tool aborts on.
struct config read_config(void);
// The part of that which concerns lists, other variables and the surroundings.
void check_limits(void);
void free_config(struct config *config);

// Writes one record for each domain, spanning `start` to `end`.
void write_output(const struct config *config, uint64_t start, uint64_t end);

// Makes the temporary files of a capture, in the directory of the first; write_output removes them.
void open_spill_files(const struct config *config);

// At the first attach: takes over the fatal signals, and reads the code objects again.
void settle_in(void);
void listen_to_gpu(bool is_listening);
// Whether the kernels have left records. Aborts if one ran from code that it was not told of.
bool sees_kernels(void);
// The first use builds them, so that a normal exit destroys them before it finalizes the tool.
void use_database_statics(void);
void use_otf2_statics(void);
// The number of this attach, from 0, by a file in /tmp.
unsigned count_session(void);
