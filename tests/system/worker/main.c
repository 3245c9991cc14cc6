/* A client of libtailrace for tests to kill.
 *
 *     queue_worker produce DATA_DIR QUEUE NAME COUNT
 *     queue_worker consume DATA_DIR QUEUE DONE_QUEUE LOG
 *
 * A producer puts "NAME-GROUP NUMBER", and goes on from its bookmark when it is started again. A
 * consumer appends each message to the log, and moves it to the other queue. It dies of "poison".
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tailrace.h>
#include <unistd.h>

enum {
    BATCH = 5,
    GROUPS = 23,
    TEXT_SIZE = 64,
    PAUSE_MICROSECONDS = 4000,
    POISONED = 3
};

static struct tailrace *connection;

static enum tailrace_status check(enum tailrace_status status)
{
    if (status != TAILRACE_OK && status != TAILRACE_ROLLED_BACK) {
        fprintf(stderr, "%s\n", tailrace_error(connection));
        _exit(EXIT_FAILURE);
    }
    return status;
}

/* Every third has no group. */
static void produce(const char *queue, const char *name, unsigned long total)
{
    unsigned long done = strtoul(tailrace_bookmark(connection), NULL, 10);
    while (done < total) {
        char bodies[BATCH][2 * TEXT_SIZE];
        char groups[BATCH][TEXT_SIZE];
        struct tailrace_message messages[BATCH];
        size_t count = total - done < BATCH ? total - done : BATCH;
        for (size_t index = 0; index < count; index++) {
            unsigned long number = done + index;
            snprintf(groups[index], TEXT_SIZE, "%s-%lu", name, number % GROUPS);
            snprintf(bodies[index], sizeof bodies[index], "%s %lu",
                     number % 3 != 0 ? groups[index] : name, number);
            messages[index] =
                (struct tailrace_message){.body = bodies[index],
                                          .size = strlen(bodies[index]),
                                          .group = number % 3 != 0 ? groups[index] : NULL};
        }
        char bookmark[TEXT_SIZE];
        snprintf(bookmark, sizeof bookmark, "%lu", done + count);
        if (check(tailrace_put(connection, queue, messages, count)) == TAILRACE_OK &&
            check(tailrace_commit_at(connection, bookmark)) == TAILRACE_OK)
            done += count;
        usleep(PAUSE_MICROSECONDS);
    }
}

static void consume(const char *done_queue, int log)
{
    for (;;) {
        struct tailrace_message messages[BATCH];
        size_t count = BATCH;
        check(tailrace_get(connection, NULL, TAILRACE_FOREVER, messages, &count));
        for (size_t index = 0; index < count; index++) {
            if (strcmp(messages[index].body, "poison") == 0)
                _exit(POISONED);
            dprintf(log, "%s\n", (const char *)messages[index].body);
            messages[index].group = NULL;
        }
        usleep(PAUSE_MICROSECONDS / 2);
        if (check(tailrace_put(connection, done_queue, messages, count)) == TAILRACE_OK)
            check(tailrace_commit(connection));
    }
}

int main(int count, char **words)
{
    if (count != 6)
        return 2;
    int produces = strcmp(words[1], "produce") == 0;
    check(tailrace_connect(&(struct tailrace_options){.data_dir = words[2],
                                                      .queue = produces ? NULL : words[3],
                                                      .name = produces ? words[4] : NULL,
                                                      .patience_ms = TAILRACE_FOREVER},
                           &connection));
    if (produces)
        produce(words[3], words[4], strtoul(words[5], NULL, 10));
    else
        consume(words[4], open(words[5], O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
    tailrace_close(connection);
    return EXIT_SUCCESS;
}
