#include "dataplane/quic/refusals.h"

#include <glib.h>
#include <inttypes.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#define REPEAT_SPAN (60 * SECOND)

void refusals_log(struct refusals *refusals, const char *subject, const union address *from,
                  const struct error *cause, uint64_t now)
{
    g_autofree char *caller = address_text(from);
    g_autofree char *line = g_strdup_printf("refused %s: %s", caller, cause->text);
    unsigned hash = g_str_hash(line);
    unsigned place = REFUSALS_A_MINUTE;
    for (unsigned index = 0; index < REFUSALS_A_MINUTE; index++) {
        if (now >= refusals->recent[index].until)
            place = index;
        else if (refusals->recent[index].hash == hash)
            return;
    }
    if (place == REFUSALS_A_MINUTE) {
        refusals->omitted++;
        return;
    }
    refusals->recent[place].hash = hash;
    refusals->recent[place].until = now + REPEAT_SPAN;
    if (refusals->omitted == 0)
        log_warning("link_refused", subject, "%s", line);
    else
        log_warning("link_refused", subject, "%s (%" PRIu64 " other refusals were not logged)",
                    line, refusals->omitted);
    refusals->omitted = 0;
}
