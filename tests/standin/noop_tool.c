// A tool that only counts its calls, so that a benchmark measures the attacher alone.
#include "abi.h"
#include "common.h"

static unsigned attaches, detaches;

static int attach(ATTACH_PARAMETERS) {
    attaches++;
    return 0;
}

static void detach(UNUSED void *data) {
    detaches++;
}

static void finalize(UNUSED void *data) {
    if (env_flag("STANDIN_COUNT_CALLS", false))
        say("counted attaches=%u detaches=%u", attaches, detaches);
}

DEFINE_TOOL(NULL, finalize, attach, detach)
