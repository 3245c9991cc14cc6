#include "ctl/node/schema/image.h"

#include "apply/ddl/fitting.h"
#include "ctl/node/report.h"

enum {
    /* Of about a million columns. */
    ANSWER_SIZE_LIMIT = 1 << 30
};

bool image_request(struct surveyor *surveyor, enum load_step step, json_t *request,
                   struct error *error)
{
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    put_bytes(&surveyor->draft, text, strlen(text));
    return surveyor_request(surveyor, step, error);
}

static bool gather(void *buffer, struct slice bytes, struct error *error)
{
    put_slice(buffer, bytes);
    return ((struct buffer *)buffer)->size <= ANSWER_SIZE_LIMIT ||
           fail(error, ERROR_OPERATOR,
                "the source's schema takes over %d MB to describe; split its "
                "tables among several subscriptions",
                ANSWER_SIZE_LIMIT >> 20);
}

json_t *image_ask(struct surveyor *surveyor, enum load_step step, json_t *request,
                  struct error *error)
{
    struct buffer text = {0};
    bool answered = image_request(surveyor, step, request, error) &&
                    surveyor_pour(surveyor, gather, &text, error);
    json_t *answer = answered ? json_loadb((const char *)text.bytes, text.size, 0, NULL) : NULL;
    buffer_free(&text);
    if (answered && answer == NULL)
        load_fail_malformed(error);
    return answer;
}

json_t *image_poll(struct surveyor *surveyor, bool with_sequences, struct error *error)
{
    return image_ask(surveyor, LOAD_POLL,
                     json_pack("{so*}", "sequences", with_sequences ? json_true() : NULL), error);
}

uint64_t image_ask_digest(struct surveyor *surveyor, struct error *error)
{
    json_auto_t *answer = image_poll(surveyor, false, error);
    return member_count(answer, "digest");
}

void image_free(struct image *image)
{
    if (image != NULL)
        json_decref(image->answer);
    g_free(image);
}

/* At first, whatever the target has by the same name will do. Later it may be one that is to go. */
static bool list_lacking(const struct image *image, struct pg *pg, const struct progress_key *key,
                         bool of_tables, json_t *statements, struct error *error)
{
    json_auto_t *index = roster_read_index(pg, key, error);
    json_auto_t *listing = index != NULL ? facts_list(pg, &(struct facts_query){0}, error) : NULL;
    json_auto_t *present = facts_by_identity(listing);
    const char *object_key = NULL;
    json_t *object = NULL;
    json_object_foreach(image->facts, object_key, object)
    {
        const json_t *entry = json_object_get(index, object_key);
        if (fact_has(object, "outside") || !fitting_needs_dump(object) ||
            (!of_tables && g_str_has_prefix(object_key, "1259:")))
            continue;
        g_autofree char *identity = fact_identity(object);
        if (fact_has(present, identity) ? entry == NULL && json_object_size(index) > 1
                                        : entry == NULL || of_tables)
            json_object_set_new(statements, object_key, json_null());
    }
    return listing != NULL;
}

static bool check_answer(const struct image *image, const struct subscription_config *subscription,
                         struct error *error)
{
    if (!facts_are_sound(image->facts) || image->digest == 0)
        return load_fail_malformed(error);
    return strcmp(member_text(image->answer, "definition"), subscription->definition) == 0 ||
           fail(error, ERROR_UNAVAILABLE, "node %s has other tables in this subscription",
                subscription->source->name);
}

struct image *image_fetch(struct surveyor *surveyor, struct pg *pg, const struct progress_key *key,
                          const struct subscription_config *subscription, enum image_kind kind,
                          bool creates, struct error *error)
{
    static const char *const options[] = {"plain", "outline", "sums"};
    g_autoptr(image_handle) image = g_new0(struct image, 1);
    if ((image->answer = image_ask(surveyor, LOAD_FACTS, json_pack("{sb}", options[kind], true),
                                   error)) == NULL)
        return NULL;
    image->facts = json_object_get(image->answer, "facts");
    image->digest = member_count(image->answer, "digest");
    json_auto_t *lacking = json_object();
    if (!check_answer(image, subscription, error) ||
        (creates && !list_lacking(image, pg, key, kind == IMAGE_TO_APPLY, lacking, error)))
        return NULL;
    json_t *rest = image_ask(surveyor, LOAD_STATEMENTS,
                             json_pack("{sO so*}", "statements", lacking, "marks",
                                       kind == IMAGE_TO_APPLY ? json_true() : NULL),
                             error);
    if (rest == NULL)
        return NULL;
    json_object_set_new(image->answer, "rest", rest);
    image->statements = json_object_get(rest, "statements");
    image->fault = fact_text(rest, "fault");
    image->position = member_position(rest, "position");
    image->snapshot = member_text(image->answer, "snapshot");
    image->database = member_text(image->answer, "database");
    image->version = (int)member_count(image->answer, "version");
    image->has_exact_log = member_flag(image->answer, "has_exact_log");
    return g_steal_pointer(&image);
}
