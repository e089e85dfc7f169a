// Things that a job does, and that a capture could disturb.
#include "abi.h"
#include "common.h"
#include "host.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void use_gpu(char *action) {
    void *runtime = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!runtime)
        fatal("%s", dlerror());
    ((void (*)(const char *))dlsym(runtime, "standin_use_gpu"))(action);
}

static void report_signal(int number) {
    say("handled %d", number);
}

void handle_signal(char *number) {
    sigaction(atoi(number),
              &(struct sigaction){.sa_handler = report_signal, .sa_flags = SA_RESTART}, NULL);
}

void print_variables(UNUSED char *unused) {
    for (char **entry = environ; *entry; entry++)
        say("variable %s", *entry);
}

void run_command(char *command) {
    say("status %d", system(command));
}

static void *look_up(void *name) {
    while (getenv(name)) {
    }
    say("missed %s", (char *)name);
    return NULL;
}

void watch_variable(char *name) {
    pthread_t thread;
    pthread_create(&thread, NULL, look_up, strdup(name));
}
