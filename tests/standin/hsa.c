// libhsa-runtime64.so: code objects and queues, as far as they can trip the stock tool.
#include "hsa.h"
#include "abi.h"
#include "common.h"

#include <string.h>
#include <sys/mman.h>

EXPORT struct gpu standin_gpu;

EXPORT int hsa_executable_create_alt(UNUSED int profile, UNUSED int rounding,
                                     UNUSED const char *options, uint64_t *executable) {
    *executable = 1;
    return 0;
}

EXPORT int hsa_executable_freeze(UNUSED uint64_t executable, UNUSED const char *options) {
    standin_gpu.has_unannounced_code = !standin_gpu.is_attached;
    return 0;
}

EXPORT int hsa_executable_destroy(UNUSED uint64_t executable) {
    return 0;
}

enum { IMAGE_SIZE = 3 * 4096 };

static int each_executable(int (*visit)(uint64_t, void *), void *data) {
    return standin_gpu.image ? visit(1, data) : 0;
}

static int each_object(uint64_t executable, int (*visit)(uint64_t, uint64_t, void *), void *data) {
    return visit(executable, 1, data);
}

static int describe(UNUSED uint64_t object, int attribute, void *value) {
    enum { STORAGE_TYPE = 4, MEMORY_BASE, MEMORY_SIZE, IN_MEMORY = 2 };
    if (attribute == STORAGE_TYPE)
        *(uint32_t *)value = IN_MEMORY;
    else
        *(uint64_t *)value = attribute == MEMORY_BASE ? (uint64_t)standin_gpu.image : IMAGE_SIZE;
    return 0;
}

EXPORT int hsa_system_get_major_extension_table(uint16_t extension, uint16_t major, size_t size,
                                                void *table) {
    void *loader[] = {NULL, NULL, NULL, each_object, describe, NULL, each_executable};
    if (extension != 0x201 || major != 1)
        return 0x1001;
    memcpy(table, loader, size < sizeof loader ? size : sizeof loader);
    return 0;
}

// What the host's "gpu" command does.
EXPORT void standin_use_gpu(const char *action) {
    // Far from other mappings, so that nothing else takes its place.
    char *const image = (char *)(1ul << 44);
    if (strcmp(action, "queue") == 0) {
        standin_gpu.queues++;
    } else if (strcmp(action, "code") == 0) {
        hsa_executable_freeze(1, NULL);
    } else if (strcmp(action, "image") == 0) {
        standin_gpu.image = mmap(image, IMAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        standin_gpu.image_size = IMAGE_SIZE;
    } else if (strcmp(action, "unmap") == 0) {
        munmap(image + 4096, IMAGE_SIZE - 4096);
    } else if (strcmp(action, "guard") == 0) {
        mprotect(image, IMAGE_SIZE, PROT_NONE);
    } else {
        fatal("unknown action '%s'", action);
    }
}
