#pragma once

/* What must have happened in a long run, or it has shown nothing. */
// clang-format off
#define WORLD_EVENTS(event)                                                                        \
    event(takeovers) event(handovers) event(promotions) event(forced_promotions) event(reloads)    \
    event(resumed_takeovers) event(replacements) event(stale_mirrors) event(held_slots)            \
    event(slot_moves) event(pieces) event(rewinds) event(purges) event(full_queues)                \
    event(full_lanes) event(torn_copies) event(parted_parcels) event(kills) event(unsaved_roles)   \
    event(refused_writes) event(freezes) event(destroyed_folders) event(lost_sessions)             \
    event(expired_leases) event(lost_answers) event(late_swaps) event(outrun_swaps)                \
    event(etcd_outages) event(disk_outages)
// clang-format on
