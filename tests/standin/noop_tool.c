// A tool that does nothing, so that a benchmark measures the attacher alone.
#include "abi.h"

static int attach(ATTACH_PARAMETERS) {
    return 0;
}

static void detach(UNUSED void *data) {}

DEFINE_TOOL(NULL, NULL, attach, detach)
