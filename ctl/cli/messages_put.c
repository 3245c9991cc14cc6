/* `queue put`. Lines are committed as they come, so a failure says how far it got. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "ctl/cli/messages.h"
#include "ctl/config/values.h"
#include "dataplane/base/clock.h"

enum {
    READ_SIZE = 1 << 20,
    BATCH_COUNT = 10000,
    ROLLBACK_LIMIT = 10,
};

struct putting {
    struct delivery *delivery;
    struct tailrace_message model;
    GArray *batch;
};

static bool read_model(const struct delivery *delivery, struct tailrace_message *model)
{
    const struct invocation *invocation = delivery->invocation;
    struct error *error = &delivery->outcome->error;
    uint64_t priority = 0;
    uint64_t span = 0;
    if (!delivery_read_number(delivery, "priority", invocation->priority, TAILRACE_TOP_PRIORITY,
                              &priority))
        return false;
    if (invocation->expiry != NULL && !parse_span(invocation->expiry, &span, error))
        return fail_within(error, "--expiry");
    *model =
        (struct tailrace_message){.id = invocation->id,
                                  .correlation = invocation->correlation,
                                  .reply_to = invocation->reply_to,
                                  .group = invocation->group,
                                  .priority = (unsigned)priority,
                                  .flags = invocation->non_persistent ? TAILRACE_NON_PERSISTENT : 0,
                                  .lifetime_ms = span / MILLISECOND};
    return true;
}

static bool fail_at(struct delivery *delivery, enum tailrace_status status, size_t in_doubt)
{
    struct error *error = &delivery->outcome->error;
    delivery_fail(delivery, status);
    if (status == TAILRACE_IN_DOUBT)
        return fail(error, error->kind,
                    "messages %" PRIu64 " to %" PRIu64 " are in doubt, and all before them were "
                    "put: %s",
                    delivery->count + 1, delivery->count + in_doubt, error->text);
    return delivery->count == 0
               ? false
               : fail(error, error->kind,
                      "message %" PRIu64 " and those after it were not put, but all before it "
                      "were: %s",
                      delivery->count + 1, error->text);
}

static bool send_batch(struct putting *putting)
{
    struct delivery *delivery = putting->delivery;
    unsigned rollbacks = 0;
    for (size_t done = 0; done < putting->batch->len;) {
        size_t count = putting->batch->len - done;
        enum tailrace_status status =
            client_put_some(delivery->connection, delivery->queue,
                            &g_array_index(putting->batch, struct tailrace_message, done), &count);
        if (status == TAILRACE_OK)
            status = tailrace_commit(delivery->connection);
        if (status == TAILRACE_ROLLED_BACK && ++rollbacks < ROLLBACK_LIMIT)
            continue;
        if (status != TAILRACE_OK)
            return fail_at(delivery, status, count);
        done += count;
        delivery->count += count;
    }
    g_array_set_size(putting->batch, 0);
    return true;
}

static bool add_message(struct putting *putting, const void *body, size_t size)
{
    struct tailrace_message message = putting->model;
    message.body = body;
    message.size = size;
    g_array_append_val(putting->batch, message);
    return putting->batch->len < BATCH_COUNT || send_batch(putting);
}

/* Takes the whole lines off the front of the input, and at its end the rest. A line that is already
 * too long is sent as it is, to be refused. */
static bool put_lines(struct putting *putting, struct buffer *input, size_t fresh, bool is_last)
{
    size_t start = 0;
    for (const uint8_t *end;
         (end = memchr(input->bytes + fresh, '\n', input->size - fresh)) != NULL; start = fresh) {
        fresh = (size_t)(end - input->bytes) + 1;
        size_t size = fresh - 1 - start;
        if (!add_message(putting, input->bytes + start, size - (size > 0 && end[-1] == '\r')))
            return false;
    }
    size_t left = input->size - start;
    if (((is_last && left > 0) || left > TAILRACE_SIZE_LIMIT + 1) &&
        !add_message(putting, input->bytes + start, left))
        return false;
    if (!send_batch(putting))
        return false;
    memmove(input->bytes, input->bytes + start, left);
    input->size = left;
    return true;
}

static bool drop_byte_order_mark(struct buffer *input, struct error *error)
{
    if (input->size >= 2 && (load_u16(input->bytes) == 0xFEFF || load_u16(input->bytes) == 0xFFFE))
        return fail(error, ERROR_USAGE,
                    "the input is UTF-16; save it as UTF-8, or pass it through iconv -f utf-16");
    if (input->size >= 3 && memcmp(input->bytes, "\xEF\xBB\xBF", 3) == 0)
        memmove(input->bytes, input->bytes + 3, input->size -= 3);
    return true;
}

static bool put_input(struct putting *putting)
{
    struct error *error = &putting->delivery->outcome->error;
    struct buffer input = {0};
    bool is_sound = true;
    for (ssize_t count = 1, total = 0; is_sound && count > 0; total += count) {
        size_t fresh = input.size;
        count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer_extend(&input, READ_SIZE), READ_SIZE));
        input.size = fresh + (size_t)MAX(count, 0);
        if (count < 0)
            is_sound = fail(error, ERROR_OPERATOR,
                            "cannot read the standard input after %" PRIu64 " messages: %s",
                            putting->delivery->count, strerror(errno));
        else
            is_sound = (total > 0 || drop_byte_order_mark(&input, error)) &&
                       put_lines(putting, &input, fresh, count == 0);
    }
    buffer_free(&input);
    return is_sound;
}

bool delivery_put(struct delivery *delivery)
{
    char **texts = delivery->invocation->arguments + 2;
    g_autoptr(GArray) batch = g_array_new(FALSE, FALSE, sizeof(struct tailrace_message));
    struct putting putting = {delivery, .batch = batch};
    if (texts[0] == NULL && delivery->client >= 0)
        return fail(
            &delivery->outcome->error, ERROR_USAGE,
            "on this socket the messages follow the queue, as in: queue put jobs 'one' 'two'");
    if (!read_model(delivery, &putting.model) ||
        !delivery_connect(delivery, (struct tailrace_options){0}))
        return false;
    /* Of no messages, so that a refusal does not wait for the input. */
    enum tailrace_status status = tailrace_put(delivery->connection, delivery->queue, NULL, 0);
    if (status != TAILRACE_OK)
        return delivery_fail(delivery, status);
    if (texts[0] == NULL)
        return put_input(&putting);
    for (; *texts != NULL; texts++) {
        if (!add_message(&putting, *texts, strlen(*texts)))
            return false;
    }
    return send_batch(&putting);
}
