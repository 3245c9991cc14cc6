#include "ctl/monitor/logbook.h"

#include <pthread.h>
#include <stdatomic.h>
#include <xxhash.h>

#include "ctl/node/report.h"
#include "dataplane/base/clock.h"

enum {
    REMEMBERED_LIMIT = 500,
    ERROR_LIMIT = 10000
};

struct logged_error {
    int64_t time;
    uint64_t node; /* A hash of its name. */
};

static struct {
    _Atomic enum log_level level;
    bool is_json;
    pthread_mutex_t lock;
    json_t *entries[REMEMBERED_LIMIT];
    uint64_t count;
    struct logged_error errors[ERROR_LIMIT];
    uint64_t error_count;
} logbook = {.lock = PTHREAD_MUTEX_INITIALIZER};

char *text_without_values(const char *text, bool is_retried)
{
    /* A server's words follow a colon, and a statement's values are quoted or are defaults. */
    g_autofree char *pattern = g_strconcat(is_retried ? " says: " : ": ",
                                           "|(?<![[:alpha:]])E?'|\\$\\w*\\$| DEFAULT ", NULL);
    g_autoptr(GRegex) start = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) found = NULL;
    int place = 0;
    if (!g_regex_match(start, text, 0, &found))
        return g_strdup(text);
    g_match_info_fetch_pos(found, 0, &place, NULL);
    const char *cut = text + place;
    g_autoptr(GRegex) form = g_regex_new("\\(SQLSTATE [0-9A-Z]{5}\\)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *code =
        g_regex_match(form, cut, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
    return g_strdup_printf("%.*s: [withheld]%s%s", (int)(cut - text), text, code != NULL ? " " : "",
                           code != NULL ? code : "");
}

static json_t *describe(const struct log_entry *entry, const char *text)
{
    return json_pack("{so ss ss so so}", "time", report_time(entry->time), "level",
                     log_level_names[entry->level], "code", entry->code, "subject",
                     report_text(entry->subject), "message", report_text(text));
}

static void remember(const struct log_entry *entry)
{
    g_autofree char *text =
        text_without_values(entry->text, g_str_has_suffix(entry->code, "_retrying"));
    g_autofree char *node = g_strndup(entry->subject, strcspn(entry->subject, " "));
    json_t *described = describe(entry, text);
    pthread_mutex_lock(&logbook.lock);
    json_t **place = &logbook.entries[logbook.count++ % REMEMBERED_LIMIT];
    json_decref(*place);
    *place = described;
    if (entry->level == LOG_LEVEL_ERROR)
        logbook.errors[logbook.error_count++ % ERROR_LIMIT] =
            (struct logged_error){entry->time, XXH3_64bits(node, strlen(node))};
    pthread_mutex_unlock(&logbook.lock);
}

static void take(const struct log_entry *entry)
{
    if (entry->level > LOG_LEVEL_DEBUG)
        remember(entry);
    if (entry->level < atomic_load(&logbook.level))
        return;
    json_auto_t *described = logbook.is_json ? describe(entry, entry->text) : NULL;
    g_autofree char *line = json_dumps(described, JSON_COMPACT);
    if (line != NULL)
        fprintf(stderr, "%s\n", line);
    else
        log_print(entry);
}

void logbook_open(const struct monitoring_config *monitoring)
{
    logbook.is_json = monitoring->logs_json;
    logbook_set_level(monitoring->log_level);
    log_divert(take);
}

void logbook_note_failure(const struct error *error)
{
    remember(
        &(struct log_entry){clock_wall(), LOG_LEVEL_ERROR, "run_failed", "tailrace", error->text});
}

void logbook_set_level(enum log_level level)
{
    atomic_store(&logbook.level, level);
}

unsigned logbook_count_errors(const char *node, int64_t since)
{
    uint64_t name = XXH3_64bits(node, strlen(node));
    unsigned count = 0;
    pthread_mutex_lock(&logbook.lock);
    for (uint64_t index = 0; index < MIN(logbook.error_count, ERROR_LIMIT); index++)
        count += logbook.errors[index].node == name && logbook.errors[index].time >= since;
    pthread_mutex_unlock(&logbook.lock);
    return count;
}

json_t *logbook_read(uint64_t *next)
{
    json_t *entries = json_array();
    pthread_mutex_lock(&logbook.lock);
    *next = MAX(*next, logbook.count - MIN(logbook.count, REMEMBERED_LIMIT));
    for (; *next < logbook.count; ++*next)
        json_array_append_new(entries, json_deep_copy(logbook.entries[*next % REMEMBERED_LIMIT]));
    pthread_mutex_unlock(&logbook.lock);
    return entries;
}
