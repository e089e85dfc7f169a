// Another user of HIP's hook. It aborts if anything of its own has been changed.
#include "tracer.h"

#include <stdio.h>
#include <stdlib.h>

static int version;
static _Atomic uint64_t last_id, entered, exited, records, commits;

static void check(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "the other tool lost %s\n", what);
        abort();
    }
}

static void too_early(uint32_t operation, void *block) {
    check(!operation && !block, "the exit function that it set on entry");
}

static void leave(uint32_t operation, void *block) {
    const uint64_t *scratch = tail_of(block, version)->scratch;
    check(scratch[0] == *(uint64_t *)block && scratch[1] == operation, "its id or its scratch");
    exited++;
}

static void enter(uint32_t operation, void *block) {
    struct block_tail *tail = tail_of(block, version);
    tail->scratch[1] = operation;
    tail->exit = leave;
    entered++;
}

static int trace(uint32_t domain, uint32_t operation, void *data) {
    if (domain == HOOK_CALLS) {
        uint64_t id = *(uint64_t *)data = ++last_id;
        *tail_of(data, version) = (struct block_tail){{id, 0}, enter, too_early};
    } else if (domain == HOOK_RANGES) {
        records++;
    } else if (data == COMMIT) {
        commits++;
    } else if (data && operation != OP_BARRIER) {
        check(((struct work_record *)data)->correlation <= last_id, "the id of a record");
        records++;
    }
    return 0;
}

hook_fn *tracer_for(int hip_version) {
    version = hip_version;
    return trace;
}

void tracer_print(void) {
    printf("traced entered=%lu exited=%lu records=%lu commits=%lu\n", (uint64_t)entered,
           (uint64_t)exited, (uint64_t)records, (uint64_t)commits);
    fflush(stdout);
    entered = exited = records = commits = 0;
}
