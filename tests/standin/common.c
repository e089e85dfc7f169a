#include "common.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static char *vtext(const char *format, va_list arguments) {
    char *result;
    if (vasprintf(&result, format, arguments) < 0)
        abort();
    return result;
}

static void write_line(int fd, const char *format, va_list arguments) {
    char *line = vtext(format, arguments);
    struct iovec parts[] = {{line, strlen(line)}, {"\n", 1}};
    // Nobody may be listening, and the host must live on regardless.
    ssize_t ignored __attribute__((unused)) = writev(fd, parts, LENGTH(parts));
    free(line);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(STDOUT_FILENO, format, arguments);
    va_end(arguments);
}

void fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(STDERR_FILENO, format, arguments);
    va_end(arguments);
    abort();
}

char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *result = vtext(format, arguments);
    va_end(arguments);
    return result;
}

const char *env_text(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value ? value : fallback;
}

static bool is_made_of(const char *word, const char *characters) {
    return word[strspn(word, characters)] == '\0';
}

static bool is_listed(const char *word, const char *words,
                      int (*compare)(const char *, const char *, size_t)) {
    while (*words) {
        size_t length = strcspn(words, " ");
        if (length == strlen(word) && compare(word, words, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

bool is_one_of(const char *word, const char *words) {
    return is_listed(word, words, strncmp);
}

bool env_flag(const char *name, bool fallback) {
    const char *value = getenv(name);
    if (!value)
        return fallback;
    if (!*value)
        fatal("%s is an empty boolean", name);
    return !is_made_of(value, "0") && !is_listed(value, "off false no n f", strncasecmp);
}

void check_log_level(const char *name) {
    const char *level = env_text(name, "");
    if (!is_made_of(level, "-0123456789") &&
        !is_listed(level, "trace info warning error fatal", strncasecmp))
        fatal("%s has the unknown value '%s'", name, level);
}

char *expand_keys(const char *pattern) {
    char hostname[256] = "", cwd[PATH_MAX], pid[16], ppid[16];
    gethostname(hostname, sizeof hostname - 1);
    snprintf(pid, sizeof pid, "%d", getpid());
    snprintf(ppid, sizeof ppid, "%d", getppid());
    const char *keys[][2] = {{"%hostname%", hostname},
                             {"%pid%", pid},
                             {"%ppid%", ppid},
                             {"%cwd%", getcwd(cwd, sizeof cwd) ? cwd : "."}};
    char *result;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    while (*pattern) {
        size_t i = 0;
        while (i < LENGTH(keys) && strncmp(pattern, keys[i][0], strlen(keys[i][0])) != 0)
            i++;
        if (i < LENGTH(keys)) {
            fputs(keys[i][1], out);
            pattern += strlen(keys[i][0]);
        } else {
            fputc(*pattern++, out);
        }
    }
    fclose(out);
    return result;
}

void wait_at_fifo(const char *path) {
    say("blocked");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        fatal("cannot wait at %s: %m", path);
    close(fd);
}

uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
