// librccl.so. Its calls run nothing, and check that their arguments have come through.
#include "abi.h"
#include "common.h"
#include "hip.h"

static int collective(uint32_t operation, struct stream *stream) {
    if (stream != &standin_stream)
        fatal("RCCL was given a wrong stream");
    standin_rccl(operation);
    return 0;
}

EXPORT int ncclAllReduce(UNUSED const void *from, UNUSED void *to, UNUSED size_t count,
                         UNUSED int type, UNUSED int reduction, UNUSED void *communicator,
                         struct stream *stream) {
    return collective(0, stream);
}

EXPORT int ncclBroadcast(UNUSED const void *from, UNUSED void *to, UNUSED size_t count,
                         UNUSED int type, UNUSED int root, UNUSED void *communicator,
                         struct stream *stream) {
    return collective(1, stream);
}
