#include "capture/history/fork.h"

#include "dataplane/base/lsn.h"

#define WENT_BACK "the source went back in time, as when it is restored from a backup: "
#define WAY_ON ". Save what you need from the targets, and then " FIX_AFTER_FORK

static const char state_name[] = "capture/fork";
static const char suspicion_name[] = "capture/suspected_fork";

static bool require_no_note(struct state *state, const char *name, uint64_t position,
                            struct error *error)
{
    g_autofree char *text = NULL;
    return state_get_text(state, name, &text, error) &&
           (text == NULL || lsn_parse(text) < position || fork_fail(lsn_parse(text), error));
}

/* On a full disk it is found again at the next start. */
void fork_note(struct state *state, uint64_t position)
{
    struct error ignored;
    if (require_no_note(state, state_name, position, &ignored))
        state_put_text(state, state_name, lsn_text(position).text, &ignored);
}

void fork_suspect(struct state *state, uint64_t position)
{
    struct error ignored;
    if (fork_require_none(state, position, &ignored))
        state_put_text(state, suspicion_name, lsn_text(position).text, &ignored);
}

bool fork_dismiss_suspicion(struct state *state, struct error *error)
{
    g_autofree char *text = NULL;
    return state_get_text(state, suspicion_name, &text, error) &&
           (text == NULL || state_delete(state, suspicion_name, error));
}

bool fork_fail(uint64_t position, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                WENT_BACK "its log up to " LSN_FORMAT " is not the one that was read before" WAY_ON,
                LSN_PARTS(position));
}

bool fork_require_none(struct state *state, uint64_t position, struct error *error)
{
    return require_no_note(state, state_name, position, error) &&
           require_no_note(state, suspicion_name, position, error);
}

bool fork_check_end(struct state *state, uint64_t flushed, uint64_t seen, struct error *error)
{
    if (flushed >= seen)
        return true;
    fork_note(state, seen);
    return fail(error, ERROR_OPERATOR,
                WENT_BACK "its WAL ends at " LSN_FORMAT ", and capture has seen " LSN_FORMAT WAY_ON,
                LSN_PARTS(flushed), LSN_PARTS(seen));
}
