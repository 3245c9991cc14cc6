#include "dataplane/quic/refusals.h"

#include <glib.h>
#include <inttypes.h>
#include <netdb.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#define REPEAT_SPAN (60 * SECOND)

/* For g_free. */
static char *describe(const union address *from, const struct error *cause)
{
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getnameinfo(&from->any, address_size(from), host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    bool needs_brackets = from->any.sa_family == AF_INET6;
    return g_strdup_printf("refused %s%s%s:%s: %s", needs_brackets ? "[" : "", host,
                           needs_brackets ? "]" : "", port, cause->text);
}

void refusals_log(struct refusals *refusals, const char *subject, const union address *from,
                  const struct error *cause, uint64_t now)
{
    g_autofree char *line = describe(from, cause);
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
