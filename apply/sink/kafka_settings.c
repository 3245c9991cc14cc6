/* librdkafka has several spellings for a setting and for a value: `acks`, `request.required.acks`
 * and `topic.acks` are one. So a setting is judged by its effect. It is made on top of the
 * defaults, and those that the guarantee rests on are then read back. */
#include "apply/sink/kafka_settings.h"

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    QUEUE_KILOBYTES = 64 * 1024,
    /* A broker remembers so many of a producer's batches, and can tell a repeat of no older one. */
    IN_FLIGHT_LIMIT = 5,
    /* Shorter words of a secret are too likely to stand in a text by chance. */
    SECRET_WORD_SIZE = 6,
};

#define WHY_GAP "later messages would pass one that was given up, so an outage is always waited out"
#define WHY_CODE "it needs code that Tailrace does not have"

static const struct {
    const char *name;
    const char *value;  /* As librdkafka reads it back. */
    const char *reason; /* Why it may not change, or NULL if it may. */
} defaults[] = {
    {"acks", "-1", "unless acks is `all`, a broker's crash loses messages that count as delivered"},
    {"message.timeout.ms", "0", WHY_GAP},
    {"retries", "2147483647", WHY_GAP},
    {"enable.gapless.guarantee", "true", "later messages would pass one that a broker refused"},
    {"queuing.strategy", "fifo", "messages would be sent out of order"},
    {"delivery.report.only.error", "false", "the position moves only by reports of delivery"},
    {"log.queue", "true", "librdkafka's log goes to Tailrace's, at the level `debug`"},
    {"statistics.interval.ms", "0", WHY_CODE},
    {"internal.termination.signal", "0", WHY_CODE},
    {"enable.idempotence", "true", NULL},
    {"max.in.flight", "5", NULL},
    {"partitioner", "murmur2_random", NULL},
    {"socket.nagle.disable", "true", NULL},
    {"socket.keepalive.enable", "true", NULL},
};

/* Patterns of names that librdkafka must not even see: it would load a plugin at once. */
static const struct {
    const char *pattern;
    const char *reason;
} forbidden[] = {
    {"bootstrap.servers", "the brokers are those that the sink names"},
    {"metadata.broker.list", "the brokers are those that the sink names"},
    {"transaction*", "Tailrace does not use Kafka's transactions"},
    {"plugin.library.paths", "a plugin could change or drop messages"},
    {"topic.blacklist", "messages for those topics would wait for ever"},
    {"test.mock.*", "messages would go to a mock cluster, and be lost"},
};

#define USE_CA "give the CA's certificate, as a PEM file, in kafka.ssl.ca.location"
#define USE_NOTHING "remove it, since librdkafka has no such choice"

/* Patterns of the Java client's names. */
static const struct {
    const char *pattern;
    const char *advice;
} java_names[] = {
    {"max.request.size", "use kafka.message.max.bytes"},
    {"buffer.memory", "use kafka.queue.buffering.max.kbytes, which is in kilobytes"},
    {"max.block.ms", "remove it, since the publication waits for as long as Kafka is away"},
    {"send.buffer.bytes", "use kafka.socket.send.buffer.bytes"},
    {"receive.buffer.bytes", "use kafka.socket.receive.buffer.bytes"},
    {"compression.*.level", "use kafka.compression.level"},
    {"*.serializer", "remove it, since the publication's format decides"},
    {"*.converter*", "remove it, since the publication's format decides"},
    {"partitioner.*", "remove it for the Java client's partitions, or see kafka.partitioner"},
    {"interceptor.classes", USE_NOTHING},
    {"sasl.jaas.config", "use kafka.sasl.mechanism, kafka.sasl.username and kafka.sasl.password"},
    {"sasl.*.class", "use kafka.sasl.mechanism: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, GSSAPI, or "
                     "OAUTHBEARER with kafka.sasl.oauthbearer.method = oidc"},
    {"ssl.truststore.*", USE_CA " (`keytool -exportcert -rfc` writes one)"},
    {"ssl.keystore.type", "remove it, and give a PKCS#12 file in kafka.ssl.keystore.location"},
    {"ssl.keystore.key", "use kafka.ssl.key.location, with a PEM file"},
    {"ssl.keystore.certificate.chain", "use kafka.ssl.certificate.location, with a PEM file"},
    {"ssl.protocol", USE_NOTHING},
    {"ssl.enabled.protocols", USE_NOTHING},
    {"producer.*", "write the setting's own name, without `producer.` or `producer.override.`"},
};

bool kafka_is_secret(const char *name)
{
    /* By parts, so that a misspelt name, or one of Java's or of a later librdkafka, counts too. */
    static const char *const parts[] = {
        "password",   "passphrase",   "secret",    "jaas",        "key.pem",
        "ssl_key",    "keystore.key", "user.info", "private.key", "oauthbearer.config",
        "extensions",
    };
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++)
        if (strstr(lower, parts[index]) != NULL)
            return true;
    return false;
}

char *kafka_mask_secrets(const char *const *settings, const char *text)
{
    GString *masked = g_string_new(text);
    for (; settings != NULL && settings[0] != NULL; settings += 2) {
        if (!kafka_is_secret(settings[0]) || settings[1][0] == '\0')
            continue;
        g_string_replace(masked, settings[1], "***", 0);
        /* A parser's complaint quotes only the part that it stopped at. */
        g_auto(GStrv) words = g_strsplit_set(settings[1], " ,\n", -1);
        for (char **word = words; *word != NULL; word++)
            if (strlen(*word) >= SECRET_WORD_SIZE)
                g_string_replace(masked, *word, "***", 0);
    }
    return g_string_free(masked, FALSE);
}

/* Empty if it is not set, and cut if it is long. */
struct reading {
    char text[64];
};

static struct reading read_setting(const rd_kafka_conf_t *configuration, const char *name)
{
    struct reading reading = {0};
    size_t size = sizeof reading.text - 1;
    rd_kafka_conf_get(configuration, name, reading.text, &size);
    return reading;
}

static bool reads_as(const rd_kafka_conf_t *configuration, const char *name, const char *value)
{
    struct reading reading = read_setting(configuration, name);
    return g_ascii_strcasecmp(reading.text, value) == 0;
}

static long read_number(const rd_kafka_conf_t *configuration, const char *name)
{
    struct reading reading = read_setting(configuration, name);
    return strtol(reading.text, NULL, 10);
}

bool kafka_is_idempotent(const rd_kafka_conf_t *configuration)
{
    return reads_as(configuration, "enable.idempotence", "true");
}

static void set_own(rd_kafka_conf_t *configuration, const char *name, const char *value)
{
    char complaint[256];
    if (rd_kafka_conf_set(configuration, name, value, complaint, sizeof complaint) !=
        RD_KAFKA_CONF_OK)
        g_error("librdkafka %s does not take %s: %s", rd_kafka_version_str(), name, complaint);
}

static rd_kafka_conf_t *default_configuration(void)
{
    rd_kafka_conf_t *configuration = rd_kafka_conf_new();
    for (size_t index = 0; index < G_N_ELEMENTS(defaults); index++)
        set_own(configuration, defaults[index].name, defaults[index].value);
    return configuration;
}

/* librdkafka tells this only in the table that its manual is made from. */
static bool is_for_consumers(const char *name)
{
    char *table = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&table, &size);
    if (stream == NULL)
        return false;
    rd_kafka_conf_properties_show(stream);
    g_autofree char *row = g_strdup_printf("\n%-40s |  C  |", name);
    bool found = fclose(stream) == 0 && strstr(table, row) != NULL;
    free(table);
    return found;
}

static bool refuse(struct error *error, const char *name, const char *reason)
{
    return fail(error, ERROR_USAGE, "kafka.%s is refused: %s; remove it", name, reason);
}

static bool check_name(const char *name, struct error *error)
{
    for (size_t index = 0; index < G_N_ELEMENTS(forbidden); index++)
        if (g_pattern_match_simple(forbidden[index].pattern, name))
            return refuse(error, name, forbidden[index].reason);
    for (size_t index = 0; index < G_N_ELEMENTS(java_names); index++)
        if (g_pattern_match_simple(java_names[index].pattern, name))
            return fail(
                error, ERROR_USAGE,
                "kafka.%s is a setting of the Java client, and Tailrace uses librdkafka; %s", name,
                java_names[index].advice);
    /* These take a pointer, and one of them would take the text's address for it. */
    static const char *const hooks[] = {
        "*_cb", "ut_*", "*opaque", "enabled_events", "enable_sasl_queue", "interceptors"};
    for (size_t index = 0; index < G_N_ELEMENTS(hooks); index++)
        if (g_pattern_match_simple(hooks[index], name))
            return refuse(error, name, WHY_CODE);
    if (is_for_consumers(name))
        return refuse(error, name, "it is for consumers, and a publication only produces");
    return true;
}

/* librdkafka would read "16MB" as 16. */
static bool has_lost_its_unit(const rd_kafka_conf_t *configuration, const char *name,
                              const char *value)
{
    size_t digits = strspn(value, "0123456789");
    struct reading reading = read_setting(configuration, name);
    return digits > 0 && digits < sizeof reading.text - 1 && value[digits] != '\0' &&
           value[digits] != '.' && strlen(reading.text) == digits &&
           strncmp(reading.text, value, digits) == 0;
}

static bool check_effect(const rd_kafka_conf_t *configuration, const char *name,
                         struct error *error)
{
    for (size_t index = 0; index < G_N_ELEMENTS(defaults); index++)
        if (defaults[index].reason != NULL &&
            !reads_as(configuration, defaults[index].name, defaults[index].value))
            return refuse(error, name, defaults[index].reason);
    if (reads_as(configuration, "partitioner", "random"))
        return refuse(error, name,
                      "a row's changes would go to any partition, and lose their order");
    if (read_number(configuration, "max.in.flight") > IN_FLIGHT_LIMIT)
        return refuse(error, name, "a broker keeps the order of at most 5 requests in flight");
    return true;
}

static bool set_users(rd_kafka_conf_t *configuration, const char *name, const char *value,
                      struct error *error)
{
    if (!check_name(name, error))
        return false;
    if (strcmp(name, "ssl.endpoint.identification.algorithm") == 0 && value[0] == '\0')
        return fail(error, ERROR_USAGE, "kafka.%s is empty; librdkafka's word for that is `none`",
                    name);
    char complaint[512];
    rd_kafka_conf_res_t result =
        rd_kafka_conf_set(configuration, name, value, complaint, sizeof complaint);
    if (result == RD_KAFKA_CONF_UNKNOWN)
        return fail(error, ERROR_USAGE,
                    "kafka.%s is not a setting of librdkafka %s; see its CONFIGURATION.md", name,
                    rd_kafka_version_str());
    if (result != RD_KAFKA_CONF_OK) {
        g_autofree char *masked =
            kafka_mask_secrets((const char *[]){name, value, NULL}, complaint);
        return fail(error, ERROR_USAGE, "kafka.%s is not taken by librdkafka %s: %s", name,
                    rd_kafka_version_str(), masked);
    }
    if (has_lost_its_unit(configuration, name, value))
        return fail(error, ERROR_USAGE, "kafka.%s takes a plain number; write it without a unit",
                    name);
    return check_effect(configuration, name, error);
}

bool kafka_check_setting(const char *name, const char *value, struct error *error)
{
    rd_kafka_conf_t *configuration = default_configuration();
    bool taken = set_users(configuration, name, value, error);
    rd_kafka_conf_destroy(configuration);
    return taken;
}

/* librdkafka starts with either of these mistakes, and then never says what it is waiting for. */
static bool check_authentication(const rd_kafka_conf_t *configuration, struct error *error)
{
    if (reads_as(configuration, "sasl.mechanism", "OAUTHBEARER") &&
        !reads_as(configuration, "sasl.oauthbearer.method", "oidc") &&
        !reads_as(configuration, "enable.sasl.oauthbearer.unsecure.jwt", "true"))
        return fail(error, ERROR_USAGE,
                    "OAUTHBEARER has nowhere to get tokens from; set "
                    "kafka.sasl.oauthbearer.method = oidc and the provider's settings, which "
                    "Debian's librdkafka has from Debian 13");
    if (reads_as(configuration, "sasl.mechanism", "GSSAPI") &&
        !reads_as(configuration, "sasl.username", ""))
        return fail(
            error, ERROR_USAGE,
            "kafka.sasl.username is set, but the mechanism is GSSAPI, which is the default; "
            "set kafka.sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512");
    return true;
}

/* The defaults that depend on what the user has set. */
static void complete(rd_kafka_conf_t *configuration, const char *const *settings)
{
    if (!kafka_is_idempotent(configuration)) {
        set_own(configuration, "enable.gapless.guarantee", "false");
        set_own(configuration, "max.in.flight", "1");
    }
    static const char queue[] = "queue.buffering.max.kbytes";
    for (; settings != NULL && settings[0] != NULL; settings += 2)
        if (strcmp(settings[0], queue) == 0)
            return;
    /* The largest message must fit. */
    long largest = read_number(configuration, "message.max.bytes") / 1024 + 1;
    g_autofree char *kilobytes = g_strdup_printf("%ld", MAX(largest, QUEUE_KILOBYTES));
    set_own(configuration, queue, kilobytes);
}

rd_kafka_conf_t *kafka_configure(const struct kafka_options *options, struct error *error)
{
    rd_kafka_conf_t *configuration = default_configuration();
    set_own(configuration, "bootstrap.servers", options->brokers);
    set_own(configuration, "client.id", options->client);
    bool taken = true;
    for (const char *const *at = options->settings; taken && at != NULL && at[0] != NULL; at += 2)
        taken = set_users(configuration, at[0], at[1], error);
    if (!taken || !check_authentication(configuration, error)) {
        rd_kafka_conf_destroy(configuration);
        return NULL;
    }
    complete(configuration, options->settings);
    return configuration;
}
