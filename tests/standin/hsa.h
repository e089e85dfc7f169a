// What the stand-in's libhsa-runtime64.so knows, and the stock tool looks at.
#pragma once

#include <stdbool.h>

struct gpu {
    // The SDK hears of code only while it is attached, and then of all that there is.
    bool is_attached, has_unannounced_code;
    unsigned queues;
    // Where the last code object was loaded from, if that was memory. The SDK reads it again.
    const volatile char *image;
    unsigned image_size;
};
