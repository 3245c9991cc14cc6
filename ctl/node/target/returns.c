#include "ctl/node/target/returns.h"

#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/cuts.h"

static const char *lead_node(const struct clerk *clerk)
{
    return clerk->subscription->lead->source->name;
}

/* At the lead every table counts as active. */
static bool find_standing(const struct clerk *clerk, const struct table *table,
                          struct table_life *life, struct error *error)
{
    const struct subscription_config *subscription = clerk->subscription;
    *life = (struct table_life){.phase = PHASE_ACTIVE};
    if (strcmp(lead_node(clerk), pg_database(clerk->pg)->node) == 0)
        return true;
    g_autofree char *label = qualified_name_text(table->shape.name);
    const struct progress_key key = {clerk->key->cluster, subscription->lead->name};
    g_autoptr(PGresult) found =
        cuts_find(clerk->pg, &key, label, subscription->source->name, error);
    life->phase = PQntuples(found) > 0 ? table_phase_parse(PQgetvalue(found, 0, 0)) : PHASE_UNKNOWN;
    life->position = PQntuples(found) > 0 ? lsn_parse(PQgetvalue(found, 0, 1)) : 0;
    return found != NULL;
}

/* Any other's next load will have what is passed over now. */
static bool takes_rows(enum table_phase phase)
{
    return table_in_main_stream(phase) || phase == PHASE_CATCHING_UP;
}

bool returns_answer(const struct clerk *clerk, struct table *table, struct apply_answer *answer,
                    struct error *error)
{
    g_autofree char *label = qualified_name_text(table->shape.name);
    struct table_life life = {0};
    *answer = (struct apply_answer){0};
    if (label_is_bookmark(label))
        return true;
    if (!find_standing(clerk, table, &life, error))
        return false;
    answer->loaded_position = life.position;
    answer->passed_over = life.phase != PHASE_UNKNOWN && !takes_rows(life.phase);
    /* Why it does not fit is found out again if a change ever needs it. */
    return !takes_rows(life.phase) ||
           clerk_bind(clerk, table, &answer->binding, error) != FIT_UNKNOWN;
}

/* ---- Halts ---- */

/* The other node may have had a schema change sooner than this one. */
static bool consider_unbound(const struct clerk *clerk, const struct apply_outcome *halt,
                             struct error *error)
{
    g_autofree char *label = qualified_name_text(halt->table->shape.name);
    g_autoptr(binding_handle) binding = NULL;
    struct table_life life;
    if (!find_standing(clerk, halt->table, &life, error))
        return false;
    if (life.phase == PHASE_UNKNOWN)
        return fail(error, ERROR_UNAVAILABLE,
                    "node %s has written to %s, which has not come from node %s yet",
                    clerk->subscription->source->name, label, lead_node(clerk));
    if (!takes_rows(life.phase) || clerk_bind(clerk, halt->table, &binding, error) == FIT_GOOD)
        return true;
    return error->kind == ERROR_OPERATOR &&
           fail(error, ERROR_OPERATOR,
                "a write on node %s does not fit here: %.600s; tables are made and altered on node "
                "%s, while no other node's writes to them are under way. Mend it there, or "
                "`tailrace skip` the transaction",
                clerk->subscription->source->name, error->text, lead_node(clerk));
}

/* Without an exact log, the user's schema changes look just like those that came from the lead. */
static bool judge_reload(const struct clerk *clerk, const struct apply_outcome *halt,
                         const struct notice *notice, bool *stops, struct error *error)
{
    *stops = halt->recaptured_at != 0 || g_str_has_prefix(notice->reason, REASON_LOSS);
    if (*stops || clerk->subscription->lead->ddl != DDL_APPLY)
        return true;
    g_autoptr(survey_handle) survey = surveyor_ask(clerk->surveyor, false, error);
    *stops = survey != NULL && survey->has_exact_log;
    return survey != NULL;
}

static bool hear_notice(const struct clerk *clerk, const struct apply_outcome *halt,
                        const struct notice *notice, struct error *error)
{
    const char *node = clerk->subscription->source->name;
    if (notice_is_order(notice))
        log_warning("signal_unused", clerk->subject,
                    "the signal at " LSN_FORMAT " does nothing, since it was not sent on node %s",
                    LSN_PARTS(halt->position), lead_node(clerk));
    if (notice->kind != CHANGE_RELOAD || g_str_has_prefix(notice->reason, REASON_CREATED))
        return true;
    g_autofree char *label = table_stands_for_all(notice->table)
                                 ? g_strdup("every table")
                                 : qualified_name_text(notice->table->shape.name);
    bool stops = false;
    if (!halt->skipped && !judge_reload(clerk, halt, notice, &stops, error))
        return false;
    if (stops)
        return fail(error, ERROR_OPERATOR,
                    "%s %s on node %s, which cannot be brought to the other nodes; `tailrace skip` "
                    "goes on without it, and then `tailrace diff` shows what differs from node %s",
                    label, notice->reason, node, lead_node(clerk));
    log_warning("change_not_returned", clerk->subject,
                "%s %s on node %s, which is not brought to the other nodes; unless node %s had the "
                "same change, run `tailrace diff`",
                label, notice->reason, node, lead_node(clerk));
    return true;
}

static bool hear_notices(const struct clerk *clerk, const struct apply_outcome *halt,
                         struct progress *progress, struct error *error)
{
    for (unsigned index = 0; index < halt->notices->len; index++) {
        if (!hear_notice(clerk, halt, halt->notices->pdata[index], error))
            return false;
    }
    if (!book_begin(clerk->book, clerk->pg, error) ||
        !clerk_note_heard(clerk, halt->position, error) ||
        (halt->recaptured_at != 0 &&
         !progress_move(clerk->pg, clerk->key, halt->position, error)) ||
        !book_commit(clerk->book, clerk->pg, error))
        return false;
    progress->position = halt->recaptured_at != 0 ? halt->position : progress->position;
    return true;
}

bool returns_consider(const struct clerk *clerk, const struct apply_outcome *halt,
                      struct progress *progress, struct error *error)
{
    if (halt->kind == APPLY_NOTICES)
        return hear_notices(clerk, halt, progress, error);
    return halt->kind != APPLY_UNBOUND || consider_unbound(clerk, halt, error);
}
