#include "ctl/procedure/signal.h"

#include "store/control/marker.h"

static const struct verb_rule verbs[] = {
    {"start", TABLE_STARTED, true, "was started", false},
    {"stop", TABLE_STOPPED, true, "was stopped", false},
    {"remove", TABLE_REMOVED, true, "was removed", false},
    {"reload", TABLE_REQUESTED, false, "was ordered to be reloaded", false},
    {"loaded", TABLE_FILLED, false, "was loaded by the user", false},
    {"repair", TABLE_FILLED, false, "was ordered to be repaired", false},
    {.name = "snapshot", .is_for_publications = true},
};

const struct verb_rule *signal_find_verb(const char *name)
{
    for (size_t index = 0; index < G_N_ELEMENTS(verbs); index++) {
        if (g_ascii_strcasecmp(verbs[index].name, name) == 0)
            return &verbs[index];
    }
    return NULL;
}

/* Takes the option at the end off the text, if there is one. */
static bool take_option(char *text, struct signal *signal)
{
    g_autoptr(GRegex) option =
        g_regex_new("\\s(cluster|subscription|target|publication)\\s*=\\s*([\\w-]+)\\s*$",
                    G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    if (!g_regex_match(option, text, 0, &match))
        return false;
    g_match_info_fetch_pos(match, 0, &start, NULL);
    char first = g_ascii_tolower(text[start + 1]);
    char **value = first == 'c'   ? &signal->cluster
                   : first == 'p' ? &signal->publication
                   : first == 's' ? &signal->subscription
                                  : &signal->target;
    g_free(*value);
    *value = g_match_info_fetch(match, 2);
    text[start] = '\0';
    return true;
}

bool signal_parse(const char *text, struct signal *signal, struct error *error)
{
    *signal = (struct signal){0};
    if (strlen(text) > MARKER_SIZE_LIMIT)
        return fail(error, ERROR_USAGE, "it is longer than %d bytes; send it in parts",
                    MARKER_SIZE_LIMIT);
    g_autofree char *rest = g_strstrip(g_strdup(text));
    while (take_option(rest, signal))
        continue;
    size_t length = strcspn(rest, " \t\r\n");
    g_autofree char *word = g_strndup(rest, length);
    const char *tables = g_strstrip(rest + length);
    signal->verb = signal_find_verb(word);
    signal->tables = tables[0] != '\0' ? g_strdup(tables) : NULL;
    if (signal->verb == NULL)
        return fail(
            error, ERROR_USAGE,
            "it must begin with start, stop, remove, reload, loaded, repair, snapshot or ignore");
    bool publishes = signal->verb->is_for_publications;
    if ((strchr(tables, '=') != NULL && strchr(tables, '"') == NULL) ||
        (publishes ? signal->subscription != NULL || signal->target != NULL
                   : signal->publication != NULL))
        return fail(error, ERROR_USAGE, "only cluster=%s can follow the tables",
                    publishes ? " and publication=" : ", subscription= and target=");
    return signal->tables != NULL || signal->subscription != NULL || signal->publication != NULL ||
           fail(error, ERROR_USAGE, "it must name tables, or a %1$s as %1$s=NAME",
                publishes ? "publication" : "subscription");
}

void signal_clear(struct signal *signal)
{
    g_free(signal->tables);
    g_free(signal->cluster);
    g_free(signal->subscription);
    g_free(signal->target);
    g_free(signal->publication);
}

char *signal_text(const struct signal *signal)
{
    const char *const parts[][2] = {{" ", signal->tables},
                                    {" cluster=", signal->cluster},
                                    {" subscription=", signal->subscription},
                                    {" target=", signal->target},
                                    {" publication=", signal->publication}};
    GString *text = g_string_new(signal->verb->name);
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++) {
        if (parts[index][1] != NULL)
            g_string_append_printf(text, "%s%s", parts[index][0], parts[index][1]);
    }
    return g_string_free(text, FALSE);
}

static bool allows(const char *wanted, const char *name)
{
    return wanted == NULL || g_ascii_strcasecmp(wanted, name) == 0;
}

bool signal_is_for(const struct signal *signal, const char *cluster, const char *subscription,
                   const char *target)
{
    return !signal->verb->is_for_publications && allows(signal->cluster, cluster) &&
           allows(signal->subscription, subscription) && allows(signal->target, target);
}

bool signal_is_for_publication(const struct signal *signal, const char *cluster,
                               const char *publication)
{
    return signal->verb != NULL && signal->verb->is_for_publications &&
           allows(signal->cluster, cluster) && allows(signal->publication, publication);
}
