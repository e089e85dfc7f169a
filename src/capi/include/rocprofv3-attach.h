/* The attach interface of ROCm 7.1 and 7.2, which shipped as librocprofv3-attach.so. */
#ifndef ROCINJECT_ROCPROFV3_ATTACH_H
#define ROCINJECT_ROCPROFV3_ATTACH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the tools in ROCP_TOOL_LIBRARIES into the process. Returns 0 for success, 19 for a bad
 * argument or a process that cannot be traced, and 1 for any other failure. */
int attach(uint32_t pid);

/* Ends every attachment that attach() made. Returns 0 for success and 1 for failure. */
int detach(void);

#ifdef __cplusplus
}
#endif

#endif
