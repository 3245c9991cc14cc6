/* What the stages of a fitting have in common. */
#include "apply/ddl/fitter.h"
#include "dataplane/base/log.h"

enum {
    LOGGED_LENGTH_LIMIT = 400,
    LOGGED_STATEMENT_LIMIT = 20
};

static const json_t *object_of(const struct visit *visit)
{
    return visit->revision->base != NULL ? visit->revision->base : visit->revision->want;
}

/* Its first line, with no password and no setting's value, which may be one. */
static char *abridge(const char *sql)
{
    g_autoptr(GRegex) secret =
        g_regex_new("\\bpassword\"?(?= E?')|^ALTER (DATABASE|ROLE) .* SET \\S+(?= (=|TO) )",
                    G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_UNGREEDY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int end = LOGGED_LENGTH_LIMIT;
    if (g_regex_match(secret, sql, 0, &match))
        g_match_info_fetch_pos(match, 0, NULL, &end);
    return g_strndup(sql, MIN(strcspn(sql, "\n"), (size_t)MIN(end, LOGGED_LENGTH_LIMIT)));
}

static bool stop_before(const struct visit *visit, const char *sql)
{
    g_autofree char *label = fact_label(object_of(visit), NULL);
    g_autofree char *shown = abridge(sql);
    visit->fitter->has_failed = true;
    return fail(visit->fitter->error, ERROR_OPERATOR,
                "the schema of %s has changed on the source, and `ddl = stop`; make the change on "
                "the target (%s), or set `ddl = apply` and run `tailrace reconfigure`",
                label, shown);
}

bool visit_run(const struct visit *visit, const char *sql)
{
    struct fitter *fitter = visit->fitter;
    struct fitting *fitting = fitter->fitting;
    fitter->sqlstate[0] = '\0';
    if (fitter->has_failed)
        return false;
    if (visit->revision->is_dry)
        return stop_before(visit, sql);
    /* The line break ends any comment. */
    g_autofree char *closed = g_strconcat(sql, "\n", NULL);
    if (!pg_try(fitting->pg, closed, &fitter->refusal)) {
        g_strlcpy(fitter->sqlstate, pg_sqlstate(fitting->pg), sizeof fitter->sqlstate);
        fitter->has_failed = fitter->refusal.kind == ERROR_UNAVAILABLE;
        if (fitter->has_failed)
            *fitter->error = fitter->refusal;
        return false;
    }
    g_autofree char *shown = abridge(sql);
    bool is_notable =
        ++fitting->statement_count <= LOGGED_STATEMENT_LIMIT || g_str_has_prefix(sql, "DROP TABLE");
    log_line(is_notable ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "schema_changed", fitting->subject,
             "%s", shown);
    fitter->is_stale = visit->revision->has_acted = true;
    return true;
}

char *visit_phrase(const struct visit *visit, const char *phrase, const json_t *part,
                   const char *value)
{
    return phrase_fill(phrase, pg_identity(visit->fitter->fitting->pg)->database_name,
                       object_of(visit), part, value);
}

bool visit_say(const struct visit *visit, const char *phrase, const json_t *part, const char *value)
{
    if (phrase == NULL) {
        visit->fitter->sqlstate[0] = '\0';
        return fail(&visit->fitter->refusal, ERROR_OPERATOR,
                    "it has changed in a way that Tailrace does not follow");
    }
    g_autofree char *sql = visit_phrase(visit, phrase, part, value);
    return sql[0] == '\0' || visit_run(visit, sql);
}

bool visit_was_refused(const struct visit *visit, const char *sqlstates)
{
    return visit->fitter->sqlstate[0] != '\0' && strstr(sqlstates, visit->fitter->sqlstate) != NULL;
}

json_t *fitting_note(const json_t *object, const json_t *part, const char *reason)
{
    g_autofree char *label = fact_label(object, part);
    g_autofree char *kind = fact_kind_text(part != NULL ? part : object);
    return json_pack("{ss ss ss}", "name", label, "kind", kind, "reason", reason);
}

bool visit_note(const struct visit *visit, const json_t *part, const char *reason)
{
    g_autofree char *refused =
        g_strconcat("is not carried over: ", visit->fitter->refusal.text, NULL);
    json_array_append_new(visit->revision->notes,
                          fitting_note(object_of(visit), part, reason != NULL ? reason : refused));
    return false;
}

bool visit_note_undropped(const struct visit *visit, const json_t *part)
{
    g_autofree char *reason = g_strconcat(
        "was dropped on the source, but stays here: ", visit->fitter->refusal.text, NULL);
    return visit_note(visit, part, reason);
}

void visit_tell(const struct visit *visit, enum fitting_event_kind kind, const char *other,
                const char *text)
{
    if (!fact_is(object_of(visit), "TABLE"))
        return;
    struct fitting_event event = {kind, fact_label(object_of(visit), NULL), g_strdup(other),
                                  g_strdup(text)};
    g_array_append_val(visit->fitter->events, event);
    visit->revision->is_loading |= kind == FITTED_VALUES;
}

struct chore *visit_add_chore(const struct visit *visit, enum chore_kind kind, const json_t *part,
                              char **plain, char **gentle)
{
    struct chore *chore = g_new(struct chore, 1);
    *chore = (struct chore){.kind = kind,
                            .key = g_strdup(visit->revision->key),
                            .name = visit_phrase(visit, "{name}", NULL, NULL),
                            .note = fitting_note(object_of(visit), part, ""),
                            .plain = plain,
                            .gentle = gentle,
                            .is_own = fact_has(visit->revision->base, "made")};
    g_ptr_array_add(visit->revision->chores, chore);
    if (visit->revision->is_dry && part != NULL)
        stop_before(visit, plain[g_strv_length(plain) - 1]);
    return chore;
}

void chore_free(void *chore)
{
    struct chore *self = chore;
    g_free(self->key);
    g_free(self->name);
    json_decref(self->note);
    g_strfreev(self->plain);
    g_strfreev(self->gentle);
    g_free(self->contents);
    g_free(self);
}

bool visit_is_accepted(const struct visit *visit, const json_t *part)
{
    char *const *accepted = visit->fitter->fitting->accepted;
    g_autofree char *label = accepted != NULL ? fact_label(object_of(visit), part) : NULL;
    return label != NULL && label_is_among(label, accepted);
}

json_t *visit_find_part(const struct visit *visit, const json_t *part)
{
    g_autofree char *identity = fact_identity(part);
    return json_object_get(visit->have_parts, identity);
}

static int compare_parts(const void *left, const void *right, void *parts)
{
    const json_t *one = json_object_get(parts, *(char *const *)left);
    const json_t *other = json_object_get(parts, *(char *const *)right);
    const struct part_phrases *kinds[] = {phrases_of_part(one), phrases_of_part(other)};
    double orders[] = {json_number_value(json_object_get(one, "order")),
                       json_number_value(json_object_get(other, "order"))};
    return kinds[0] != kinds[1] ? (kinds[0] > kinds[1]) - (kinds[0] < kinds[1])
                                : (orders[0] > orders[1]) - (orders[0] < orders[1]);
}

GPtrArray *list_parts(const json_t *object)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);
    const char *key = NULL;
    json_t *part = NULL;
    json_object_foreach(fact_parts(object), key, part) g_ptr_array_add(keys, g_strdup(key));
    g_ptr_array_sort_with_data(keys, compare_parts, fact_parts(object));
    return keys;
}
