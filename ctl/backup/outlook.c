#include "ctl/backup/outlook.h"

#include "ctl/node/report.h"
#include "store/broker/journal.h"
#include "store/lmdb/folder.h"

static void say(json_t *sentences, const char *format, ...) __attribute__((format(printf, 2, 3)));

static void say(json_t *sentences, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(sentences, report_text(text));
}

static void tell_of_queues(const struct restoration *restoration, json_t *sentences)
{
    const json_t *queues = json_object_get(restoration->manifest, "queues");
    bool receives = false;
    for (size_t index = 0; index < json_array_size(queues); index++) {
        const char *name = member_text(json_array_get(queues, index), "name");
        const char *then = member_text(json_array_get(queues, index), "place");
        g_autofree char *directory = site_queue_directory(restoration->site, name);
        g_autofree char *now = folder_place(directory);
        receives |= g_str_has_prefix(name, SITE_RECEIVE_QUEUE);
        if (now != NULL)
            say(sentences, "Queue %s goes to %s, where it has been moved.", name, now);
        else if (then[0] != '\0')
            say(sentences, "Queue %s was in %s, and goes into the data_dir.", name, then);
    }
    if (find_by_member(queues, "name", SITE_SEND_QUEUE) != NULL)
        say(sentences, "%s",
            log_source_parse(member_text(restoration->manifest, "log")) == LOG_SOURCE_PGOUTPUT
                ? "The source's slot has moved on since the backup, and pgoutput cannot go back. "
                  "A target that lacks any change made since then has its tables reloaded."
                : "The source's slot has moved on since the backup. Changes made since then are "
                  "captured again if its WAL still has them and the log is not pgoutput; "
                  "otherwise tables are reloaded.");
    if (find_by_member(queues, "name", JOURNAL_QUEUE) != NULL)
        say(sentences,
            "Application queues go back to the backup: messages that were put since then "
            "are lost, and those that were taken or passed on come again.");
    if (receives)
        say(sentences, "Apply goes on from the position in the target's database, and what it "
                       "lacks is sent again. The database itself is not restored.");
}

static void tell_of_courses(const struct restoration *restoration, json_t *sentences)
{
    const char *name = NULL;
    json_t *encoded = NULL;
    json_object_foreach(restoration->courses, name, encoded)
    {
        struct course then;
        struct course now;
        course_decode(json_object_get(restoration->old_courses, name), &then);
        if (course_decode(encoded, &now) && now.term != then.term)
            say(sentences,
                "The writes of subscription %s have moved since the backup. That stands: its "
                "source is node %s.",
                name, now.source);
    }
    if (restoration->silence.kind != ERROR_NONE)
        say(sentences,
            "Its database cannot be asked whether the writes have moved since the backup (%s). If "
            "they have, the node acts in its old role until it hears from another.",
            restoration->silence.text);
}

static void tell_of_config(const struct restoration *restoration, json_t *sentences)
{
    const char *path = restoration->site->config->path;
    g_autofree char *copy = g_build_filename(restoration->folder, BACKUP_CONFIG_FILE, NULL);
    g_autofree char *then = NULL;
    g_autofree char *now = NULL;
    g_file_get_contents(copy, &then, NULL, NULL);
    g_file_get_contents(path, &now, NULL, NULL);
    if (g_strcmp0(then, now) != 0)
        say(sentences, "%s differs from the backup's %s, and stays as it is.", path, copy);
}

json_t *outlook_of_restoration(const struct restoration *restoration)
{
    json_t *sentences = json_array();
    const char *data_dir = restoration->site->node->data_dir;
    if (restoration->state != NULL)
        say(sentences,
            "The queues and the restart state in %s are discarded, with any change that only "
            "they hold. A node whose own are sound needs no restore.",
            data_dir);
    else
        say(sentences, "The data_dir %s is made from it.", data_dir);
    tell_of_queues(restoration, sentences);
    say(sentences, "What `set`, `pause` and `ignore` had stored is as it was then, but a target "
                   "keeps a later pause or delay of its apply.");
    if (restoration->site->config->publications->len > 0)
        say(sentences,
            "A publication to a file or a queue goes on after the last event there. Any other "
            "repeats its events since the backup.");
    tell_of_courses(restoration, sentences);
    tell_of_config(restoration, sentences);
    return sentences;
}
