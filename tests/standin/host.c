// A ROCm application without a GPU. Each command is both an option and a line on stdin.
#include "host.h"
#include "common.h"
#include "runtime.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

// The test tool's "block" action waits on this.
EXPORT sem_t standin_release;

static void *register_library;
static bool late, without_rocm, without_stdin, spinning, is_child;

static void load_register(char *path) {
    register_library = standin_load_register(path);
}

static void *need_register(void) {
    if (!register_library) {
        const char *self = own_path();
        int root = (int)(strrchr(self, '/') - self - strlen("/bin"));
        char *path = text("%.*s/lib/librocprofiler-register.so.0", root, self);
        load_register(path);
        free(path);
    }
    return register_library;
}

static void start_runtime(UNUSED char *unused) {
    standin_start_runtime(need_register());
}

static void *entry_point(const char *name) {
    void *function = dlsym(need_register(), name);
    if (!function)
        fatal("the register library has no %s", name);
    return function;
}

// Takes TOOL [NAME=VALUE]... and calls the entry point directly, as no attacher can.
static void call_attach(char *words) {
    uint32_t count = 0;
    char *buffer = malloc(sizeof count + 2 * strlen(words) + 2), *next = buffer + sizeof count;
    const char *tool = strsep(&words, " ");
    for (char *pair; (pair = strsep(&words, " ")); count++) {
        next = stpcpy(next, strsep(&pair, "=")) + 1;
        next = stpcpy(next, pair ? pair : "") + 1;
    }
    memcpy(buffer, &count, sizeof count);
    int (*attach)(const char *, const char *) = entry_point("rocprofiler_register_attach");
    say("code %d", attach(buffer, tool));
    free(buffer);
}

static void call_detach(UNUSED char *unused) {
    int (*detach)(void) = entry_point("rocprofiler_register_detach");
    say("code %d", detach());
}

static void force_configure(UNUSED char *unused) {
    int (*force)(void) = dlsym(RTLD_DEFAULT, "rocprofiler_force_configure");
    if (!force || force() != 0)
        fatal("cannot start the SDK");
}

// As RCCL does at its first call.
static void announce(char *name) {
    static void *tables[1];
    uint64_t id;
    register_table_fn *add = entry_point("rocprofiler_register_library_api_table");
    say("code %d", add(strdup(name), NULL, 1, tables, 1, &id));
}

static void ping(UNUSED char *unused) {
    say("pong");
}

static void release(UNUSED char *unused) {
    sem_post(&standin_release);
}

static void sleep_for(char *seconds) {
    if (sleep((unsigned)atoi(seconds)) != 0)
        say("interrupted");
}

// Fails only where there is no Yama, and so no need.
static void allow_tracers(UNUSED char *unused) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

static void quit(char *status) {
    _exit(atoi(status));
}

static const struct command {
    const char *name;
    bool has_argument;
    void (*run)(char *argument);
} commands[] = {
    {"threads", true, add_idle_threads},
    {"busy", true, add_busy_threads},
    {"mappings", true, add_mappings},
    {"map", true, map_as_data},
    {"load", true, load_library},
    {"setenv", true, set_variable},
    {"title", true, set_title},
    {"fork", false, fork_only},
    {"doomed", false, fork_doomed},
    {"reap", false, reap_doomed},
    {"worker", true, start_worker},
    {"register", true, load_register},
    {"start", false, start_runtime},
    {"attach", true, call_attach},
    {"detach", false, call_detach},
    {"ping", false, ping},
    {"release", false, release},
    {"quit", true, quit},
    {"sleep", true, sleep_for},
    {"traceable", false, allow_tracers},
    {"gpu", true, use_gpu},
    {"handle", true, handle_signal},
    {"variables", false, print_variables},
    {"run", true, run_command},
    {"watch", true, watch_variable},
    {"announce", true, announce},
    {"force", false, force_configure},
};

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < LENGTH(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    fatal("unknown command '%s'", name);
}

static bool set_mode(const char *name) {
    static const struct {
        const char *name;
        bool *flag;
    } modes[] = {{"late", &late},
                 {"no-rocm", &without_rocm},
                 {"no-stdin", &without_stdin},
                 {"spin", &spinning},
                 {"child", &is_child}};
    for (size_t i = 0; i < LENGTH(modes); i++)
        if (strcmp(name, modes[i].name) == 0)
            return *modes[i].flag = true;
    return false;
}

static void run_options(int argc, char **argv) {
    // A new title overwrites the original strings.
    for (int i = 1; i < argc; i++)
        argv[i] = strdup(argv[i]);
    for (int i = 1; i < argc; i++) {
        const char *name = argv[i] + strspn(argv[i], "-");
        if (set_mode(name))
            continue;
        const struct command *command = find_command(name);
        if (command->has_argument && ++i == argc)
            fatal("--%s needs a value", name);
        command->run(argv[i]);
    }
}

// Avoids stdio, which would hold a lock while it waits and hide an interrupted read.
static bool read_line(char *line, size_t size) {
    for (size_t length = 0; length < size;) {
        ssize_t got = read(STDIN_FILENO, line + length, 1);
        if (got == 0)
            return false;
        if (got < 0 && errno != EINTR)
            fatal("cannot read stdin: %m");
        if (got < 0) {
            say("interrupted");
        } else if (line[length++] == '\n') {
            line[length - 1] = '\0';
            return true;
        }
    }
    fatal("the line is too long");
}

static void serve(void) {
    static char line[16384];
    while (read_line(line, sizeof line)) {
        char *argument = line, nothing[] = "";
        const struct command *command = find_command(strsep(&argument, " "));
        command->run(argument ? argument : nothing);
        say("ok");
    }
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    sem_init(&standin_release, 0, 0);
    note_title_area(argv);
    run_options(argc, argv);
    if (!without_rocm)
        need_register();
    if (!without_rocm && !late)
        start_runtime(NULL);

    if (!is_child)
        say("ready pid=%d", getpid());
    else if (write(STDIN_FILENO, "", 1) != 1)
        return 1;

    while (spinning) {
    }
    while (without_stdin) {
        pause();
        say("interrupted");
    }
    serve();
    return 0;
}
