#include "ctl/config/monitoring.h"

#include "ctl/config/builder.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/secret.h"

enum {
    DAY_MINUTES = 24 * 60,
    WEEK_MINUTES = 7 * DAY_MINUTES,
    COUNT_LIMIT = 10000
};

const struct monitoring_config usual_monitoring = {.log_level = LOG_LEVEL_INFO,
                                                   .heartbeat = 60 * SECOND,
                                                   .interval = 60 * SECOND,
                                                   .retention = SECOND * 60 * WEEK_MINUTES};

const struct alerts_config usual_alerts = {.latency = {.amount = 60 * SECOND},
                                           .queue_depth = {.percent = 80},
                                           .retained_wal = {.percent = 50},
                                           .exceptions = {.amount = 1},
                                           .errors = {.amount = 1},
                                           .silent_node = true,
                                           .stopped_table = true,
                                           .hold = 30 * SECOND};

static bool is_off(const char *text)
{
    return text != NULL && g_ascii_strcasecmp(text, "off") == 0;
}

static bool parse_period(const char *text, uint64_t *span, struct error *error)
{
    return parse_span_or_off(text, span, error) &&
           (*span == 0 || *span >= SECOND ||
            fail(error, ERROR_USAGE, "\"%s\" is too short; write 1s or more, or off", text));
}

void build_monitoring(struct builder *builder)
{
    struct monitoring_config *monitoring = &builder->config->monitoring;
    if (builder_optional(builder, "log_level") != NULL)
        monitoring->log_level = builder_choice(builder, "log_level", log_level_names);
    monitoring->logs_json = builder_says(builder, "log_format", "json");
    monitoring->heartbeat =
        builder_amount(builder, "heartbeat", monitoring->heartbeat, parse_period);
    monitoring->interval =
        builder_amount(builder, "monitor_interval", monitoring->interval, parse_period);
    monitoring->retention =
        builder_amount(builder, "monitor_retention", monitoring->retention, parse_span);
}

/* ---- The web server ---- */

bool host_is_loopback(const char *host)
{
    return g_regex_match_simple("^(localhost|::1|127(\\.\\d{1,3}){3})$", host,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

void build_http(struct builder *builder, struct http_config *http)
{
    const char *address = builder_optional(builder, "http");
    http->token = builder_secret(builder, "http_token", &http->token_problem);
    http->certificate = builder_optional_path(builder, "http_certificate");
    http->key = builder_optional_path(builder, "http_key");
    if (address == NULL || is_off(address))
        return;
    g_autoptr(GRegex) form =
        g_regex_new("^(?|\\[([\\w:.%]+)\\]|([\\w.-]+)):(\\d+)$", G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(form, address, 0);
    if (g_strv_length(parts) != 4 ||
        !g_ascii_string_to_unsigned(parts[2], 10, 1, 65535, NULL, NULL)) {
        builder_refuse(builder, "http",
                       "is not HOST:PORT; write it as 127.0.0.1:9400 or [::1]:9400");
        return;
    }
    http->host = g_strdup(parts[1]);
    http->port = g_strdup(parts[2]);
    if (!host_is_loopback(http->host) && http->token == NULL &&
        http->token_problem.kind == ERROR_NONE)
        builder_refuse(
            builder, "http",
            "can be reached from other machines, and so needs an `http_token`; add one, or use "
            "127.0.0.1");
    g_autofree char *token = secret_preview(http->token);
    if (token != NULL && strlen(token) < LEAST_TOKEN_LENGTH)
        builder_refuse(
            builder, "http_token",
            "is too easy to guess; give it 16 characters or more, as from `openssl rand -hex 16`");
    if ((http->certificate == NULL) != (http->key == NULL))
        builder_refuse(builder, "http_certificate", "and `http_key` go together; name both files");
}

void http_config_clear(struct http_config *http)
{
    g_free(http->host);
    g_free(http->port);
    g_free(http->token);
    g_free(http->certificate);
    g_free(http->key);
}

/* ---- Alerts ---- */

static bool parse_count(const char *text, uint64_t *count, struct error *error)
{
    return g_ascii_string_to_unsigned(text, 10, 1, COUNT_LIMIT, count, NULL) ||
           fail(error, ERROR_USAGE, "\"%s\" is not a number from 1 to %d", text, COUNT_LIMIT);
}

static void build_threshold(struct builder *builder, const char *key, amount_parser parse,
                            struct threshold *threshold)
{
    const char *text = builder_optional(builder, key);
    if (text == NULL)
        return;
    *threshold = (struct threshold){0};
    if (parse == parse_size && g_regex_match_simple("^(100|[1-9]\\d?) *%$", text, G_REGEX_RAW, 0)) {
        threshold->percent = (unsigned)g_ascii_strtoull(text, NULL, 10);
    } else if (!is_off(text) && !parse(text, &threshold->amount, builder->error)) {
        fail(builder->error, ERROR_USAGE, "`%s`: %s; or write %soff", key, builder->error->text,
             parse == parse_size ? "a share of the limit, as 80%, or " : "");
        builder_blame(builder, key);
    }
}

/* -1 for every day, and -2 for a word that is no day. */
static int parse_day(const char *word)
{
    static const char *const days[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday"};
    for (int day = 0; day < (int)G_N_ELEMENTS(days); day++) {
        if (strlen(word) >= 3 && g_ascii_strncasecmp(word, days[day], strlen(word)) == 0)
            return day;
    }
    return word[0] == '\0' || g_ascii_strcasecmp(word, "daily") == 0 ? -1 : -2;
}

static int minutes_of(char *const *parts)
{
    return (int)(g_ascii_strtoll(parts[0], NULL, 10) * 60 + g_ascii_strtoll(parts[1], NULL, 10));
}

static bool add_window(GArray *windows, const char *text)
{
    g_autoptr(GRegex) form = g_regex_new(
        "^([a-z]*)\\s*([01]?\\d|2[0-3]):([0-5]\\d) *- *([01]?\\d|2[0-4]):([0-5]\\d)(?: UTC)?$",
        G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(form, text, 0);
    int chosen = g_strv_length(parts) == 7 ? parse_day(parts[1]) : -2;
    for (int day = 0; chosen >= -1 && day < 7; day++) {
        int start = minutes_of(parts + 2);
        int length = (minutes_of(parts + 4) - start + DAY_MINUTES - 1) % DAY_MINUTES + 1;
        if (chosen == -1 || chosen == day)
            g_array_append_vals(windows, &(struct window){day * DAY_MINUTES + start, length}, 1);
    }
    return chosen >= -1;
}

bool alerts_are_in_maintenance(const struct alerts_config *alerts, int64_t time)
{
    /* 1970 began on a Thursday. */
    int64_t minute = time / G_TIME_SPAN_MINUTE + (int64_t)3 * DAY_MINUTES;
    for (unsigned index = 0; alerts->windows != NULL && index < alerts->windows->len; index++) {
        struct window window = g_array_index(alerts->windows, struct window, index);
        if ((minute - window.start) % WEEK_MINUTES < window.length)
            return true;
    }
    return false;
}

static void build_windows(struct builder *builder, struct alerts_config *alerts)
{
    const char *text = builder_optional(builder, "maintenance");
    g_auto(GStrv) each = parse_names(text != NULL ? text : "");
    alerts->windows = g_array_new(FALSE, FALSE, sizeof(struct window));
    for (char **window = each; *window != NULL; window++) {
        if (!add_window(alerts->windows, *window))
            builder_refuse(
                builder, "maintenance",
                "is not a list of times in UTC; write it as Sun 02:00-04:00, daily 23:30-00:15");
    }
}

static bool is_address(const char *text)
{
    return g_regex_match_simple("^[\\w.+=%'-]+@[\\w.-]+$", text, G_REGEX_RAW, 0);
}

static void build_mail(struct builder *builder, struct alerts_config *alerts)
{
    const char *recipients = builder_optional(builder, "email");
    alerts->smtp = builder_secret(builder, "smtp", &alerts->smtp_problem);
    alerts->sender = g_strdup(builder_optional(builder, "email_from"));
    alerts->recipients = recipients != NULL ? parse_names(recipients) : NULL;
    bool are_addresses = recipients == NULL || alerts->recipients[0] != NULL;
    for (char **each = alerts->recipients; each != NULL && *each != NULL; each++)
        are_addresses &= is_address(*each);
    if (!are_addresses)
        builder_refuse(builder, "email",
                       "is not a list of addresses; write it as dba@example.org, ops@example.org");
    if (alerts->sender != NULL && !is_address(alerts->sender))
        builder_refuse(builder, "email_from",
                       "is not an address; write it as tailrace@example.org");
    if (recipients != NULL && alerts->smtp == NULL && alerts->smtp_problem.kind == ERROR_NONE)
        builder_refuse(builder, "email",
                       "needs a mail server; add one, as smtp = smtp://localhost");
    g_autofree char *server = secret_preview(alerts->smtp);
    if (server != NULL && !g_regex_match_simple("^smtps?://\\S+$", server, G_REGEX_RAW, 0))
        builder_refuse(builder, "smtp",
                       "is not a mail server's URL; write it as smtp://HOST:PORT or "
                       "smtps://USER:PASSWORD@HOST");
}

void build_alerts(struct builder *builder)
{
    struct alerts_config *alerts = &builder->config->alerts;
    build_threshold(builder, "latency", parse_span, &alerts->latency);
    build_threshold(builder, "queue_depth", parse_size, &alerts->queue_depth);
    build_threshold(builder, "retained_wal", parse_size, &alerts->retained_wal);
    build_threshold(builder, "exceptions", parse_count, &alerts->exceptions);
    build_threshold(builder, "errors", parse_count, &alerts->errors);
    alerts->silent_node = !builder_says(builder, "silent_node", "off");
    alerts->stopped_table = !builder_says(builder, "stopped_table", "off");
    alerts->hold = builder_amount(builder, "for", alerts->hold, parse_span);
    build_windows(builder, alerts);
    alerts->command = g_strdup(builder_optional(builder, "command"));
    alerts->webhook = builder_secret(builder, "webhook", &alerts->webhook_problem);
    g_autofree char *webhook = secret_preview(alerts->webhook);
    if (webhook != NULL && !g_regex_match_simple("^https?://\\S+$", webhook, G_REGEX_RAW, 0))
        builder_refuse(
            builder, "webhook",
            "is not a URL; start it with https:// or http://, or write a variable as ${NAME}");
    build_mail(builder, alerts);
}

void alerts_config_clear(struct alerts_config *alerts)
{
    g_clear_pointer(&alerts->windows, g_array_unref);
    g_free(alerts->command);
    g_free(alerts->webhook);
    g_free(alerts->smtp);
    g_strfreev(alerts->recipients);
    g_free(alerts->sender);
}
