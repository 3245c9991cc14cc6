#pragma once

/* What must have happened in a long run, or it has shown nothing. */
#define WORLD_EVENTS(event)                                                                    \
    event(commits) event(overlaps) event(yields) event(replays) event(deadlocks) event(pieces) \
        event(late_commits) event(fenced_writes) event(lost_commits) event(crashes)            \
            event(lost_writes) event(refused_writes) event(full_queues) event(damages)         \
                event(refills) event(mends) event(new_streams) event(restores) event(forks_found)
