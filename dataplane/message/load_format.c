#include "dataplane/message/load_format.h"

struct message *load_message_new(const struct load_message *load)
{
    uint8_t head[1 + sizeof load->request];
    store_u8(head, (uint8_t)load->step);
    store_u64(head + 1, load->request);
    const struct slice parts[] = {{head, sizeof head}, load->content};
    return message_new(MESSAGE_LOAD, parts, G_N_ELEMENTS(parts));
}

bool load_message_read(const struct message *message, struct load_message *load,
                       struct error *error)
{
    if (!message_verify(message, error))
        return false;
    struct reader body = reader_of(message_body(message));
    load->step = read_u8(&body);
    load->request = read_u64(&body);
    load->content = read_slice(&body, body.left);
    return (message_kind(message) == MESSAGE_LOAD && !body.failed) || load_fail_malformed(error);
}

bool load_fail_malformed(struct error *error)
{
    return fail(error, ERROR_OPERATOR, "a load message is malformed; " FIX_SAME_RELEASE);
}
