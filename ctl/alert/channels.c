#include "ctl/alert/channels.h"

#include <curl/curl.h>

#include "ctl/alert/shell.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/secret.h"

#define PATIENCE (30 * SECOND)

const char *const channel_names[CHANNEL_COUNT] = {"command", "webhook", "email"};

bool channel_is_set(const struct alerts_config *alerts, enum channel channel)
{
    if (channel == CHANNEL_WEBHOOK)
        return alerts->webhook != NULL || alerts->webhook_problem.kind != ERROR_NONE;
    return channel == CHANNEL_COMMAND ? alerts->command != NULL : alerts->recipients != NULL;
}

/* Chat services show the member "text". */
json_t *notification_new(const char *cluster, const char *node, const json_t *alarm,
                         const char *state)
{
    const char *name = member_text(alarm, "name");
    const char *subject = member_text(alarm, "subject");
    const char *message = member_text(alarm, "message");
    return json_pack(
        "{ss ss ss ss ss ss ss so}", "cluster", cluster, "node", node, "name", name, "subject",
        subject, "state", state, "message", message, "since", member_text(alarm, "since"), "text",
        json_sprintf("Tailrace %s: %s %s for %s (%s)", cluster, name, state, subject, message));
}

/* ---- A webhook, or mail ---- */

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_mime, curl_mime_free)
typedef struct curl_slist curl_list;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(curl_list, curl_slist_free_all)

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type. */
static size_t discard(char *bytes, size_t size, size_t count, void *unused)
{
    (void)bytes;
    (void)unused;
    return size * count;
}

static int heed_halt(void *halt, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                     curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return halt_raised(halt);
}

static bool perform(CURL *curl, const char *url, const struct halt *halt, struct error *error)
{
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)(PATIENCE / SECOND));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, heed_halt);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, halt);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode outcome = curl_easy_perform(curl);
    long answer = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer);
    if (answer >= 400 || (outcome == CURLE_OK && answer >= 300))
        return fail(error, ERROR_OPERATOR, "the server answered with %ld", answer);
    return outcome == CURLE_OK || fail(error, ERROR_OPERATOR, "%s", curl_easy_strerror(outcome));
}

static bool post(const char *url, const json_t *notification, const struct halt *halt,
                 struct error *error)
{
    g_autoptr(curl_list) headers = curl_slist_append(NULL, "Content-Type: application/json");
    g_autofree char *body = json_dumps(notification, JSON_COMPACT);
    g_autoptr(CURL) curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    return perform(curl, url, halt, error);
}

static curl_list *add_header(curl_list *headers, const char *name, const char *value)
{
    g_autofree char *line = g_strdelimit(g_strconcat(name, ": ", value, NULL), "\r\n", ' ');
    return curl_slist_append(headers, line);
}

/* A password never goes unencrypted. Without one, the mail goes as it would between servers. */
static bool mail(const struct alerts_config *alerts, const char *url, const json_t *notification,
                 const struct halt *halt, struct error *error)
{
    g_autofree char *sender = alerts->sender != NULL
                                  ? g_strdup(alerts->sender)
                                  : g_strconcat("tailrace@", g_get_host_name(), NULL);
    g_autofree char *everybody = g_strjoinv(", ", alerts->recipients);
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *date = g_date_time_format(now, "%d %b %Y %T +0000");
    g_autoptr(curl_list) headers = add_header(add_header(NULL, "From", sender), "To", everybody);
    headers =
        add_header(add_header(headers, "Date", date), "Subject", member_text(notification, "text"));
    g_autoptr(curl_list) recipients = NULL;
    for (char **each = alerts->recipients; *each != NULL; each++)
        recipients = curl_slist_append(recipients, *each);
    g_autofree char *text = g_strdup_printf(
        "%s\r\n\r\nSince %s, as seen by node %s.\r\n`tailrace status` has the details.\r\n",
        member_text(notification, "text"), member_text(notification, "since"),
        member_text(notification, "node"));
    g_autoptr(CURL) curl = curl_easy_init();
    g_autoptr(curl_mime) body = curl_mime_init(curl);
    curl_mime_data(curl_mime_addpart(body), text, CURL_ZERO_TERMINATED);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "smtp,smtps");
    curl_easy_setopt(curl, CURLOPT_MAIL_FROM, sender);
    curl_easy_setopt(curl, CURLOPT_MAIL_RCPT, recipients);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, body);
    curl_easy_setopt(curl, CURLOPT_USE_SSL,
                     (long)(strchr(url, '@') != NULL ? CURLUSESSL_ALL : CURLUSESSL_NONE));
    return perform(curl, url, halt, error);
}

static bool send_to_url(const struct alerts_config *alerts, bool is_webhook,
                        const json_t *notification, const struct halt *halt, struct error *error)
{
    *error = is_webhook ? alerts->webhook_problem : alerts->smtp_problem;
    g_autofree char *url =
        error->kind == ERROR_NONE
            ? secret_fetch(is_webhook ? alerts->webhook : alerts->smtp, halt, error)
            : NULL;
    return url != NULL && (is_webhook ? post(url, notification, halt, error)
                                      : mail(alerts, url, notification, halt, error));
}

bool channel_send(const struct alerts_config *alerts, enum channel channel,
                  const json_t *notification, const struct halt *halt, struct error *error)
{
    const struct shell_job job = {alerts->command, notification, "TAILRACE_ALERT_", PATIENCE, halt};
    bool sent = channel == CHANNEL_COMMAND
                    ? shell_run(&job, error)
                    : send_to_url(alerts, channel == CHANNEL_WEBHOOK, notification, halt, error);
    return sent || fail(error, ERROR_OPERATOR,
                        "`%s` under [alerts] has failed (%s); mend it, and try it with `tailrace "
                        "alerts test`",
                        channel_names[channel], error->text);
}
