// The host's commands that shape its process and have nothing to do with ROCm.
#pragma once

void add_idle_threads(char *count);
void add_busy_threads(char *count);
void add_mappings(char *count);
void map_as_data(char *path);
void load_library(char *path);
void set_variable(char *assignment);

// Notes where the kernel put the arguments and the environment, before anything changes them.
void note_title_area(char **argv);
void set_title(char *title);

// Both print "child PID" once the child is ready. The child exits when its parent is gone.
void fork_only(char *unused);
void fork_doomed(char *unused);
void reap_doomed(char *unused);
void start_worker(char *words);

// The path of this program.
const char *own_path(void);

void use_gpu(char *action);
void handle_signal(char *number);
void print_variables(char *unused);
void run_command(char *command);
void watch_variable(char *name);
