/* An example consumer. It prints each message of a queue, and answers those that ask for it, until
 * it gets SIGINT or SIGTERM. Several can share the work.
 *
 *     cc consumer.c $(pkg-config --cflags --libs libtailrace) -o consumer
 *     ./consumer /var/lib/tailrace/west jobs
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <tailrace.h>

enum {
    WAIT_MS = 500
};

static volatile sig_atomic_t is_stopping;

static void stop(int signal_number)
{
    (void)signal_number;
    is_stopping = 1;
}

/* After a crash the message comes again, so this should be safe to do twice. */
static bool work(const struct tailrace_message *message)
{
    return printf("%s\n", (const char *)message->body) >= 0 && fflush(stdout) == 0;
}

/* The answer and the get are one unit, so the asker gets one answer whatever happens. */
static enum tailrace_status handle_one(struct tailrace *connection)
{
    struct tailrace_message message;
    size_t count = 1;
    enum tailrace_status status = tailrace_get(connection, NULL, WAIT_MS, &message, &count);
    if (status != TAILRACE_OK)
        return status;
    if (!work(&message))
        return tailrace_rollback(connection);
    if (message.reply_to[0] != '\0') {
        struct tailrace_message answer = {.body = "done", .size = 4, .correlation = message.id};
        status = tailrace_put(connection, message.reply_to, &answer, 1);
    }
    return status == TAILRACE_OK ? tailrace_commit(connection) : status;
}

int main(int count, char **words)
{
    if (count != 3) {
        fputs("usage: consumer DATA_DIR QUEUE\n", stderr);
        return 2;
    }
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    struct tailrace *connection = NULL;
    const struct tailrace_options options = {.data_dir = words[1], .queue = words[2]};
    bool is_connected = tailrace_connect(&options, &connection) == TAILRACE_OK;
    if (!is_connected)
        fprintf(stderr, "consumer: %s\n", tailrace_error(connection));
    while (is_connected && !is_stopping) {
        enum tailrace_status status = handle_one(connection);
        while (status == TAILRACE_IN_DOUBT && !is_stopping)
            status = tailrace_commit(connection);
        if (status == TAILRACE_OK || status == TAILRACE_EMPTY)
            continue;
        fprintf(stderr, "consumer: %s\n", tailrace_error(connection));
        tailrace_rollback(connection);
        is_connected = status != TAILRACE_DENIED;
    }
    tailrace_close(connection);
    return is_connected ? EXIT_SUCCESS : EXIT_FAILURE;
}
