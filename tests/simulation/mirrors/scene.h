/* One seed of a mirrored node: two to four instances, with or without etcd, a source and a target.
 *
 * The feeders, replicas, offices, tenures, lanes, restart states and queues are the product's own.
 * What has threads or sockets there is a model here, and each file names what it stands for. */
#pragma once

#include "ctl/ha/office.h"
#include "dataplane/message/log_format.h"
#include "store/mirror/feeder.h"
#include "store/mirror/replica.h"
#include "store/queue/queue.h"
#include "tests/simulation/mirrors/fiber.h"
#include "tests/simulation/program/world.h"

enum {
    SEND_QUEUE,
    RECEIVE_QUEUE,
    QUEUE_COUNT
};

enum {
    MIRROR_LANE,
    GREETING_LANE,
    LANE_COUNT
};

struct greeting {
    uint32_t epoch;
    bool is_active;
    bool hands_over;
};

struct contact {
    struct lane *lanes[LANE_COUNT];
    uint64_t session; /* 0 for none. */
    struct feeder *feeder;
    uint64_t greet_at;
    uint64_t heard_at;
    struct greeting said;
    struct greeting heard;
};

/* A queue of the active instance, with its writer and its reader. */
struct stream {
    struct queue *queue;
    struct cursor *cursor;
    struct log_header last; /* That was appended. */
    struct log_place place; /* Of the reader. */
};

/* What dies with a process. */
struct process {
    struct state *state; /* NULL while it is down. */
    struct health *health;
    bool is_running; /* It has found its role. */
    bool is_active;
    bool is_dead;
    unsigned writes_left; /* It dies at the last of them. With 0 they are not counted. */
    uint64_t born;
    uint64_t stops_at; /* To take a new role; 0 while it has none. */
    struct tenure tenure;
    struct contact contacts[INSTANCE_LIMIT];
    GPtrArray *lanes;
    struct replica *replica;
    uint64_t serial_seen;

    struct fiber *officer;
    uint64_t officer_due;
    bool is_officer_idle;
    bool has_news;
    bool is_heir; /* Its present step began with an active instance handing over to it. */
    struct office office;
    unsigned lease; /* 0 for none. */
    unsigned heir;  /* These two have a bit for each instance. */
    unsigned told;
    uint64_t handover_ends;
    bool is_to_be_promoted;
    bool is_promoted; /* Its present step is that promotion. */
    bool is_forced;

    struct stream streams[QUEUE_COUNT];
    bool has_slot;
    uint64_t checkpoint;
    struct release_gate gate;
    uint64_t allowed;
    uint32_t successor;
};

struct instance {
    struct registry registry;
    unsigned index;
    const char *name;
    char *folder;
    int64_t skew; /* Of its wall clock. */
    uint64_t starts_at;
    uint64_t frozen_until;
    uint64_t disk_full_until;
    uint64_t etcd_cut_until;
    uint64_t source_cut_until;
    bool loses_folder; /* When it has died. */
    uint64_t furthest_checkpoint;
    struct process process;
};

enum origin {
    ORIGIN_FIRST, /* It has no data, and knows of none. */
    ORIGIN_ITSELF,
    ORIGIN_HANDOVER,
    ORIGIN_PROMOTION,
};

struct scene {
    unsigned count;
    unsigned synchronous;
    bool has_etcd;
    bool is_stormy;
    bool is_heavy; /* Its messages and values are large enough to fill a lane. */
    struct instance instances[INSTANCE_LIMIT];
    struct instance *current; /* Whose code runs, or NULL. */

    struct charter charter; /* In etcd. Its lease is not filled in. */
    enum origin charter_origin;
    uint64_t ends[QUEUE_COUNT]; /* Of what there is to append. */
    uint64_t applied[QUEUE_COUNT];
    uint64_t readers_rest_until;
    uint64_t excused_gaps; /* In the send queue, up to this position. */
    int64_t stamps;
};

extern struct scene scene;

static inline struct instance *scene_end(void)
{
    return scene.instances + scene.count;
}

static inline bool is_awake(const struct instance *instance)
{
    return instance->process.is_running && world_now() >= instance->frozen_until;
}

static inline int64_t wall_of(const struct instance *instance)
{
    return clock_wall() + instance->skew;
}

/* ---- process.c ---- */

/* Starts, runs, stops or buries it, whichever is due. */
void process_tend(struct instance *instance);

/* For the officer, once it has found the role. */
void process_attach(struct instance *instance);

void process_bury(struct instance *instance);
void instance_destroy_folder(const struct instance *instance);

/* ---- officer.c ---- */

void officer_run(void *argument);

/* In the officer's fiber. It returns at once in a process that is dead. */
void officer_block(struct instance *instance, uint64_t span);

/* ---- greetings.c ---- */

void greetings_exchange(struct instance *instance);
void greetings_sum_up(const struct process *process, struct sibling *siblings);

/* ---- etcd.c ---- */

extern const struct registry_operations etcd_operations;

void etcd_open(void);
void etcd_close(void);
void etcd_tend(void);

/* ---- wires.c ---- */

void wires_open(void);
void wires_close(void);
void wires_carry(void);

/* These two are for one direction. */
void wires_cut(unsigned from, unsigned to, uint64_t span);
void wires_slow(unsigned from, unsigned to);

void wires_end_session(unsigned at, unsigned with);
void wires_mend(void);

/* ---- streams.c ---- */

extern const char *const queue_names[QUEUE_COUNT];

/* Not started, and with no cursor. */
struct queue *stream_open_queue(const struct instance *instance, unsigned kind);

void streams_open(struct instance *instance);
void streams_poll(struct process *process);
void stream_rewind(struct stream *stream);

/* ---- keeper.c ---- */

void slots_open(void);
void slots_close(void);
uint64_t slots_position(void);
uint64_t checkpoint_of(struct state *state);
void keeper_poll(struct instance *instance);

/* Writes or deletes some other part of the restart state. */
void keeper_scribble(struct instance *instance);

/* ---- promises.c ---- */

void promises_open(void);
void promises_close(void);

/* After each write to an active instance's state. */
void promises_note_state(struct state *state);

/* Its office has just begun an epoch, with the data of `previous`. */
void promises_note_takeover(const struct instance *instance, uint32_t previous, enum origin origin);
unsigned promises_count_takeovers(void);

/* The instance's handover has failed, or it has died meanwhile. */
void promises_note_failed_handover(const struct instance *instance);

/* For one that is about to run as the active one. */
void promises_check_start(struct instance *instance);

/* For one that goes on from the slot of that epoch. */
void promises_check_slot(const struct instance *instance, uint32_t epoch, uint64_t position);

/* For a mirror whose restart state has just changed. */
void promises_check_copy(struct instance *mirror);

void promises_check_move(const struct instance *instance, uint64_t position);

/* ---- contents.c ---- */

uint64_t state_digest(struct state *state);

/* Of its messages past the position. It fails the run unless they were appended in a row. */
uint64_t queue_digest(struct queue *queue, uint64_t position);

/* It ends the mirror's process. */
void contents_compare(struct instance *active, struct instance *mirror, bool is_drained);

/* ---- faults.c ---- */

void faults_inject(void);

/* At the moments that a fault by chance would seldom hit. */
void faults_ambush(struct instance *instance);

void faults_end(void);
