// librocprofiler-register.so: decides at runtime start whether attaching will be possible, and
// holds the two functions that an attacher calls.
#include "abi.h"
#include "common.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// The callers' own pointers, not copies: the helper's entry points into the helper library.
static struct registration {
    const char *name;
    void **tables;
    bool is_propagated;
} registered[16];

static void *sdk;

static int add_registration(const char *name, UNUSED void *import, UNUSED uint32_t version,
                            void **tables, UNUSED uint64_t table_count, uint64_t *id) {
    for (size_t i = 0; i < LENGTH(registered); i++) {
        if (!registered[i].name) {
            registered[i] = (struct registration){name, tables, false};
            *id = i;
            return REGISTER_SUCCESS;
        }
    }
    return REGISTER_TOO_MANY;
}

// Looks beside this library, then on the loader's path. Wheels have only the ".1" name, which
// older versions do not try.
static void *open_sibling(const char *name) {
    Dl_info self;
    dladdr(&sdk, &self);
    const char *slash = strrchr(self.dli_fname, '/');
    int directory = slash ? (int)(slash + 1 - self.dli_fname) : 0;
    void *library = NULL;
    int step = env_flag("STANDIN_NO_SONAME_FALLBACK", false) ? 2 : 1;
    for (int i = 0; i < 4 && !library; i += step) {
        char *path =
            text("%.*s%s%s", i < 2 ? directory : 0, self.dli_fname, name, i % 2 ? ".1" : "");
        library = dlopen(path, RTLD_GLOBAL | RTLD_LAZY);
        free(path);
    }
    return library;
}

static bool tool_is_wanted(void) {
    bool named =
        *env_text("ROCP_TOOL_LIBRARIES", "") || *env_text("ROCPROFILER_REGISTER_LIBRARY", "");
    return env_flag("ROCPROFILER_REGISTER_FORCE_LOAD", named) ||
           dlsym(RTLD_DEFAULT, "rocprofiler_configure");
}

static int propagate(struct registration *entry) {
    set_table_fn *set_table = dlsym(sdk, "rocprofiler_set_api_table");
    if (!set_table)
        fatal("the SDK has no rocprofiler_set_api_table");
    entry->is_propagated = true;
    return set_table(entry->name, 1, 0, entry->tables, 1) ? REGISTER_SDK_ERROR : REGISTER_SUCCESS;
}

static void load_sdk(void) {
    // Whatever already has the entry point is taken for the SDK.
    if (dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table")) {
        sdk = dlopen(NULL, RTLD_LAZY);
        return;
    }
    const char *chosen = env_text("ROCPROFILER_REGISTER_LIBRARY", "");
    sdk = *chosen ? dlopen(chosen, RTLD_GLOBAL | RTLD_LAZY) : open_sibling("librocprofiler-sdk.so");
    if (!sdk)
        fatal("cannot load the SDK: %s", dlerror());
}

static int propagate_all(bool again) {
    int code = REGISTER_SUCCESS;
    if (!tool_is_wanted())
        return code;
    load_sdk();
    for (size_t i = 0; i < LENGTH(registered) && registered[i].name && !code; i++)
        if (again || !registered[i].is_propagated)
            code = propagate(&registered[i]);
    return code;
}

EXPORT int rocprofiler_register_invoke_nonpropagated_registrations(void) {
    return propagate_all(false);
}

EXPORT int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version,
                                                  void **tables, uint64_t table_count,
                                                  uint64_t *id) {
    if (!env_flag("ROCPROFILER_REGISTER_ENABLED", true))
        return REGISTER_NO_TOOLS;
    bool has_tool = tool_is_wanted();
#ifndef WITHOUT_ATTACH
    if (!has_tool && env_flag("ROCP_TOOL_ATTACH", false) && strcmp(name, "hsa") == 0) {
        void *helper = open_sibling("librocprofiler-sdk-attach.so");
        start_helper_fn *start = helper ? dlsym(helper, "rocprofiler_attach_set_api_table") : NULL;
        if (!start)
            return REGISTER_NO_TOOLS;
        if (start(name, version, 0, tables, table_count, add_registration) != 0)
            return REGISTER_SDK_ERROR;
    }
#endif
    add_registration(name, import, version, tables, table_count, id);
    if (!has_tool)
        return REGISTER_NO_TOOLS;
    load_sdk();
    return propagate(&registered[*id]);
}

#ifndef WITHOUT_ATTACH

// The tool string of the first attach, laid out like the std::string that ROCm keeps it in.
static volatile struct {
    char *data;
    size_t length;
    union {
        size_t capacity;
        char short_text[16];
    };
} first_tool;

static int call_sdk(const char *name) {
    int (*function)(void) = dlsym(sdk, name);
    if (!function)
        fatal("the SDK has no %s", name);
    return function() == 0 ? REGISTER_SUCCESS : REGISTER_SDK_ERROR;
}

static void remember_tool(const char *tool) {
    first_tool.length = strlen(tool);
    if (first_tool.length < sizeof first_tool.short_text) {
        first_tool.data = strcpy((char *)first_tool.short_text, tool);
    } else {
        first_tool.data = strdup(tool);
        first_tool.capacity = first_tool.length;
    }
}

static bool helper_is_registered(void) {
    for (size_t i = 0; i < LENGTH(registered) && registered[i].name; i++)
        if (strcmp(registered[i].name, "rocattach") == 0)
            return true;
    return false;
}

// Trusts the buffer completely, as ROCm does.
static void apply_environment(const char *buffer) {
    uint32_t count;
    memcpy(&count, buffer, sizeof count);
    for (const char *name = buffer + sizeof count; count > 0; count--) {
        const char *value = name + strlen(name) + 1;
        setenv(name, value, 1);
        name = value + strlen(value) + 1;
    }
}

EXPORT int rocprofiler_register_attach(const char *environment, const char *tool) {
    if (!helper_is_registered())
        return REGISTER_NO_HELPER;
    if (!tool)
        fatal("the tool path is null");
    if (first_tool.length && strcmp(first_tool.data, tool) != 0)
        return REGISTER_OTHER_TOOL;

    setenv("ROCPROFILER_REGISTER_TOOL_ATTACHED", "1", 1);
    setenv("ROCP_TOOL_LIBRARIES", tool, 1);
    if (environment)
        apply_environment(environment);
    int code = atoi(env_text("ROCP_TEST_ATTACH_CODE", "0"));
    if (code != REGISTER_SUCCESS)
        return code;

    if (!first_tool.length) {
        if ((code = propagate_all(true)) != REGISTER_SUCCESS)
            return code;
        remember_tool(tool);
    }
    return sdk ? call_sdk("rocprofiler_attach") : REGISTER_NO_TOOLS;
}

EXPORT int rocprofiler_register_detach(void) {
    if (!helper_is_registered())
        return REGISTER_NO_HELPER;
    int code = atoi(env_text("ROCP_TEST_DETACH_CODE", "0"));
    if (code != REGISTER_SUCCESS)
        return code;
    return sdk ? call_sdk("rocprofiler_detach") : REGISTER_NO_TOOLS;
}

#endif
