#include "capture/history/fork.h"

#include "dataplane/base/lsn.h"

#define WENT_BACK "the source went back in time, as when it is restored from a backup: "
#define WAY_ON ". Save what you need from the targets, and then " FIX_AFTER_FORK

static const char state_name[] = "capture/fork";

/* On a full disk it is found again at the next start. */
void fork_note(struct state *state, uint64_t position)
{
    struct error ignored;
    if (fork_require_none(state, position, &ignored))
        state_put_text(state, state_name, lsn_text(position).text, &ignored);
}

bool fork_fail(uint64_t position, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                WENT_BACK "its log up to " LSN_FORMAT " is not the one that was read before" WAY_ON,
                LSN_PARTS(position));
}

bool fork_require_none(struct state *state, uint64_t position, struct error *error)
{
    g_autofree char *text = NULL;
    return state_get_text(state, state_name, &text, error) &&
           (text == NULL || lsn_parse(text) < position || fork_fail(lsn_parse(text), error));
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
