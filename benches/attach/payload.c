// What pyinjector loads into the target: one attach and one detach.
#include <stdlib.h>

int rocprofiler_register_attach(const char *environment, const char *tool);
int rocprofiler_register_detach(void);

__attribute__((constructor)) static void cycle(void) {
    if (rocprofiler_register_attach(NULL, getenv("PAYLOAD_TOOL")) == 0)
        rocprofiler_register_detach();
}
