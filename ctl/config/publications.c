#include "ctl/config/publications.h"

#include "apply/sink/kafka.h"
#include "ctl/config/builder.h"
#include "ctl/config/courses.h"
#include "ctl/config/nearest.h"
#include "ctl/config/queues.h"
#include "ctl/procedure/move.h"
#include "dataplane/runtime/secret.h"

#define USUAL_ROTATION_SIZE (UINT64_C(1) << 30)

enum {
    KEPT_FILE_LIMIT = 1000000,
    USUAL_MESSAGE_LIMIT = 64 << 20,
    /* Under the megabyte that a broker takes unless it is told otherwise. */
    USUAL_KAFKA_MESSAGE_LIMIT = 900 << 10,
    LARGEST_MESSAGE_LIMIT = 1 << 30
};

void publication_config_free(void *publication)
{
    struct publication_config *self = publication;
    subscription_config_free(self->flow);
    g_free(self->style.prefix);
    g_free(self->sink.text);
    g_free(self->sink.place);
    g_strfreev(self->sink.settings);
    g_free(self->tables);
    g_free(self->exclude);
    g_free(self->take_over);
    g_free(self->named_source);
    g_free(self);
}

const struct publication_config *config_publication(const struct config *config, const char *name,
                                                    struct error *error)
{
    struct nearest nearest = {.typed = name};
    for (unsigned index = 0; index < config->publications->len; index++) {
        const struct publication_config *publication = config->publications->pdata[index];
        nearest_offer(&nearest, publication->flow->name);
        if (nearest.distance == 0)
            return publication;
    }
    nearest_fail(&nearest, "publication", error);
    return NULL;
}

/* ---- The sink ---- */

/* librdkafka would take a port modulo 65536. */
static bool has_sound_ports(const char *brokers)
{
    g_auto(GStrv) list = g_strsplit(brokers, ",", -1);
    for (char **each = list; *each != NULL; each++) {
        const char *colon = strrchr(g_strstrip(*each), ':');
        if (colon != NULL && strpbrk(colon, "]/") == NULL &&
            !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, NULL, NULL))
            return false;
    }
    return true;
}

static void build_place(struct builder *builder, struct sink_config *sink)
{
    const char *text = builder_required(builder, "sink");
    g_auto(GStrv) parts = g_strsplit(text != NULL ? text : "", ":", 2);
    if (builder->failed)
        return;
    const char *kind = g_strstrip(parts[0]);
    const char *place = parts[1] != NULL ? g_strstrip(parts[1]) : "";
    place += g_str_has_prefix(place, "//") ? 2 : 0;
    if (g_ascii_strcasecmp(kind, "file") == 0 && place[0] != '\0') {
        sink->kind = SINK_FILE;
        sink->place = builder_path(builder, "sink", place);
        sink->text = g_strconcat("file:", sink->place, NULL);
    } else if (g_ascii_strcasecmp(kind, "kafka") == 0 && place[0] != '\0') {
        sink->kind = SINK_KAFKA;
        sink->place = g_strdup(place);
        sink->text = g_strconcat("kafka:", place, NULL);
        builder_require(builder, has_sound_ports(place), "sink",
                        "has a port that is no number from 1 to 65535");
    } else if (g_ascii_strcasecmp(kind, "queue") == 0 && place[0] != '\0') {
        sink->kind = SINK_QUEUE;
        sink->place = g_ascii_strdown(place, -1);
        sink->text = g_strconcat("queue:", sink->place, NULL);
        if (!config_check_destination(builder->config, place, builder->error))
            builder_blame(builder, "sink");
    } else {
        sink->kind = SINK_OUTPUT;
        sink->text = g_strdup("stdout");
        builder_require(builder, g_ascii_strcasecmp(text, "stdout") == 0, "sink",
                        "must be file:PATH, stdout, kafka:HOST:PORT or queue:NAME");
    }
}

static void check_alone(struct builder *builder, const struct publication_config *publication)
{
    const GPtrArray *all = builder->config->publications;
    for (unsigned index = 0; !builder->failed && index + 1 < all->len; index++) {
        const struct publication_config *other = all->pdata[index];
        builder_require(builder,
                        publication->sink.kind == SINK_KAFKA ||
                            publication->sink.kind == SINK_QUEUE ||
                            strcmp(other->sink.text, publication->sink.text) != 0,
                        "sink", "is that of another publication too; give each its own");
    }
}

/* A secret may be known only on the machines that use it. */
static void build_kafka_settings(struct builder *builder, struct sink_config *sink)
{
    g_autoptr(GStrvBuilder) settings = g_strv_builder_new();
    g_autoptr(GList) keys =
        g_list_sort(g_hash_table_get_keys(builder->section->settings), (GCompareFunc)strcmp);
    for (const GList *each = keys; each != NULL && !builder->failed; each = each->next) {
        const char *key = each->data;
        if (!g_str_has_prefix(key, KAFKA_KEY_PREFIX))
            continue;
        builder_require(builder, sink->kind == SINK_KAFKA, key,
                        "is only for `sink = kafka:`; remove it");
        g_autofree char *value = builder_secret(builder, key, &sink->problem);
        g_autofree char *preview = secret_preview(value);
        const char *name = key + strlen(KAFKA_KEY_PREFIX);
        if (preview != NULL && !kafka_check_setting(name, preview, builder->error))
            builder_blame(builder, key);
        else if (value != NULL)
            g_strv_builder_add_many(settings, name, value, NULL);
    }
    sink->settings = g_strv_builder_end(settings);
}

static void build_sink(struct builder *builder, struct publication_config *publication)
{
    struct sink_config *sink = &publication->sink;
    build_place(builder, sink);
    check_alone(builder, publication);
    build_kafka_settings(builder, sink);
    sink->rotation = (struct rotation){
        builder_amount(builder, "rotate_size", USUAL_ROTATION_SIZE, parse_small_limit),
        builder_amount(builder, "rotate_age", 0, parse_span_or_off),
        builder_says(builder, "keep_files", "all")
            ? 0
            : builder_count(builder, "keep_files", KEPT_FILE_LIMIT)};
    if (sink->kind != SINK_FILE)
        builder_forbid(builder,
                       (const char *const[]){"rotate_size", "rotate_age", "keep_files", NULL},
                       "is only for `sink = file:`; remove it");
    if (sink->kind != SINK_QUEUE)
        builder_forbid(builder, (const char *const[]){"group_by", NULL},
                       "is only for `sink = queue:`; remove it");
    if (sink->kind != SINK_KAFKA)
        builder_forbid(builder, (const char *const[]){"tombstones", NULL},
                       "is only for `sink = kafka:`; remove it");
}

/* ---- The messages ---- */

static void build_wrapper(struct builder *builder, struct event_style *style, bool is_usual)
{
    bool can_have = style->format == EVENTS_JSON && !style->by_transaction && !style->only_changed;
    style->has_wrapper = builder_says(builder, "wrapper", "yes") ||
                         (is_usual && can_have && !builder_says(builder, "wrapper", "no"));
    builder_require(
        builder, can_have || !style->has_wrapper, "wrapper",
        style->only_changed
            ? "would have Kafka Connect take the columns that `changed_only` leaves out "
              "for nulls; remove one of them"
            : "is only for `format = json` with `messages = row`; remove it");
}

static uint64_t usual_message_limit(const struct config *config, const struct sink_config *sink)
{
    if (sink->kind != SINK_QUEUE)
        return sink->kind == SINK_KAFKA ? USUAL_KAFKA_MESSAGE_LIMIT : USUAL_MESSAGE_LIMIT;
    const struct topic_rules *topic = rules_find_topic(&config->broker, sink->place);
    uint64_t limit = USUAL_MESSAGE_LIMIT;
    for (char **name = topic != NULL ? topic->subscribers : (char *[]){sink->place, NULL};
         *name != NULL; name++) {
        const struct queue_rules *queue = rules_find_queue(&config->broker, *name);
        limit = queue != NULL ? MIN(limit, queue->max_size) : limit;
    }
    return limit;
}

static void build_style(struct builder *builder, struct publication_config *publication)
{
    static const char *const before_values[] = {"auto", "yes", "no", NULL};
    struct event_style *style = &publication->style;
    bool is_kafka = publication->sink.kind == SINK_KAFKA;
    const char *prefix = builder_optional(builder, "prefix");
    style->prefix = g_strdup(prefix != NULL ? prefix : builder->section->name);
    builder_require(builder,
                    g_regex_match_simple("^[\\w.-]{1,200}$", style->prefix, G_REGEX_RAW, 0),
                    "prefix", "begins topics' names; use up to 200 letters, digits, ., _ and -");
    style->format = builder_says(builder, "format", "xml") ? EVENTS_XML : EVENTS_JSON;
    style->by_transaction = builder_says(builder, "messages", "transaction");
    style->message_limit =
        builder_amount(builder, "message_limit",
                       usual_message_limit(builder->config, &publication->sink), parse_small_size);
    builder_require(builder, style->message_limit <= LARGEST_MESSAGE_LIMIT, "message_limit",
                    "can be at most 1GB");
    if (!style->by_transaction)
        builder_forbid(builder, (const char *const[]){"message_limit", NULL},
                       "is only for `messages = transaction`; remove it");
    style->value_choices =
        (builder_says(builder, "decimals", "string") ? VALUES_DECIMAL_STRINGS : 0U) |
        (builder_says(builder, "exact_values", "yes") ? VALUES_EXACT : 0U);
    style->only_changed = builder_says(builder, "changed_only", "yes");
    style->before_values = builder_choice(builder, "before_values", before_values);
    if (style->only_changed && style->before_values == BEFORE_AS_LOGGED)
        style->before_values = BEFORE_NEVER;
    style->names_partitions = builder_says(builder, "partitions", "own");
    style->drops_truncates = builder_says(builder, "truncates", "no");
    style->announces_schemas = builder_says(builder, "schema_messages", "yes");
    if (style->by_transaction)
        builder_forbid(builder, (const char *const[]){"group_by", NULL},
                       "is only for `messages = row`; remove it");
    style->has_keys =
        (is_kafka || builder_says(builder, "group_by", "row")) && !style->by_transaction;
    style->has_tombstones = is_kafka && !builder_says(builder, "tombstones", "no");
    build_wrapper(builder, style, is_kafka);
    publication->heartbeat = builder_amount(builder, "heartbeat_messages", 0, parse_span_or_off);
}

/* ---- Its source ---- */

static void build_following(struct builder *builder, struct publication_config *publication)
{
    const char *name = builder_optional(builder, "follows");
    publication->stays = name != NULL && g_ascii_strcasecmp(name, "none") == 0;
    if (name == NULL || publication->stays)
        return;
    const struct subscription_config *subscription =
        config_subscription(builder->config, name, builder->error);
    if (subscription == NULL) {
        builder_blame(builder, "follows");
        return;
    }
    builder_require(builder,
                    subscription->policy.mode == MODE_ONE_WAY &&
                        subscription_has_node(subscription, publication->flow->source),
                    "follows", "must name a one-way subscription that its `source` is in");
    publication->named_follows = subscription;
}

void build_publication(struct builder *builder)
{
    struct publication_config *publication = g_new0(struct publication_config, 1);
    g_ptr_array_add(builder->config->publications, publication);
    struct subscription_config *flow = publication->flow = build_flow(builder);
    struct error ignored;
    builder_require(builder, config_subscription(builder->config, flow->name, &ignored) == NULL,
                    "[publication]", "has the name of a subscription; give it another");
    flow->publication = publication;
    flow->ddl = DDL_IGNORE;
    build_sink(builder, publication);
    build_style(builder, publication);
    flow->mappings.whole_rows = flow->mappings.for_events = true;
    flow->mappings.needs_old_rows =
        publication->style.before_values == BEFORE_ALWAYS || publication->style.only_changed;
    publication->tables = g_strdup(builder_optional(builder, "tables"));
    publication->exclude = g_strdup(builder_optional(builder, "exclude"));
    publication->begins_with_snapshot = builder_says(builder, "snapshot", "initial");
    publication->take_over = g_strdup(builder_optional(builder, "take_over"));
    builder_require(builder, publication->take_over == NULL || !publication->begins_with_snapshot,
                    "take_over",
                    "goes on where the slot stands, so leave out `snapshot = initial`");
    publication->named_source = g_strdup(flow->source != NULL ? flow->source->name : NULL);
    if (!builder->failed)
        build_following(builder, publication);
}

/* ---- Moves ---- */

/* On a node that has only ever been a target, a publication is a cascade, and stays. */
static bool has_led(const struct config *config, const struct subscription_config *subscription,
                    const char *node)
{
    const struct member *member = course_member(&subscription->course, node);
    const struct section *section =
        sections_find(config->sections, SECTION_SUBSCRIPTION, subscription->name);
    return strcmp(subscription->source->name, node) == 0 || (member != NULL && member->has_led) ||
           (member == NULL && g_ascii_strcasecmp(section_get(section, "source")->value, node) == 0);
}

static const struct subscription_config *
choose_followed(const struct config *config, const struct publication_config *publication)
{
    const struct subscription_config *chosen = NULL;
    for (unsigned index = 0; index < config->subscriptions->len; index++) {
        const struct subscription_config *each = config->subscriptions->pdata[index];
        if ((publication->named_follows != NULL && each != publication->named_follows) ||
            subscription_is_irreversible(each) != NULL ||
            !has_led(config, each, publication->named_source))
            continue;
        if (selection_is_whole(each->selection) ||
            strcmp(selection_text(each->selection), selection_text(publication->flow->selection)) ==
                0)
            return each;
        chosen = chosen != NULL ? chosen : each;
    }
    return chosen;
}

static void follow_course(const struct config *config, struct publication_config *publication)
{
    const struct subscription_config *followed = publication->follows =
        publication->stays ? NULL : choose_followed(config, publication);
    if (followed == NULL)
        return;
    struct error ignored;
    const struct course *course = &followed->course;
    const struct node_config *home =
        course->is_for_good ? config_node(config, course->home, &ignored) : NULL;
    publication->flow->source = home != NULL ? home : followed->source;
    if (course_is_heir_apparent(course, course->move.heir))
        publication->heir = config_node(config, course->move.heir, &ignored);
}

void publications_follow_courses(struct config *config)
{
    for (unsigned index = 0; index < config->publications->len; index++)
        follow_course(config, config->publications->pdata[index]);
}
