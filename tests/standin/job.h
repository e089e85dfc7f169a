// What the job's two files share. README.md describes the commands.
#pragma once

#include "hip.h"
#include "tracing.h"

extern struct kernel scale;
void launch(struct kernel *kernel);

// Any ROCTx call. The argument is a message, or the id of the range to stop.
uint64_t mark(enum marker_operation operation, const char *argument);

void push(char *message);
void pop(char *unused);
void marks(char *count);
void use_roctx64(char *unused);
void wait_on_events(char *count);
void wait_on_copies(char *count);
void only_launch(char *count);
void lossy_graph(char *size);
void slow_capture(char *unused);
void broadcast(char *count);
void use_tracer(char *action);
void print_slot(char *unused);
void call_second_hip(char *words);
void crash(char *unused);
void end_main_thread(char *unused);
