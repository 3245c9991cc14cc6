/* librdkafka queues, batches and retries on threads of its own. It calls back only from within
 * rd_kafka_poll and rd_kafka_flush, so all that is here belongs to the sink's one thread.
 *
 * An outage fails nothing. The producer keeps its identity and waits, so that the brokers can drop
 * what it repeats; a new producer would start from the stored position, and they could not. Refused
 * credentials are waited out likewise, and only the health says that they need an operator.
 *
 * A message that a broker refuses for good ends the producer, by the gapless guarantee, before any
 * later one of its partition is stored. It stays unacknowledged, so `settle` never succeeds again.
 */
#include "apply/sink/kafka.h"

#include <glib.h>
#include <inttypes.h>

#include "apply/sink/kafka_errors.h"
#include "apply/sink/kafka_settings.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/runtime/secret.h"
#include "dataplane/runtime/thread.h"

#define HALT_GRACE (2 * SECOND)
/* A wait that is shorter, as for a new leader, is not worth an operator's notice. */
#define PATIENCE (2 * SECOND)

enum {
    WAIT_MILLISECONDS = 50,
    QUESTION_MILLISECONDS = 250,
    CLOSE_SECONDS = 1,
    WRITES_BETWEEN_POLLS = 64,
};

struct topic {
    rd_kafka_topic_t *handle;
    uint64_t unacknowledged;
    GArray *newest; /* Without idempotence: each partition's highest acknowledged serial number. */
};

struct kafka {
    struct sink interface;
    struct kafka_options options; /* With the settings as they were fetched. */
    const char *const *forms;
    uint64_t next_fetch;
    rd_kafka_t *producer;
    bool idempotent;
    GHashTable *topics; /* By name. librdkafka would search a list for each message. */

    uint64_t written; /* Also the last message's serial number. */
    uint64_t acknowledged;
    uint64_t grace_spent;

    struct error failure;                 /* It is final. */
    struct kafka_refusal largest_refused; /* Borrows from the next, and from `topics`. */
    struct buffer refused_key;

    struct error trouble; /* With connections. It may pass. */
    bool is_login_new;    /* It has been renewed in that trouble. */
    uint64_t waiting_since;
    uint64_t acknowledged_at_review;
    uint64_t next_question;
    bool complained; /* The health has a problem of ours. */
};

static bool is_settled(const struct kafka *kafka)
{
    return kafka->acknowledged == kafka->written;
}

static bool is_sound(const struct kafka *kafka, struct error *error)
{
    if (kafka->failure.kind == ERROR_NONE)
        return true;
    *error = kafka->failure;
    return false;
}

/* A broker refuses a whole batch. If that is for its size, the largest message is the one to name.
 */
static void note_refusal(struct kafka *kafka, const rd_kafka_message_t *message)
{
    struct kafka_refusal *largest = &kafka->largest_refused;
    const char *topic = rd_kafka_topic_name(message->rkt);
    size_t size = message->key_len + message->len;
    bool first = kafka->failure.kind == ERROR_NONE;
    if (!first && (message->err != largest->code || strcmp(topic, largest->topic) != 0))
        return;
    if (first || size > largest->size) {
        buffer_reset(&kafka->refused_key);
        put_bytes(&kafka->refused_key, message->key, message->key_len);
        *largest = (struct kafka_refusal){
            .code = message->err, .topic = topic, .size = size, .by_broker = true};
        if (message->key_len > 0)
            largest->key = buffer_slice(&kafka->refused_key);
    }
    largest->in_batch = !first;
    kafka_explain_refusal(largest, &kafka->failure);
}

/* Even with one request in flight, librdkafka has the next one ready, and sends it before it
 * retries the first. Only an idempotent producer's broker would refuse that. */
static bool was_overtaken(struct topic *topic, const rd_kafka_message_t *message)
{
    unsigned partition = (unsigned)message->partition;
    if (topic->newest == NULL)
        topic->newest = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    if (partition >= topic->newest->len)
        g_array_set_size(topic->newest, partition + 1);
    uint64_t *newest = &g_array_index(topic->newest, uint64_t, partition);
    uint64_t serial = (uintptr_t)message->_private;
    *newest = MAX(*newest, serial);
    return serial < *newest;
}

static void on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *context)
{
    (void)producer;
    struct kafka *kafka = context;
    const char *name = rd_kafka_topic_name(message->rkt);
    struct topic *topic = g_hash_table_lookup(kafka->topics, name);
    if (message->err == RD_KAFKA_RESP_ERR__PURGE_QUEUE)
        return; /* It follows from another error, which is reported too. */
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
        note_refusal(kafka, message);
    } else if (kafka->idempotent || !was_overtaken(topic, message)) {
        kafka->acknowledged++;
        topic->unacknowledged--;
    } else if (kafka->failure.kind == ERROR_NONE) {
        fail(&kafka->failure, ERROR_UNAVAILABLE,
             "a retried message for topic %s was overtaken, so the latest messages are sent again "
             "in order; kafka.enable.idempotence = true prevents that",
             name);
    }
}

static void note_fatal_error(struct kafka *kafka)
{
    char reason[512];
    rd_kafka_resp_err_t code = rd_kafka_fatal_error(kafka->producer, reason, sizeof reason);
    /* The report on the refused message comes next, and tells more. */
    if (code == RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE || kafka->failure.kind != ERROR_NONE)
        return;
    g_autofree char *masked = kafka_mask_secrets(kafka->options.settings, reason);
    kafka_explain_fatal(code, masked, &kafka->failure);
}

static void on_error(rd_kafka_t *producer, int code, const char *reason, void *context)
{
    (void)producer;
    struct kafka *kafka = context;
    if (code == RD_KAFKA_RESP_ERR__FATAL) {
        note_fatal_error(kafka);
        return;
    }
    bool first = kafka->trouble.kind == ERROR_NONE;
    if (first && is_settled(kafka))
        kafka->waiting_since = clock_now();
    struct error trouble;
    g_autofree char *masked = kafka_mask_secrets(kafka->options.settings, reason);
    kafka_explain_connection(code, masked, &trouble);
    /* Neither a count of brokers nor one that is merely down may hide a more telling cause. */
    if (first || trouble.kind == ERROR_OPERATOR ||
        (kafka->trouble.kind != ERROR_OPERATOR && code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN))
        kafka->trouble = trouble;
}

static void on_log(const rd_kafka_t *producer, int level, const char *facility, const char *text)
{
    (void)level;
    const struct kafka *kafka = rd_kafka_opaque(producer);
    /* It lists the settings, and may cut a secret where the mask would not know it. */
    if (strcmp(facility, "CONF") == 0)
        return;
    const struct health *health = kafka->options.health;
    g_autofree char *masked = kafka_mask_secrets(kafka->options.settings, text);
    log_debug("kafka_client", health != NULL ? health_subject(health) : kafka->options.client,
              "%s: %s", facility, masked);
}

static rd_kafka_resp_err_t ask_brokers(struct kafka *kafka, int milliseconds)
{
    const struct rd_kafka_metadata *answer = NULL;
    rd_kafka_resp_err_t code = rd_kafka_metadata(kafka->producer, 0, NULL, &answer, milliseconds);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        rd_kafka_metadata_destroy(answer);
    return code;
}

static gboolean is_waiting(void *name, void *topic, void *context)
{
    (void)name;
    (void)context;
    return ((const struct topic *)topic)->unacknowledged > 0;
}

static void complain(struct kafka *kafka)
{
    struct error problem = kafka->trouble;
    if (problem.kind == ERROR_NONE) {
        const struct topic *topic = g_hash_table_find(kafka->topics, is_waiting, NULL);
        fail(&problem, ERROR_UNAVAILABLE,
             "Kafka at %s does not acknowledge messages for topic %s; check that the topic exists, "
             "and that its partitions have leaders and enough replicas in sync",
             kafka->options.brokers, rd_kafka_topic_name(topic->handle));
    }
    health_set(kafka->options.health, &problem);
    kafka->complained = true;
}

/* For g_strfreev; NULL on failure. */
static char **fetch_settings(const char *const *forms, const struct halt *halt, struct error *error)
{
    g_autoptr(GStrvBuilder) settings = g_strv_builder_new();
    for (; forms != NULL && forms[0] != NULL; forms += 2) {
        g_autofree char *value = secret_fetch(forms[1], halt, error);
        if (value == NULL) {
            fail_within(error, "`kafka.%s`", forms[0]);
            return NULL;
        }
        g_strv_builder_add_many(settings, forms[0], value, NULL);
    }
    return g_strv_builder_end(settings);
}

static const char *value_of(const char *const *settings, const char *name)
{
    for (; settings[0] != NULL; settings += 2) {
        if (strcmp(settings[0], name) == 0)
            return settings[1];
    }
    return NULL;
}

/* librdkafka connects by itself, so a refusal is the first that we hear of a connection. */
static void renew_login(struct kafka *kafka)
{
    struct error ignored; /* The refusal is on show. */
    char **settings = fetch_settings(kafka->forms, kafka->options.halt, &ignored);
    kafka->next_fetch = clock_now() + SECOND;
    if (settings == NULL)
        return;
    bool is_new = !g_strv_equal((const char *const *)settings, kafka->options.settings);
    g_strfreev((char **)kafka->options.settings);
    kafka->options.settings = (const char *const *)settings;
    const char *user = value_of(kafka->options.settings, "sasl.username");
    const char *password = value_of(kafka->options.settings, "sasl.password");
    if (user == NULL || password == NULL || !is_new)
        return;
    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(kafka->producer, user, password));
    /* Each broker is tried again in its own time, and the old refusal says nothing of that. */
    kafka->is_login_new = true;
    fail(&kafka->trouble, ERROR_UNAVAILABLE,
         "Kafka at %s has refused the earlier login, and is being tried with the new one",
         kafka->options.brokers);
}

/* Takes in librdkafka's reports, and brings the health up to date. */
static void review(struct kafka *kafka)
{
    rd_kafka_poll(kafka->producer, 0);
    if (kafka->failure.kind != ERROR_NONE)
        return;
    uint64_t now = clock_now();
    bool alive = kafka->acknowledged != kafka->acknowledged_at_review;
    kafka->acknowledged_at_review = kafka->acknowledged;
    bool troubled = kafka->trouble.kind != ERROR_NONE;
    /* librdkafka keeps quiet for a while about a refusal that is like the last. */
    kafka->is_login_new &= troubled;
    if ((kafka->trouble.kind == ERROR_OPERATOR || kafka->is_login_new) && now >= kafka->next_fetch)
        renew_login(kafka);
    /* librdkafka does not say when a broker is back, and with nothing to send we would not see it.
     */
    if (!alive && troubled && is_settled(kafka) && now >= kafka->next_question) {
        alive = ask_brokers(kafka, QUESTION_MILLISECONDS) == RD_KAFKA_RESP_ERR_NO_ERROR;
        kafka->next_question = now + SECOND;
    }
    if (alive) {
        kafka->waiting_since = now;
        /* While some messages wait, theirs may be the broker that is in trouble. */
        if (is_settled(kafka))
            kafka->trouble.kind = ERROR_NONE;
        if (kafka->complained)
            health_clear(kafka->options.health);
        kafka->complained = false;
    } else if ((troubled || !is_settled(kafka)) && now - kafka->waiting_since >= PATIENCE) {
        complain(kafka);
    }
}

/* Returns false if there is no point in waiting any more. */
static bool wait_a_moment(struct kafka *kafka, struct error *error)
{
    if (!is_sound(kafka, error))
        return false;
    if (kafka->grace_spent >= HALT_GRACE)
        return fail(error, ERROR_UNAVAILABLE,
                    "stopping before Kafka has acknowledged %" PRIu64
                    " messages, which the next start sends again",
                    kafka->written - kafka->acknowledged);
    bool halted = halt_raised(kafka->options.halt);
    uint64_t start = clock_now();
    rd_kafka_flush(kafka->producer, WAIT_MILLISECONDS);
    if (halted)
        kafka->grace_spent += clock_now() - start;
    review(kafka);
    return true;
}

static void free_topic(void *item)
{
    struct topic *topic = item;
    rd_kafka_topic_destroy(topic->handle);
    if (topic->newest != NULL)
        g_array_unref(topic->newest);
    g_free(topic);
}

/* The broker's own rule. It would refuse the name only after later messages had gone out. */
static bool is_topic_name(const char *name)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");
    return length > 0 && length <= TOPIC_NAME_LIMIT && name[length] == '\0' &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static struct topic *find_topic(struct kafka *kafka, const char *name, struct error *error)
{
    struct topic *topic = g_hash_table_lookup(kafka->topics, name);
    if (topic != NULL)
        return topic;
    bool valid = is_topic_name(name);
    rd_kafka_topic_t *handle = valid ? rd_kafka_topic_new(kafka->producer, name, NULL) : NULL;
    if (handle == NULL) {
        rd_kafka_resp_err_t code =
            valid ? rd_kafka_last_error() : RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION;
        kafka_explain_refusal(&(struct kafka_refusal){.code = code, .topic = name}, error);
        return NULL;
    }
    topic = g_new0(struct topic, 1);
    topic->handle = handle;
    g_hash_table_insert(kafka->topics, g_strdup(name), topic);
    return topic;
}

/* Not by rd_kafka_produceva, which in our versions frees the headers twice when it fails. */
static rd_kafka_resp_err_t produce(struct kafka *kafka, const struct topic *topic,
                                   const struct record *record)
{
    rd_kafka_headers_t *headers = NULL;
    if (record->header_name != NULL) {
        headers = rd_kafka_headers_new(1);
        rd_kafka_header_add(headers, record->header_name, -1, record->header.bytes,
                            (ssize_t)record->header.size);
    }
    rd_kafka_resp_err_t code = rd_kafka_producev(
        kafka->producer, RD_KAFKA_V_RKT(topic->handle), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_KEY(record->key.bytes, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.bytes, record->value.size),
        RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE((void *)(uintptr_t)(kafka->written + 1)),
        RD_KAFKA_V_END);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && headers != NULL)
        rd_kafka_headers_destroy(headers);
    return code;
}

static bool kafka_write(struct sink *sink, const struct record *record, struct error *error)
{
    struct kafka *kafka = (struct kafka *)sink;
    if (kafka->written % WRITES_BETWEEN_POLLS == 0 && !is_settled(kafka))
        review(kafka);
    struct topic *topic = is_sound(kafka, error) ? find_topic(kafka, record->topic, error) : NULL;
    if (topic == NULL)
        return false;
    rd_kafka_resp_err_t code;
    /* After a fatal error, the wait is for the report of its cause. */
    while ((code = produce(kafka, topic, record)) == RD_KAFKA_RESP_ERR__FATAL ||
           (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && !is_settled(kafka)))
        if (!wait_a_moment(kafka, error))
            return false;
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        struct kafka_refusal refusal = {.code = code,
                                        .topic = record->topic,
                                        .key = record->key,
                                        .size = record->key.size + record->value.size};
        return kafka_explain_refusal(&refusal, error);
    }
    if (is_settled(kafka) && kafka->trouble.kind == ERROR_NONE)
        kafka->waiting_since = clock_now();
    kafka->written++;
    topic->unacknowledged++;
    return true;
}

static bool kafka_flush(struct sink *sink, struct error *error)
{
    struct kafka *kafka = (struct kafka *)sink;
    /* linger.ms is set aside only while this call lasts, so it must last for the broker's thread to
     * wake. If that is too late, the messages go when they would have gone. */
    if (!is_settled(kafka))
        rd_kafka_flush(kafka->producer, 1);
    review(kafka);
    return is_sound(kafka, error);
}

static bool kafka_settle(struct sink *sink, struct error *error)
{
    struct kafka *kafka = (struct kafka *)sink;
    review(kafka);
    while (!is_settled(kafka))
        if (!wait_a_moment(kafka, error))
            return false;
    return true;
}

static void *destroy_producer(void *producer)
{
    rd_kafka_destroy(producer);
    return NULL;
}

/* rd_kafka_destroy stops the sending at once, but then waits for threads that may be deep in a name
 * lookup or a request for a token. It calls nothing back, so it can be left to end by itself. */
static void kafka_close(struct sink *sink)
{
    struct kafka *kafka = (struct kafka *)sink;
    g_hash_table_unref(kafka->topics);
    struct thread closer = {0};
    thread_start(&closer, "kafka close", destroy_producer, kafka->producer);
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += CLOSE_SECONDS;
    if (pthread_timedjoin_np(closer.handle, NULL, &limit) != 0)
        pthread_detach(closer.handle);
    buffer_free(&kafka->refused_key);
    g_strfreev((char **)kafka->options.settings);
    g_free(kafka);
}

static const struct sink_operations operations = {
    .write = kafka_write,
    .flush = kafka_flush,
    .settle = kafka_settle,
    .close = kafka_close,
};

struct sink *kafka_sink_open(const struct kafka_options *options, struct error *error)
{
    g_auto(GStrv) settings = fetch_settings(options->settings, options->halt, error);
    struct kafka_options fetched = *options;
    fetched.settings = (const char *const *)settings;
    rd_kafka_conf_t *configuration = settings != NULL ? kafka_configure(&fetched, error) : NULL;
    if (configuration == NULL)
        return NULL;
    struct kafka *kafka = g_new0(struct kafka, 1);
    kafka->interface.operations = &operations;
    kafka->options = fetched;
    kafka->forms = options->settings;
    kafka->idempotent = kafka_is_idempotent(configuration);
    rd_kafka_conf_set_opaque(configuration, kafka);
    rd_kafka_conf_set_dr_msg_cb(configuration, on_delivery);
    rd_kafka_conf_set_error_cb(configuration, on_error);
    rd_kafka_conf_set_log_cb(configuration, on_log);
    char reason[512];
    /* It blocks every signal in the threads that it starts. */
    kafka->producer = rd_kafka_new(RD_KAFKA_PRODUCER, configuration, reason, sizeof reason);
    if (kafka->producer == NULL) {
        g_autofree char *masked = kafka_mask_secrets(fetched.settings, reason);
        fail(error, ERROR_OPERATOR,
             "the Kafka producer cannot start (%s); check the publication's kafka.* settings and "
             "the files that they name",
             masked);
        rd_kafka_conf_destroy(configuration);
        g_free(kafka);
        return NULL;
    }
    settings = NULL; /* They are the sink's now. */
    rd_kafka_set_log_queue(kafka->producer, NULL);
    kafka->topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_topic);
    return &kafka->interface;
}

/* One refused connection does not end it: a name may have a second address that works. */
static bool await_answer(struct kafka *kafka, uint64_t deadline, struct error *error)
{
    uint64_t span = QUESTION_MILLISECONDS * MILLISECOND;
    for (uint64_t now = clock_now(); now < deadline; now = clock_now()) {
        rd_kafka_resp_err_t code =
            ask_brokers(kafka, (int)(MIN(span, deadline - now) / MILLISECOND) + 1);
        rd_kafka_poll(kafka->producer, code == RD_KAFKA_RESP_ERR_NO_ERROR ? 0 : WAIT_MILLISECONDS);
        if (!is_sound(kafka, error))
            return false;
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
            return true;
        if (kafka->trouble.kind == ERROR_OPERATOR || halt_raised(kafka->options.halt))
            break;
        /* A broker is connected, and may only be far away. */
        if (code == RD_KAFKA_RESP_ERR__TIMED_OUT)
            span = MIN(2 * span, 4 * SECOND);
    }
    if (kafka->trouble.kind == ERROR_NONE) {
        g_autofree char *cause = g_strdup_printf("no answer from %s", kafka->options.brokers);
        return kafka_explain_connection(RD_KAFKA_RESP_ERR__TIMED_OUT, cause, error);
    }
    *error = kafka->trouble;
    return false;
}

bool kafka_probe(const struct kafka_options *options, uint64_t deadline, struct error *error)
{
    struct sink *sink = kafka_sink_open(options, error);
    bool answered = sink != NULL && await_answer((struct kafka *)sink, deadline, error);
    sink_close(sink);
    return answered;
}
