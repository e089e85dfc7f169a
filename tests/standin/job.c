// A HIP application that does a known amount of work. README.md lists its commands.
#include "job.h"
#include "abi.h"
#include "common.h"
#include "hip.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct kernel scale = {"_Z12scale_valuesPii", 30000, 0};
static struct kernel offset = {"_Z10add_offsetPii", 5000, 0};
static struct kernel stuck = {"_Z5stuckv", FOR_EVER, 0};
static const dim3 BLOCKS = {4, 2, 1}, GROUP = {64, 1, 1};
static pthread_t background;
static _Atomic bool is_spinning;

void launch(struct kernel *kernel) {
    hipLaunchKernel(kernel, BLOCKS, GROUP, &standin_stream);
}

static void work(char *rounds) {
    for (long left = atol(rounds); left > 0; left--) {
        mark(PUSH, "round");
        hipMemcpyAsync(4096, true);
        launch(&scale);
        launch(&offset);
        hipModuleLaunchKernel(&offset, BLOCKS, GROUP, &standin_stream);
        ncclAllReduce(NULL, NULL, 1024, 0, 0, &background, &standin_stream);
        hipMemcpyAsync(256, false);
        hipStreamSynchronize();
        mark(POP, NULL);
    }
}

static void *work_on(UNUSED void *unused) {
    for (; is_spinning; usleep(1000))
        work("1");
    return NULL;
}

static void spin(UNUSED char *unused) {
    is_spinning = true;
    pthread_create(&background, NULL, work_on, NULL);
}

static void *wait_for_gpu(UNUSED void *unused) {
    mark(PUSH, "last step");
    launch(&stuck);
    launch(&scale);
    hipStreamSynchronize();
    mark(POP, NULL);
    return NULL;
}

static void *wait_for_graph(UNUSED void *unused) {
    hipGraphLaunch(&stuck, &standin_stream);
    hipStreamSynchronize();
    return NULL;
}

static void hang(UNUSED char *unused) {
    pthread_create(&background, NULL, wait_for_gpu, NULL);
}

static void rest(UNUSED char *unused) {
    is_spinning = false;
    standin_unblock();
    pthread_join(background, NULL);
}

static void backlog(char *count) {
    launch(&stuck);
    for (long left = atol(count); left > 0; left--)
        launch(&offset);
    standin_unblock();
    hipStreamSynchronize();
}

struct load {
    uint64_t calls, per_second;
    _Atomic uint64_t cpu_ns;
};

static uint64_t thread_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void *make_calls(void *argument) {
    struct load *load = argument;
    uint64_t start = monotonic_ns();
    for (uint64_t made = 0; made < load->calls; made++) {
        while (load->per_second && made % 1000 == 0 &&
               (monotonic_ns() - start) / 1000 * load->per_second < made * 1000000)
            usleep(200);
        hipGetLastError();
    }
    load->cpu_ns += thread_ns();
    return NULL;
}

static void calls(char *words) {
    struct load load = {.calls = strtoull(words, &words, 10)};
    pthread_t threads[64];
    size_t count = strtoul(words, &words, 10);
    count = count ? count : 1;
    load.per_second = strtoull(words, NULL, 10);
    uint64_t start = monotonic_ns();
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, make_calls, &load);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    say("called wall_ns=%lu cpu_ns=%lu", monotonic_ns() - start, (uint64_t)load.cpu_ns);
}

// The filter allows only what the stand-in's own work needs, and a way to end the thread.
static void *work_sealed(void *rounds) {
    enum { LOAD = 0x20, IF_EQUAL = 0x15, RETURN = 6, ALLOW = 0x7fff0000, KILL = 0x80000000 };
    static const struct instruction {
        uint16_t code;
        uint8_t if_true, if_false;
        uint32_t value;
    } filter[] = {{LOAD, 0, 0, 0},
                  {IF_EQUAL, 3, 0, SYS_clock_gettime},
                  {IF_EQUAL, 2, 0, SYS_sched_yield},
                  {IF_EQUAL, 1, 0, SYS_exit},
                  {RETURN, 0, 0, KILL},
                  {RETURN, 0, 0, ALLOW}};
    hipGetLastError();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, 2, (uintptr_t[]){LENGTH(filter), (uintptr_t)filter}, 0, 0) != 0)
        fatal("cannot install the filter: %m");
    work(rounds);
    return (void *)syscall(SYS_exit, 0);
}

static void sealed(char *rounds) {
    pthread_create(&background, NULL, work_sealed, rounds);
    pthread_join(background, NULL);
}

// Turns each %XX into its byte.
static char *unescape(char *words) {
    char *to = words;
    for (const char *from = words; (*to = *from++); to++)
        if (*to == '%' && sscanf(from, "%2hhx", (unsigned char *)to) == 1)
            from += 2;
    return words;
}

static void run_kernel(char *symbol) {
    struct kernel *kernel = malloc(sizeof *kernel);
    *kernel = (struct kernel){strdup(unescape(symbol)), 1000, 0};
    standin_load_kernel(kernel);
    launch(kernel);
    hipStreamSynchronize();
}

static void mark_once(char *message) {
    mark(MARK, unescape(message));
}

static void steps(char *count) {
    static long step;
    for (long left = atol(count); left > 0; left--) {
        char message[64];
        snprintf(message, sizeof message, "step %ld of a job that names each one", step++);
        mark(PUSH, message);
        mark(POP, NULL);
    }
}

static void ranges(UNUSED char *unused) {
    uint64_t first = mark(RANGE_START, "first"), second = mark(RANGE_START, "second");
    mark(RANGE_STOP, (const char *)first);
    mark(RANGE_STOP, (const char *)second);
    mark(POP, NULL);
}

static void graph(char *size) {
    standin_set_graph_size(size ? atoi(size) : 1, 0);
    standin_capture(true);
    launch(&scale);
    standin_capture(false);
    hipGraphLaunch(&scale, &standin_stream);
    hipStreamSynchronize();
}

static void hang_in_graph(UNUSED char *unused) {
    pthread_create(&background, NULL, wait_for_graph, NULL);
}

static void fail(UNUSED char *unused) {
    say("code %d", hipModuleLaunchKernel(&(struct kernel){0}, BLOCKS, GROUP, &standin_stream));
}

static void count_events(UNUSED char *unused) {
    say("events %d", standin_live_events());
}

static void fork_and_work(char *rounds) {
    pid_t child = fork();
    if (child == 0) {
        work(rounds);
        exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    say("forked status=%d", status);
}

static void run(char *command) {
    say("status %d", system(command));
}

static void replace(char *command) {
    execl("/bin/sh", "sh", "-c", command, NULL);
}

static void quit(char *status) {
    _exit(atoi(status));
}

static void set_time(char *nanoseconds) {
    scale.takes = strtoull(nanoseconds, NULL, 10);
}

static void collective(char *nanoseconds) {
    static struct kernel reduce = {"ncclDevKernel_Generic", 0, 0};
    if (!reduce.id)
        standin_load_kernel(&reduce);
    reduce.takes = strtoull(nanoseconds, NULL, 10);
    launch(&reduce);
    hipStreamSynchronize();
}

static void obey(char *line);

static void only_on(char *words) {
    const char *ranks = strsep(&words, " "), *rank = getenv("SLURM_PROCID");
    if (rank && strstr(ranks, rank))
        obey(words);
}

static const struct {
    const char *name;
    void (*run)(char *argument);
} commands[] = {
    {"work", work},
    {"spin", spin},
    {"hang", hang},
    {"rest", rest},
    {"backlog", backlog},
    {"calls", calls},
    {"kernel", run_kernel},
    {"mark", mark_once},
    {"steps", steps},
    {"ranges", ranges},
    {"graph", graph},
    {"fail", fail},
    {"run", run},
    {"events", count_events},
    {"fork", fork_and_work},
    {"exec", replace},
    {"quit", quit},
    {"sealed", sealed},
    {"takes", set_time},
    {"collective", collective},
    {"on", only_on},
    {"hang-graph", hang_in_graph},
    {"lossy-graph", lossy_graph},
    {"slow-capture", slow_capture},
    {"event-waits", wait_on_events},
    {"copy-waits", wait_on_copies},
    {"queue", only_launch},
    {"broadcast", broadcast},
    {"push", push},
    {"pop", pop},
    {"marks", marks},
    {"roctx64", use_roctx64},
    {"tracer", use_tracer},
    {"slot", print_slot},
    {"second-hip", call_second_hip},
    {"crash", crash},
    {"thread-exit", end_main_thread},
};

static void obey(char *line) {
    const char *name = strsep(&line, " ");
    size_t i = 0;
    while (strcmp(name, commands[i].name) != 0)
        if (++i == LENGTH(commands))
            fatal("unknown command '%s'", name);
    commands[i].run(line);
}

static void save_checkpoint(UNUSED int signal) {
    _exit(write(STDOUT_FILENO, "checkpoint\n", 11) != 11);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    signal(SIGTERM, save_checkpoint);
    // Under Yama, only an ancestor could otherwise record it.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    standin_load_hip();
    int status;
    if (strcmp(mode, "--fork") == 0 && fork() != 0)
        return wait(&status) < 0 || status != 0;
    if (strcmp(mode, "--late") != 0)
        standin_start_gpu();
    standin_load_kernel(&scale);
    standin_load_kernel(&offset);
    standin_load_kernel(&stuck);
    if (strcmp(mode, "--spin") == 0)
        spin(NULL);
    say("ready pid=%d", getpid());

    char *line = NULL;
    for (size_t size; getline(&line, &size, stdin) > 0; say("ok")) {
        line[strcspn(line, "\n")] = '\0';
        obey(line);
    }
    say("done");
    return 0;
}
