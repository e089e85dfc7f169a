// librocprofiler-sdk.so: loads the tools and passes attach and detach on to them.
#include "abi.h"
#include "common.h"
#include "tracing.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static struct tool {
    struct tool_lifetime *lifetime;
    struct tool_session *session;
} tools[16];
static size_t tool_count;
static bool is_forced;
static bool is_attached;

// As in ROCm, its number cannot be known from outside.
static uint64_t only_context(void) {
    return 255 + (uint64_t)getpid() % 65000;
}

static void *ask(configure_fn *configure) {
    static uint64_t client[3] = {sizeof client};
    uint32_t version = (uint32_t)atoi(env_text("STANDIN_SDK_VERSION", "10302"));
    return configure ? configure(version, "a text in the SDK", 0, client) : NULL;
}

static configure_fn *asked[64];
static size_t asked_count;

static void start_tool(void *library) {
    static configure_fn *last;
    configure_fn *configure = dlsym(library, "rocprofiler_configure");
    configure_fn *configure_attach = dlsym(library, "rocprofiler_configure_attach");
    if (asked_count < LENGTH(asked))
        asked[asked_count++] = configure;
    struct tool_lifetime *lifetime = configure == last ? NULL : ask(last = configure);
    if (!lifetime)
        return;
    if (tool_count == LENGTH(tools))
        fatal("the stand-in holds only %zu tools", LENGTH(tools));
    tools[tool_count++] = (struct tool){lifetime, ask(configure_attach)};
    if (lifetime->initialize)
        lifetime->initialize(NULL, lifetime->data);
}

static void load_tool(const char *path) {
    void *library = dlopen(path, RTLD_LOCAL | RTLD_LAZY);
    if (!library)
        fatal("cannot load the tool: %s", dlerror());
    start_tool(library);
}

// With one tool in the global scope, the SDK looks for more in every library that has a file.
static void start_other_tools(void) {
    struct link_map *first = NULL;
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &first);
    for (struct link_map *map = first; map; map = map->l_next) {
        bool has_file = map->l_name[0] == '/' && strncmp(map->l_name, "/proc/", 6) != 0;
        void *library = has_file ? dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        configure_fn *configure = library ? dlsym(library, "rocprofiler_configure") : NULL;
        size_t i = 0;
        while (i < asked_count && asked[i] != configure)
            i++;
        if (configure && i == asked_count)
            start_tool(library);
    }
}

static void load_tools(void) {
    if (getauxval(AT_SECURE))
        return;
    char *list = strdup(env_text("ROCP_TOOL_LIBRARIES", "")), *rest;
    // SDKs before ROCm 10.2 lose whatever follows the last colon.
    char *last_colon = strrchr(list, ':');
    if (last_colon && !env_flag("STANDIN_WHOLE_TOOL_LIST", false))
        *last_colon = '\0';
    for (char *path = strtok_r(list, ":", &rest); path; path = strtok_r(NULL, ":", &rest))
        load_tool(path);
    free(list);
    // The application may be a tool itself, as PyTorch is.
    start_tool(RTLD_DEFAULT);
    if (dlsym(RTLD_DEFAULT, "rocprofiler_configure"))
        start_other_tools();
}

static void finalize_tools(void) {
    for (struct tool *tool = tools; tool < tools + tool_count; tool++)
        if (tool->lifetime->finalize)
            tool->lifetime->finalize(tool->lifetime->data);
}

// Inherits the name and the signal mask of the thread that the first attach ran on.
static void *callback_thread(UNUSED void *argument) {
    for (;;)
        pause();
    return NULL;
}

static int start(void) {
    static bool started;
    if (started)
        return 0;
    started = true;
    check_log_level("ROCPROFILER_LOG_LEVEL");
    Dl_info self;
    dladdr(tools, &self);
    setenv("ROCPROFILER_REGISTER_LIBRARY", self.dli_fname, 0);
    load_tools();
    lock_configuration();
    atexit(finalize_tools);
    pthread_t thread;
    return pthread_create(&thread, NULL, callback_thread, NULL);
}

// How an application starts the SDK for a profiler of its own.
EXPORT int rocprofiler_force_configure(void) {
    setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
    int status = start();
    is_forced = true;
    return status;
}

EXPORT int rocprofiler_set_api_table(const char *name, UNUSED uint64_t version,
                                     UNUSED uint64_t instance, void **tables,
                                     UNUSED uint64_t table_count) {
    if (is_forced)
        fatal("the SDK was given the runtime's tables twice");
    int code = start();
    adopt_table(name, tables[0]);
    return code;
}

// Neither this nor the detach reports a tool's failure or minds being called twice.
EXPORT int rocprofiler_attach(void) {
    is_attached = true;
    for (struct tool *tool = tools; tool < tools + tool_count; tool++)
        if (tool->session)
            tool->session->attach(NULL, &(uint64_t){only_context()}, 1, tool->session->data);
    return 0;
}

EXPORT int rocprofiler_detach(void) {
    is_attached = false;
    for (struct tool *tool = tools; tool < tools + tool_count; tool++)
        if (tool->session)
            tool->session->detach(tool->session->data);
    return 0;
}

EXPORT int rocprofiler_context_is_active(uint64_t context, int *status) {
    bool exists = context == only_context();
    *status = exists && is_attached;
    return exists ? 0 : 2;
}

EXPORT int rocprofiler_get_timestamp(uint64_t *now) {
    *now = monotonic_ns();
    return 0;
}

__attribute__((constructor)) static void wait_if_asked(void) {
    const char *gate = getenv("STANDIN_SDK_FIFO");
    if (gate)
        wait_at_fifo(gate);
}
