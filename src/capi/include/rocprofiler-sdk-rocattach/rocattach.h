/* Attach ROCm's profiler to a running process: rocinject's implementation of rocattach.
 *
 * Any thread may call these, several at once, with a stack of 128 KiB or more. Each call reads the
 * environment afresh: ROCPROF_ATTACH_TOOL_LIBRARY names the tools (by default the target's stock
 * tool), other ROCP* variables are set in the target, and ROCATTACH_LOG_LEVEL sets the logging.
 * The target is traced only during a call.
 */
#ifndef ROCINJECT_ROCATTACH_H
#define ROCINJECT_ROCATTACH_H

#include "defines.h"
#include "types.h"

ROCATTACH_EXTERN_C_INIT

/* Returns once the tools are running in the process. After a failure it can be called again. */
ROCATTACH_API rocattach_status_t rocattach_attach(int pid);

/* Attaches to the process and its descendants at once. It succeeds if any was attached. */
ROCATTACH_API rocattach_status_t rocattach_attach_tree(int pid);

/* Ends an attachment that this library made, or all of them if pid is 0. */
ROCATTACH_API rocattach_status_t rocattach_detach(int pid);

/* Ends the attachments that rocattach_attach_tree(pid) made. */
ROCATTACH_API rocattach_status_t rocattach_detach_tree(int pid);

/* The version of the interface. Any of the pointers may be null. */
ROCATTACH_API rocattach_status_t rocattach_get_version(uint32_t *major, uint32_t *minor,
                                                       uint32_t *patch);
ROCATTACH_API rocattach_status_t
rocattach_get_version_triplet(rocattach_version_triplet_t *triplet);

/* The enumerator's name, and a few words about it. Null for a number that is no status. */
ROCATTACH_API const char *rocattach_get_status_name(rocattach_status_t status);
ROCATTACH_API const char *rocattach_get_status_string(rocattach_status_t status);

ROCATTACH_EXTERN_C_FINI

#endif
