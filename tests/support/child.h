/* Child processes. None outlives the test, even if the test crashes. A `struct child`, and every
 * string returned here, lasts as long as the process: there is nothing to free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct child_options {
    const char *const *arguments;   /* The first is the program, looked up on PATH. */
    const char *folder;             /* By default, the scratch folder. */
    const char *const *environment; /* Changes to ours: "NAME=value" sets, and "NAME" unsets. */
    const char *input;              /* By default, none. */
    bool as_postgres;               /* If we are root, run as the postgres user. */
    int farewell; /* If it still runs when the test ends, the signal to try before SIGKILL. */
};

enum {
    CHILD_RUNNING = -1
};

struct child;

/* As in child_start(.arguments = STRINGS("sleep", "9")). */
#define child_start(...) child_start_with((struct child_options){__VA_ARGS__})
struct child *child_start_with(struct child_options options);

pid_t child_pid(const struct child *child);

/* The exit status, 128 plus the signal that ended it, or CHILD_RUNNING if the time ran out. */
int child_wait(struct child *child, double seconds);

/* To the child alone. Does nothing once it has been waited for. */
void child_signal(struct child *child, int signal);

/* SIGKILL to it and its descendants. Returns once all have ended. */
void child_kill(struct child *child);

/* What it has written so far to standard output, and to standard error. */
const char *child_output(const struct child *child);
const char *child_errors(const struct child *child);

/* Whether `text` appeared in either, before the child ended or the time ran out. */
bool child_await_text(struct child *child, const char *text, double seconds);

struct child_result {
    int status;
    const char *output;
    const char *errors;
};

/* Runs it to its end. Aborts if that takes ten minutes. */
#define child_run(...) child_run_with((struct child_options){__VA_ARGS__})
struct child_result child_run_with(struct child_options options);

/* The same, but aborts unless the status is 0. Returns the standard output. */
#define child_check(...) child_check_with((struct child_options){__VA_ARGS__})
const char *child_check_with(struct child_options options);

/* Makes a folder that a child started `as_postgres` owns. */
void child_make_postgres_folder(const char *path);

/* Deletes a folder before the process ends, unless TAILRACE_TEST_KEEP=1. */
void child_discard_folder(const char *path);
