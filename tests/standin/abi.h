// The interfaces between ROCm's libraries, as far as attaching uses them.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum register_code {
    REGISTER_SUCCESS = 0,
    REGISTER_NO_TOOLS = 1,
    REGISTER_SDK_ERROR = 6,
    REGISTER_TOO_MANY = 7,
    REGISTER_OTHER_TOOL = 8,
    REGISTER_NO_HELPER = 9,
};

// How the GPU runtime, and in turn the helper library, make themselves known to the register.
typedef int register_table_fn(const char *name, void *import, uint32_t version, void **tables,
                              uint64_t table_count, uint64_t *id);

// How the register hands the GPU runtime to the helper library.
typedef int start_helper_fn(const char *name, uint64_t version, uint64_t instance, void **tables,
                            uint64_t table_count, register_table_fn *callback);

// How the register hands a runtime to the SDK.
typedef int set_table_fn(const char *name, uint64_t version, uint64_t instance, void **tables,
                         uint64_t table_count);

// What a tool's rocprofiler_configure returns.
struct tool_lifetime {
    size_t size;
    int (*initialize)(void *finalizer, void *data);
    void (*finalize)(void *data);
    void *data;
};

// What a tool's rocprofiler_configure_attach returns.
struct tool_session {
    size_t size;
    int (*attach)(void *detacher, void *contexts, uint64_t context_count, void *data);
    void (*detach)(void *data);
    void *data;
};

typedef void *configure_fn(uint32_t version, const char *version_text, uint32_t priority,
                           void *client);

// Defines a tool's two exports.
#define DEFINE_TOOL(initialize, finalize, attach, detach)                                          \
    EXPORT void *rocprofiler_configure(void) {                                                     \
        static struct tool_lifetime lifetime = {sizeof lifetime, initialize, finalize, NULL};      \
        return &lifetime;                                                                          \
    }                                                                                              \
    EXPORT void *rocprofiler_configure_attach(void) {                                              \
        static struct tool_session session = {sizeof session, attach, detach, NULL};               \
        return &session;                                                                           \
    }

#define UNUSED __attribute__((unused))

// The parameter list of a tool's attach callback, of which the stand-in's tools need nothing.
#define ATTACH_PARAMETERS                                                                          \
    UNUSED void *detacher, UNUSED void *contexts, UNUSED uint64_t count, UNUSED void *data
