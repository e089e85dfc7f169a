/* The types of ROCm's rocattach interface. */
#ifndef ROCINJECT_ROCATTACH_TYPES_H
#define ROCINJECT_ROCATTACH_TYPES_H

#include <stdint.h>

#include "defines.h"

/* The reason behind a status other than success is logged on standard error. */
typedef enum rocattach_status_t {
    ROCATTACH_STATUS_SUCCESS = 0,
    /* The process cannot be attached, or ROCm failed in it. */
    ROCATTACH_STATUS_ERROR = 1,
    /* A bad PID, tool or setting; already attached; or, for a detach, not attached. */
    ROCATTACH_STATUS_ERROR_INVALID_ARGUMENT = 2,
    /* A 32-bit process, or one with a shadow stack. */
    ROCATTACH_STATUS_ERROR_NOT_SUPPORTED = 3,
    /* A system call failed unexpectedly. */
    ROCATTACH_STATUS_ERROR_PTRACE_ERROR = 4,
    /* We may not trace the process, or something else already does. */
    ROCATTACH_STATUS_ERROR_PTRACE_OPERATION_NOT_PERMITTED = 5,
    /* The process does not exist, has ended, or has run another program. */
    ROCATTACH_STATUS_ERROR_PTRACE_PROCESS_NOT_FOUND = 6,
    ROCATTACH_STATUS_LAST = 7
} rocattach_status_t;

typedef struct rocattach_version_triplet_t {
    uint32_t major;
    uint32_t minor;
    uint32_t patch;
} rocattach_version_triplet_t;

#endif
