// Gives the host the threads, mappings, title and children of a real application.
#include "abi.h"
#include "common.h"
#include "host.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void *idle(UNUSED void *argument) {
    for (;;) {
        pause();
        say("interrupted");
    }
    return NULL;
}

static void *busy(UNUSED void *argument) {
    for (;;) {
    }
    return NULL;
}

static void add_threads(const char *count, void *(*body)(void *)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 * 1024);
    pthread_t thread;
    for (int left = atoi(count); left > 0; left--)
        if (pthread_create(&thread, &attributes, body, NULL) != 0)
            fatal("cannot start a thread");
    pthread_attr_destroy(&attributes);
}

void add_idle_threads(char *count) {
    add_threads(count, idle);
}

void add_busy_threads(char *count) {
    add_threads(count, busy);
}

void add_mappings(char *count) {
    // Neighbours differ in protection, or the kernel would merge them.
    for (int left = atoi(count); left > 0; left--)
        if (mmap(NULL, 4096, left % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                 0) == MAP_FAILED)
            fatal("cannot add a mapping: %m");
}

void map_as_data(char *path) {
    int fd = open(path, O_RDONLY);
    if (fd < 0 ||
        mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED)
        fatal("cannot map %s: %m", path);
    close(fd);
}

void load_library(char *path) {
    if (!dlopen(path, RTLD_NOW | RTLD_GLOBAL))
        fatal("%s", dlerror());
}

void set_variable(char *assignment) {
    putenv(strdup(assignment));
}

static char *title_start, *title_end;

void note_title_area(char **argv) {
    char **strings = *environ ? environ : argv;
    while (strings[1])
        strings++;
    title_start = argv[0];
    title_end = *strings + strlen(*strings);
}

// What Python's setproctitle does: the variables move to the heap and their old place is reused.
void set_title(char *title) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = strdup(environ[i]);
    environ = copy;
    strncpy(title_start, title, (size_t)(title_end - title_start));
    prctl(PR_SET_NAME, title);
}

const char *own_path(void) {
    static char path[PATH_MAX];
    if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
        fatal("cannot read /proc/self/exe: %m");
    return path;
}

// The child's stdin is a socket to the parent: it sends a byte when ready, and sees the end of
// input when the parent is gone. Returns true in the child.
static bool fork_child(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        fatal("cannot make a socket pair: %m");
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDIN_FILENO);
        close(ends[0]);
        close(ends[1]);
        return true;
    }
    close(ends[1]);
    char ready;
    if (child < 0 || read(ends[0], &ready, 1) != 1)
        fatal("the child did not start");
    say("child %d", child);
    return false;
}

void fork_only(UNUSED char *unused) {
    if (fork_child()) {
        char byte = 0;
        _exit(write(STDIN_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) != 0);
    }
}

static pid_t doomed;
static int lifeline[2];

void fork_doomed(UNUSED char *unused) {
    if (pipe(lifeline) != 0 || (doomed = fork()) < 0)
        fatal("cannot fork: %m");
    close(lifeline[doomed == 0]);
    char byte;
    if (doomed == 0)
        exit(7 + (int)read(lifeline[0], &byte, 1));
}

void reap_doomed(UNUSED char *unused) {
    int status = -1;
    close(lifeline[1]);
    waitpid(doomed, &status, 0);
    say("status %d", status);
}

void start_worker(char *words) {
    if (!fork_child())
        return;
    char *argv[64] = {(char *)own_path(), "--child"};
    size_t count = 2;
    for (char *word = strtok(words, " "); word && count < LENGTH(argv) - 1;
         word = strtok(NULL, " ")) {
        if (count == 2 && strchr(word, '='))
            putenv(word);
        else
            argv[count++] = word;
    }
    execv(argv[0], argv);
    fatal("cannot exec %s: %m", argv[0]);
}
