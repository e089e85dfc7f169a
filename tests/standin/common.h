// What every part of the stand-in shares: output, settings, paths and time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

// Prints a line on stdout in one write, so that threads and processes do not mix theirs.
PRINTF_LIKE void say(const char *format, ...);

// Prints a line on stderr and aborts, as ROCm does on a fatal error.
PRINTF_LIKE __attribute__((noreturn)) void fatal(const char *format, ...);

// Formats into a string that the caller frees.
PRINTF_LIKE char *text(const char *format, ...);

const char *env_text(const char *name, const char *fallback);

// Reads a boolean by ROCm's rules. An empty value is fatal.
bool env_flag(const char *name, bool fallback);

// Whether `word` is among the space-separated `words`.
bool is_one_of(const char *word, const char *words);

// Aborts if the variable holds neither a number nor a known level.
void check_log_level(const char *name);

// Replaces %hostname%, %pid%, %ppid% and %cwd%, into a string that the caller frees.
char *expand_keys(const char *pattern);

// Prints "blocked", then waits until someone opens the FIFO at `path` for writing.
void wait_at_fifo(const char *path);

uint64_t monotonic_ns(void);
