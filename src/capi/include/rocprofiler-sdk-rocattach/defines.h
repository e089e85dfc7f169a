/* Macros that callers of ROCm's rocattach interface may use. */
#ifndef ROCINJECT_ROCATTACH_DEFINES_H
#define ROCINJECT_ROCATTACH_DEFINES_H

#include "version.h"

#define ROCATTACH_API __attribute__((visibility("default")))
#define ROCATTACH_NONNULL(...) __attribute__((nonnull(__VA_ARGS__)))

#ifdef __cplusplus
#define ROCATTACH_EXTERN_C_INIT extern "C" {
#define ROCATTACH_EXTERN_C_FINI }
#else
#define ROCATTACH_EXTERN_C_INIT
#define ROCATTACH_EXTERN_C_FINI
#endif

#endif
