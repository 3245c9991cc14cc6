/* Requests that come with a move of the writing role.
 *
 *     LOAD_PORTRAIT  gives that (ctl/node/move/portrait.h)
 *     LOAD_BACKLOG   takes the position to go on "after", and the "incarnation". It gives the items
 * of capture/history/backlog.h, but for notices, each as u32 size, u8 event, and for a beginning
 * u64 position, u32 xid, u64 time, or a change as it is kept in tailrace.exceptions */
#include "apply/plan/source_change.h"
#include "capture/history/backlog.h"
#include "ctl/node/move/portrait.h"
#include "ctl/node/provider/parts.h"
#include "ctl/node/report.h"

static bool send_portrait(struct provider *provider, struct error *error)
{
    const struct provider_options *options = &provider->options;
    g_autofree char *text =
        portrait_read(options->database->state, options->subscription->name, error);
    if (text != NULL)
        put_bytes(&provider->content, text, strlen(text));
    return text != NULL;
}

static bool send_item(void *context, const struct backlog_item *item, struct error *error)
{
    struct provider *provider = context;
    struct buffer *content = &provider->content;
    const struct change *change = item->change;
    if (change != NULL && change_is_notice(change->kind))
        return true;
    put_u32(content, 0);
    size_t start = content->size;
    put_u8(content, (uint8_t)item->event);
    if (item->event == BACKLOG_BEGIN) {
        put_u64(content, item->transaction->position);
        put_u32(content, item->transaction->xid);
        put_u64(content, (uint64_t)item->transaction->commit_time);
    } else if (change != NULL) {
        source_change_encode(&(struct source_change){.table = item->table,
                                                     .kind = change->kind,
                                                     .old_kind = change->old_kind,
                                                     .old_row = change->old_row,
                                                     .new_row = change->new_row},
                             content);
    }
    store_u32(content->bytes + start - sizeof(uint32_t), (uint32_t)(content->size - start));
    return content->size < LOAD_CHUNK_SIZE || provider_send(provider, LOAD_ROWS, error);
}

static bool send_backlog(struct provider *provider, struct slice request, struct error *error)
{
    const struct provider_options *options = &provider->options;
    json_auto_t *asked = json_loadb((const char *)request.bytes, request.size, 0, NULL);
    const struct backlog backlog = {options->queue,
                                    options->subscription->selection,
                                    options->target->name,
                                    member_count(asked, "incarnation"),
                                    member_position(asked, "after"),
                                    .is_followed = false};
    return backlog_walk(&backlog, send_item, provider, error) ||
           fail_within(error, "node %s", options->database->node);
}

bool provider_hand_over(struct provider *provider, enum load_step step, struct slice request,
                        struct error *error)
{
    return (step == LOAD_PORTRAIT ? send_portrait(provider, error)
                                  : send_backlog(provider, request, error)) &&
           provider_send(provider, LOAD_ROWS, error) && provider_send(provider, LOAD_END, error);
}
