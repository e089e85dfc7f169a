// HIP's side of its tracer hook.
#pragma once

#include "hook.h"

#include <stdbool.h>

extern const int hip_version;
extern hook_fn *_Atomic hip_hook;

struct hooked_call {
    bool is_traced;
    uint32_t operation;
    uint64_t block[194];
};

// `arguments` are laid out as the hook has them.
void hook_enter(struct hooked_call *call, uint32_t operation, const uint64_t *arguments,
                size_t size);
void hook_leave(struct hooked_call *call);

// Asks whether a new command is to be timed. If so, fills in what is known of its record.
bool hook_command(struct work_record *record, enum work_operation operation, enum work_kind kind);
// From 7.2.1 HIP asks again for each packet of a command.
void hook_packet(void);
void hook_report(struct work_record record);
