/* A client whose queue is on another node is that node's *guest*: its own node only passes frames
 * both ways. So a unit is always one node's business, and needs no commit in two phases. */
#include "store/broker/parts.h"

enum {
    PATTERN_LIMIT = 10000
};

void relay_send(struct visit *visit, enum broker_step step, uint64_t mark, struct slice bytes)
{
    uint8_t head[1 + sizeof visit->number] = {(uint8_t)step};
    store_u64(head + 1, visit->number);
    peer_send(step == BROKER_ANSWER ? visit->door : visit->home, mark,
              (struct slice){head, sizeof head}, bytes);
}

static void put_patterns(struct buffer *buffer, char *const *patterns)
{
    for (; patterns != NULL && *patterns != NULL; patterns++)
        put_string(buffer, *patterns);
    put_string(buffer, "");
}

void relay_open(struct visit *visit)
{
    struct buffer body = {0};
    put_string(&body, visit->user);
    put_patterns(&body, visit->grants.puts);
    put_patterns(&body, visit->grants.gets);
    relay_send(visit, BROKER_VISIT, 0, buffer_slice(&body));
    buffer_free(&body);
}

static char **read_patterns(struct reader *body)
{
    g_autoptr(GStrvBuilder) patterns = g_strv_builder_new();
    unsigned count = 0;
    for (const char *pattern; (pattern = read_string(body))[0] != '\0';) {
        body->failed |= ++count > PATTERN_LIMIT;
        g_strv_builder_add(patterns, pattern);
    }
    return g_strv_builder_end(patterns);
}

static bool admit_guest(struct broker *broker, struct peer *sender, uint64_t number,
                        struct reader *body)
{
    struct visit *visit = visit_new(broker, sender, number);
    visit->user = g_strndup(read_string(body), TAILRACE_TEXT_LIMIT);
    visit->grants.puts = read_patterns(body);
    visit->grants.gets = read_patterns(body);
    if (!reader_finished(body))
        visit_dismiss(visit);
    return reader_finished(body);
}

static void pass_answer(struct broker *broker, const struct peer *sender, uint64_t number,
                        struct slice frame)
{
    struct visit *visit = g_hash_table_lookup(broker->visits, &number);
    if (visit == NULL || visit->home != sender || visit->is_over)
        return;
    if (frame.size == 0) {
        visit_dismiss(visit);
        return;
    }
    visit->answer.size = 0;
    put_slice(&visit->answer, frame);
    visit_post(visit, 0);
}

/* What is said to a visit that has just ended is dropped. */
bool relay_hear(struct broker *broker, struct peer *sender, enum broker_step step,
                struct reader *body)
{
    uint64_t number = read_u64(body);
    struct visit *guest = g_hash_table_lookup(sender->guests, &number);
    if (body->failed || step > BROKER_ANSWER || body->left > FRAME_HEAD_SIZE + FRAME_SIZE_LIMIT)
        return false;
    if (step == BROKER_VISIT)
        return guest == NULL && admit_guest(broker, sender, number, body);
    if (step == BROKER_ANSWER) {
        pass_answer(broker, sender, number, read_slice(body, body->left));
    } else if (guest != NULL && step == BROKER_LEAVE) {
        visit_end(guest);
    } else if (guest != NULL) {
        g_autoptr(message_handle) request = message_allocate(body->left);
        memcpy(request->bytes, body->at, body->left);
        visit_hear(guest, request);
    }
    return true;
}

void relays_drop(struct broker *broker, struct peer *peer)
{
    g_autoptr(GList) guests = g_hash_table_get_values(peer->guests);
    for (const GList *guest = guests; guest != NULL; guest = guest->next) {
        ((struct visit *)guest->data)->is_blameless = true;
        visit_end(guest->data);
    }
    g_autoptr(GList) visits = g_hash_table_get_values(broker->visits);
    for (const GList *each = visits; each != NULL; each = each->next) {
        if (((struct visit *)each->data)->home == peer)
            visit_dismiss(each->data);
    }
}
