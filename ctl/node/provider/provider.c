#include "capture/snapshot/snapshot.h"
#include "ctl/node/provider/parts.h"
#include "dataplane/base/clock.h"

struct provider *provider_new(const struct provider_options *options)
{
    struct provider *provider = g_new0(struct provider, 1);
    provider->options = *options;
    provider->own_board = BOARD_INITIALIZER;
    if (options->board == NULL)
        provider->options.board = &provider->own_board;
    provider->waker = waker_new();
    lane_set_user(options->lane, provider->waker);
    return provider;
}

static void stop_reading(struct provider *provider)
{
    g_clear_pointer(&provider->prints, prints_free);
    g_clear_pointer(&provider->reader, pg_close);
    g_clear_pointer(&provider->offer, offer_release);
    g_clear_pointer(&provider->catalogs, pg_close);
    g_clear_pointer(&provider->facts, json_decref);
    buffer_free(&provider->content);
}

static void let_go(struct provider *provider)
{
    stop_reading(provider);
    provider_withdraw(provider);
}

static bool send_step(struct provider *provider, enum load_step step, struct slice content,
                      struct error *error)
{
    if (!lane_await_room(provider->options.lane, provider->options.database->halt))
        return fail(error, ERROR_UNAVAILABLE, "the request was cancelled");
    lane_send(provider->options.lane,
              load_message_new(&(struct load_message){step, provider->request, content}));
    return true;
}

/* One row may be far larger than a message. */
bool provider_send(struct provider *provider, enum load_step step, struct error *error)
{
    struct reader content = reader_of(buffer_slice(&provider->content));
    size_t limit = step == LOAD_ROWS ? 2 * (size_t)LOAD_CHUNK_SIZE : SIZE_MAX;
    bool sent = true;
    do
        sent = send_step(provider, step, read_slice(&content, MIN(content.left, limit)), error);
    while (sent && content.left > 0);
    buffer_reset(&provider->content);
    return sent;
}

/* Its own failures are of no account. */
struct pg *provider_explain_delay(struct provider *provider, struct pg *waiting)
{
    struct error error;
    struct pg *pg = pg_connect(provider->options.database, PG_MODE_SQL, "survey", &error);
    g_autofree char *blocker = pg != NULL ? snapshot_blocker(pg, waiting, &error) : NULL;
    if (blocker != NULL && blocker[0] != '\0')
        send_step(provider, LOAD_DELAYED, (struct slice){(uint8_t *)blocker, strlen(blocker) + 1},
                  &error);
    return pg;
}

static bool obey(struct provider *provider, const struct load_message *request, struct error *error)
{
    struct reader content = reader_of(request->content);
    if (request->step > LOAD_CANCEL)
        return provider_supply(provider, request->step, &content, error);
    if (request->step == LOAD_PORTRAIT || request->step == LOAD_BACKLOG)
        return provider_hand_over(provider, request->step, request->content, error);
    if (request->step > LOAD_SURVEY && request->step < LOAD_CANCEL)
        return provider_describe(provider, request->step, request->content, error);
    let_go(provider);
    if (request->step == LOAD_CANCEL || provider_survey(provider, &content, error))
        return true;
    provider_withdraw(provider);
    return false;
}

static void answer(struct provider *provider, const struct message *message)
{
    struct load_message request = {0};
    struct error error;
    bool readable = load_message_read(message, &request, &error);
    provider->request = request.request;
    provider->culprit = LOAD_NO_TABLE;
    if (readable && obey(provider, &request, &error))
        return;
    stop_reading(provider); /* Its connection may be in the middle of a COPY. */
    put_u8(&provider->content, (uint8_t)error.kind);
    put_u32(&provider->content, provider->culprit);
    put_string(&provider->content, error.text);
    provider_send(provider, LOAD_FAILED, &error);
}

static void *provide(void *argument)
{
    struct provider *provider = argument;
    const struct halt *halt = provider->options.database->halt;
    while (!halt_raised(halt)) {
        g_autoptr(message_handle) message = NULL;
        if (lane_await(provider->options.lane, halt, NEVER, &message) == LANE_MESSAGE)
            answer(provider, message);
        else
            let_go(provider);
    }
    let_go(provider);
    return NULL;
}

void provider_start(struct provider *provider)
{
    thread_start(&provider->thread, "provider", provide, provider);
}

void provider_stop(struct provider *provider)
{
    thread_join(&provider->thread);
}

void provider_free(struct provider *provider)
{
    waker_free(provider->waker);
    json_decref(provider->sequences);
    g_free(provider);
}
