// A tool that reports each call on the host's stdout and does what ROCP_TEST_* tells it to.
#include "abi.h"
#include "common.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void dump_environment(UNUSED const char *argument) {
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "ROCP", 4) == 0)
            say("env %s", *entry);
}

static void block(const char *fifo) {
    if (*fifo) {
        wait_at_fifo(fifo);
        return;
    }
    sem_t *release = dlsym(RTLD_DEFAULT, "standin_release");
    if (!release)
        fatal("outside the stand-in's host, block needs the path of a FIFO");
    say("blocked");
    while (sem_wait(release) != 0) {
    }
}

static void sleep_for(const char *milliseconds) {
    long total = atol(milliseconds);
    struct timespec left = {total / 1000, total % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0) {
    }
}

static void make_system_calls(const char *count) {
    for (long left = atol(count); left > 0; left--)
        syscall(SYS_getppid);
}

// Touches every page from the top down, so that a guard page cannot be stepped over.
static void use_stack(const char *kibibytes) {
    size_t size = (size_t)atol(kibibytes) * 1024;
    volatile char *area = __builtin_alloca(size + 1);
    for (size_t used = 0; used <= size; used += 1024)
        area[size - used] = 1;
}

static void exit_now(const char *status) {
    _exit(atoi(status));
}

static void exec_host(const char *path) {
    execl(*path ? path : "/proc/self/exe", "host", "--no-rocm", NULL);
    fatal("cannot exec: %m");
}

static void fork_and_wait(UNUSED const char *argument) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        fatal("cannot fork: %m");
    say("forked status=%d", status);
}

// A thread does not stop, and takes no signal, until its vfork child has gone.
static void get_stuck(const char *fifo) {
    if (vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        wait_at_fifo(fifo);
        _exit(0);
    }
}

static void crash(UNUSED const char *argument) {
    volatile int *volatile nowhere = NULL;
    *nowhere = 1;
}

static void abort_now(UNUSED const char *argument) {
    abort();
}

static const struct {
    const char *name;
    void (*run)(const char *argument);
} actions[] = {
    {"env", dump_environment}, {"block", block},
    {"sleep", sleep_for},      {"syscalls", make_system_calls},
    {"stack", use_stack},      {"exit", exit_now},
    {"exec", exec_host},       {"fork", fork_and_wait},
    {"crash", crash},          {"abort", abort_now},
    {"stuck", get_stuck},
};

// A script is a comma list of ACTION or ACTION:ARGUMENT.
static void run_script(const char *variable) {
    char *script = strdup(env_text(variable, "")), *rest;
    for (char *step = strtok_r(script, ",", &rest); step; step = strtok_r(NULL, ",", &rest)) {
        const char *name = strsep(&step, ":");
        size_t i = 0;
        while (i < LENGTH(actions) && strcmp(name, actions[i].name) != 0)
            i++;
        if (i == LENGTH(actions))
            fatal("%s has the unknown action '%s'", variable, name);
        actions[i].run(step ? step : "");
    }
    free(script);
}

static unsigned attaches, detaches;

static void run_call(const char *call, unsigned count, const char *variable) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    say("%s pid=%d tid=%ld count=%u time=%" PRIu64 " name=%s", call, getpid(), syscall(SYS_gettid),
        count, monotonic_ns(), name);
    run_script(variable);
}

static void write_output(const char *pattern) {
    char *path = expand_keys(pattern);
    FILE *file = fopen(path, "we");
    if (!file)
        fatal("cannot create %s: %m", path);
    fprintf(file, "pid=%d attaches=%u detaches=%u\n", getpid(), attaches, detaches);
    fclose(file);
    free(path);
}

static int attach(ATTACH_PARAMETERS) {
    run_call("attach", ++attaches, "ROCP_TEST_ATTACH");
    say("attached pid=%d time=%" PRIu64, getpid(), monotonic_ns());
    return 0;
}

static void detach(UNUSED void *data) {
    run_call("detach", ++detaches, "ROCP_TEST_DETACH");
    const char *output = env_text("ROCP_TEST_OUTPUT", "");
    if (*output)
        write_output(output);
    say("detached pid=%d time=%" PRIu64, getpid(), monotonic_ns());
}

DEFINE_TOOL(NULL, NULL, attach, detach)
