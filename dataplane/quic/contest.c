#include "dataplane/quic/contest.h"

#include "dataplane/quic/link_host.h"

/* Beside its round trips, for a delayed acknowledgement, one that is lost, and a busy machine. */
#define ANSWER_SPAN (100 * MILLISECOND)

enum {
    ANSWER_ROUND_TRIPS = 3
};

uint64_t process_of(const struct connection *connection)
{
    return connection_state(connection)->peer_id & ~ID_SERIAL;
}

enum contest_outcome contest_decide(struct contest *contest, const struct holder *holder,
                                    const struct contender *newcomer, uint64_t now)
{
    const struct connection_state *held = connection_state(holder->contender.connection);
    /* Two processes cannot have one address at a time. */
    if (newcomer->epoch > holder->contender.epoch ||
        address_equal(&held->peer, &connection_state(newcomer->connection)->peer))
        return CONTEST_NEWCOMER;
    /* One that has lived beside the holder is no successor. It calls for ever, so it would win at
     * the holder's first stall, unless it had to wait for the connection to time out. */
    bool is_rival = process_of(newcomer->connection) == holder->rival;
    if (contest->deadline == 0 || contest->holder_id != held->peer_id) {
        if (holder->is_doubtful && !is_rival)
            return CONTEST_NEWCOMER;
        *contest = (struct contest){held->peer_id, connection_probe(holder->contender.connection),
                                    now + ANSWER_SPAN + ANSWER_ROUND_TRIPS * held->round_trip};
    }
    if (is_rival)
        contest->deadline = NEVER;
    if (streams_probe_answered(held->streams, contest->probe))
        return CONTEST_HOLDER;
    return now < contest->deadline ? CONTEST_OPEN : CONTEST_NEWCOMER;
}
