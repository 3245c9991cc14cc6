/* Between the files of this folder. */
#pragma once

#include "dataplane/base/clock.h"
#include "dataplane/client/wire.h"
#include "dataplane/runtime/counter.h"
#include "store/broker/broker.h"

enum {
    SLOT_COUNT = 128,
    BATCH_SIZE = 4 << 20, /* Of an answer or a consignment, unless one letter is larger. */
    /* What only memory holds: puts that are not committed, and non-persistent messages. */
    LOOSE_SIZE_LIMIT = 1 << 30,
};

/* In the journal. */
enum operation {
    OPERATION_PUT = 1, /* u64 serial, u8 whether it has landed, the queue, NUL, and the letter. */
    OPERATION_AMEND,   /* u64 serial, u64 its new serial, u8 whether it has landed, u32 backouts. */
    OPERATION_REMOVE,  /* u64 serial. */
    OPERATION_NOTE,    /* A key, NUL, and its value. With none, the note is deleted. */
};

/* ---- entries.c: the messages that this node is responsible for ---- */

enum place {
    PLACE_NONE,
    PLACE_WAITING, /* For a consumer of this node. */
    PLACE_HELD,    /* By one, in a unit. */
    PLACE_TRANSMIT,
    PLACE_PARKED, /* It has nowhere to go yet. */
    PLACE_CONSIGNED,
    PLACE_COUNT
};

struct entry {
    struct journal_item item;
    struct message *loose; /* The letter of one that is non-persistent. */
    GList link;            /* In its group, its transmit queue, or what its visit holds. */
    struct depot *depot;
    struct route *route; /* While it is in a transmit queue. */
    uint64_t serial;     /* Rises in the order of arrival. */
    uint64_t mark;       /* It may be shown once the journal is safe to here. */
    uint64_t id;         /* These three are hashes, and 0 for none. */
    uint64_t correlation;
    uint64_t group;
    int64_t expires_at; /* These two: by the wall clock, or 0. */
    int64_t retries_at;
    uint32_t size; /* Of its letter. */
    uint32_t backouts;
    uint8_t priority;
    uint8_t place;
    bool has_landed; /* This node's instance of the queue has taken it. */
};

/* 0 only for NULL and "". */
uint64_t text_hash(const char *text);

/* Takes on a copy of the letter, and sends it on its way. */
void entry_add(struct depot *depot, const struct tailrace_message *letter, bool has_landed);
void entry_remove(struct entry *entry);

/* Valid until the journal is next used. A failure closes the broker as damaged. */
bool entry_read(struct entry *entry, struct tailrace_message *letter);

/* For one that has no place. The first makes it this instance's newest. */
void entry_land(struct entry *entry);
void entry_back_out(struct entry *entry);

/* Moves it to its queue's dead letters. False if that has none. */
bool entry_bury(struct entry *entry, const char *reason);

void entry_write_again(struct entry *entry);

/* `known` has the entries so far, by their serials. */
bool entries_replay(struct broker *broker, GHashTable *known, struct slice bytes,
                    const struct journal_item *place);

/* Expires messages, and ends their pauses. Returns when it is next due. */
uint64_t entries_keep_time(struct broker *broker);

/* ---- notes.c: all else that is stored ---- */

/* Keys are a kind, a space, and what each says. */
#define NOTE_CLIENT "client"   /* USER/NAME: u64 time, u64 nonce, u64 unit, the bookmark, NUL. */
#define NOTE_TABLE "table"     /* QUEUE: as from slots_write_table. */
#define NOTE_DRAINED "drained" /* QUEUE: any byte. */
#define NOTE_SENT "sent"       /* QUEUE NODE: u64 the last id taken, u64 id or 0, u64 serials. */
#define NOTE_TAKEN "taken"     /* QUEUE NODE: u64 id. */

struct note {
    struct journal_item item;
    char *key;
    struct buffer value;
};

/* For g_free. The node may be NULL. */
char *note_key(const char *kind, const char *subject, const char *node);

/* Empty if there is none. Valid until it is set. */
struct reader note_read(const struct broker *broker, const char *key);

/* An empty value deletes it. */
void note_set(struct broker *broker, const char *key, struct slice value, bool is_stored);
void note_write_again(struct broker *broker, struct note *note);
bool note_replay(struct broker *broker, struct slice bytes, const struct journal_item *place);
void note_free(void *note);

/* ---- depot.c: one queue, as this node has it ---- */

/* Groups are dealt into slots, each of which one instance owns. Nodes are known by their tags. */
struct title {
    uint64_t epoch;
    uint64_t owner;
    uint64_t donor; /* The last owner, while it still has some of the messages; or 0. */
};

struct slot {
    struct title title;
    uint64_t landed; /* These three count entries. */
    uint32_t held;
    uint32_t consigned;
    struct route *consignee;
};

/* What is counted for the report, beside the entries in each place. */
enum gauge {
    GAUGE_CONSUMERS = PLACE_COUNT,
    GAUGE_DRAINED,
    GAUGE_PUT,
    GAUGE_GOT,
    GAUGE_BACKOUTS,
    GAUGE_BURIED,
    GAUGE_EXPIRED,
    GAUGE_COUNT
};

struct depot {
    struct broker *broker;
    char *name;
    const struct queue_rules *rules; /* NULL if it is no longer configured. */
    bool is_for_dead_letters;
    struct counter gauges[GAUGE_COUNT];
    uint64_t arrivals;
    uint64_t returns;
    uint64_t reserved; /* By puts that are not committed. */
    uint64_t due;      /* 0 once something has changed. */
    uint64_t expired_told;

    GTree *entries; /* By serial. */
    GTree *offers;  /* What any consumer may get, the next one first. */
    GHashTable *groups;
    GTree *by_id; /* These two have the waiting entries, from the first time that one is needed. */
    GTree *by_correlation;
    GQueue consumers; /* Of struct visit, in the order of their coming. */
    GQueue askers;    /* Those whose gets wait. */

    struct route *routes; /* One for each peer. */
    struct route *own;
    bool is_stale;       /* Its entries are to be placed again. */
    bool awaits_slot;    /* Some are parked until a consignment or a unit ends. */
    bool sheds;          /* Its waiting messages go to other instances. */
    uint64_t changed_at; /* The candidates. */
    uint64_t probe;

    struct slot *slots;
    uint64_t table_version; /* 0 while it has no titles. */
    bool are_slots_settled;
};

struct depot *depot_new(struct broker *broker, const char *name);
void depot_free(void *depot);

static inline uint64_t depot_count(const struct depot *depot, unsigned gauge)
{
    return counter_read(&depot->gauges[gauge]);
}

/* The entries that are not for this node's consumers. */
static inline uint64_t depot_count_outbound(const struct depot *depot)
{
    return depot_count(depot, PLACE_TRANSMIT) + depot_count(depot, PLACE_PARKED) +
           depot_count(depot, PLACE_CONSIGNED);
}

static inline struct slot *entry_slot(const struct entry *entry)
{
    return &entry->depot->slots[entry->group % SLOT_COUNT];
}

GTree *offers_new(void);
GTree *timers_new(void);

/* Takes it from its place, if it has one, to that one. The route is for a transmit queue. */
void entry_move(struct entry *entry, enum place place, struct route *route);

/* Those that no consumer or other node may have, the oldest first. For g_ptr_array_unref. */
GPtrArray *depot_list_movable(const struct depot *depot);

/* The next that the visit may get, or NULL. Hashes of 0 select any. */
struct entry *depot_choose(struct visit *visit, uint64_t id, uint64_t correlation);

/* Its group is the visit's until all that it holds of that has been let go, or moved. */
void entry_hold(struct entry *entry, struct visit *visit);

/* ---- routes.c: where entries go ---- */

enum advert_flag {
    ADVERT_HOSTS = 1,
    ADVERT_SERVED = 2, /* It has a consumer. */
    ADVERT_DRAINED = 4,
};

/* What a node tells the others of a queue. */
struct advert {
    uint8_t flags;
    uint64_t room;
    uint64_t coming; /* Messages that may yet go to another node's consumer. */
    uint64_t probe;  /* A peer answers a new one at once, as its echo. */
    uint64_t echo;
};

/* From one depot to one node. */
struct route {
    struct peer *peer;
    const struct host_rules *host; /* NULL if it is none. */
    bool is_candidate;
    int64_t credit;
    GQueue transmit;

    bool has_heard; /* In this session. */
    struct advert heard;
    bool has_told;
    struct advert told;
    uint64_t told_at;
    uint64_t table_told;

    GPtrArray *consigned; /* The entries of the consignment in doubt, or NULL. */
    uint64_t consignment;
    uint64_t last_taken;
    uint64_t sent_at; /* 0 unless that is sent in this session. */
    uint64_t retry_at;
    char *objection; /* Why the last one was refused, if somebody has to act. */

    struct counter shown_waiting;
    struct counter shown_in_doubt;
};

void routes_open(struct depot *depot);

/* What this node would tell that one now. */
struct advert route_advert(const struct route *route, const struct depot *depot);
bool route_is_usable(const struct route *route, const struct depot *depot);
bool route_is_served(const struct route *route, const struct depot *depot);

/* NULL if no peer has that tag. */
struct route *depot_route(const struct depot *depot, uint64_t tag);

/* Before entries are added or taken: acts on all that has changed. */
void routes_refresh(struct depot *depot);

/* NULL to park it. */
struct route *route_choose(struct entry *entry);

/* Puts it where that says. */
void route_follow(struct entry *entry, struct route *route);

/* How many more it can take, of that group or with 0 of none. */
uint64_t depot_room(const struct depot *depot, uint64_t group);

/* Whether the candidates have been the same for long enough to move messages by them. */
bool routes_are_calm(struct depot *depot);

/* ---- slots.c ---- */

void slots_write_table(const struct depot *depot, struct buffer *buffer);

/* Takes each title that is later than its own. With no teller, they are from the journal. */
void slots_merge_table(struct depot *depot, struct reader *table, const struct route *teller);
bool slots_are_founded(const struct depot *depot);
void slots_tend(struct depot *depot);
void slots_abandon(struct depot *depot, uint64_t tag);
bool slots_accept(const struct depot *depot, uint64_t group, const struct peer *sender);

/* ---- peers.c ---- */

/* A MESSAGE_BROKER starts with one of these bytes. */
enum broker_step {
    /* The queue, u8 flags, u64 room, coming, probe and echo; and its table if that is news. */
    BROKER_ADVERT,
    BROKER_CONSIGN, /* The queue, u64 id, u64 the last id taken, and letters. */
    BROKER_RECEIPT, /* The queue, u64 id, u8 whether it is taken, u64 room, any objection, NUL. */
    /* The rest begin with u64 the number of a visit on the node that the client is on. */
    BROKER_VISIT, /* The user, then its patterns for putting and for getting, each list with "". */
    BROKER_REQUEST,
    BROKER_LEAVE,
    BROKER_ANSWER, /* A frame. With none, the visit is over. */
};

/* A node, which may be this one, or one that only the journal knows. */
struct peer {
    char *name;
    uint64_t tag;
    unsigned index;
    const struct grants *grants;
    struct lane *lane;
    GQueue outbox;
    GHashTable *guests; /* The visits that came through it, by their numbers there. */
};

/* The name may be in any case. */
uint64_t peer_tag(const char *name);
struct peer *peer_add(struct broker *broker, const struct broker_node *node);
void peer_free(void *peer);
struct peer *peer_find(const struct broker *broker, const char *name);

static inline bool peer_is_linked(const struct peer *peer)
{
    return peer->lane != NULL && lane_is_open(peer->lane);
}

/* In order, each once the journal is safe to its mark, and only in this session. */
void peer_send(struct peer *peer, uint64_t mark, struct slice head, struct slice rest);

/* Returns whether there may be more. */
bool peers_hear(struct broker *broker);
void peers_flush(struct broker *broker);
void adverts_tend(struct depot *depot);

/* ---- consignments.c ---- */

void consignments_restore(struct broker *broker, GHashTable *known);
void consignments_tend(struct depot *depot);

/* False if what was sent is malformed. */
bool consignment_hear(struct broker *broker, struct peer *sender, struct reader *body);
bool consignment_hear_receipt(struct broker *broker, struct peer *sender, struct reader *body);

/* Ends the one in doubt as not taken. With a reason, its messages become dead letters. */
void consignment_recall(struct depot *depot, struct route *route, const char *reason);

/* ---- visits.c, units.c, gets.c and relay.c ---- */

struct ask {
    uint64_t deadline;
    uint32_t limit;
    uint64_t id;
    uint64_t correlation;
    unsigned probes_left; /* Under TAILRACE_WHILE_COMING. */
    uint64_t probe;
};

struct visit {
    struct broker *broker;
    uint64_t number;
    char *user;
    struct grants grants;
    void *owner;       /* NULL for a guest. */
    struct peer *door; /* The node that the client is on. */
    struct peer *home; /* NULL until the hello. If that is another node, all is passed on to it. */
    bool is_busy;      /* A request has not been answered. */
    bool is_over;
    bool is_blameless; /* Its rollback is no fault of a message, as when its link is lost. */

    GList answer_link;
    struct buffer answer;
    uint64_t answer_mark;
    uint64_t answered_in; /* A gathering, until its next request; else 0. */

    char *key; /* Of its note. */
    bool has_name;
    uint64_t nonce;
    struct depot *depot; /* Or NULL. */
    uint8_t flags;
    bool is_pinned; /* It has named its host. */
    bool has_turn;  /* No exclusive consumer is in its way. */
    GList consumer_link;

    GList ask_link; /* With no data unless a get waits. */
    struct ask ask;
    GTree *offers; /* The next of each group that it holds. */
    GQueue held;
    GPtrArray *puts;
};

struct visit *visit_new(struct broker *broker, struct peer *door, uint64_t number);
void visit_free(struct visit *visit);

/* Begins an answer of success, for the caller to fill and to give. */
struct buffer *visit_begin_answer(struct visit *visit);
void visit_give_answer(struct visit *visit, uint64_t mark);

/* These answer with a failure. The second also logs it. */
void visit_refuse(struct visit *visit, enum tailrace_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void visit_deny(struct visit *visit, const char *act, const char *name, const struct peer *node);

/* Whether the user and its nodes may put to, or get from, that name. Answers if not. */
bool visit_may(struct visit *visit, bool puts, const char *name);

/* Rolls it back, and has the client's connection closed. A guest is freed. */
void visit_dismiss(struct visit *visit);

/* Has the owner take what is in `answer`. */
void visit_post(struct visit *visit, uint64_t mark);

/* Whether some client has an answer to take. */
bool visits_have_answer(const struct broker *broker);
void visits_forget_old_units(struct broker *broker);

void unit_put(struct visit *visit, struct message *frame, struct reader *request);
void unit_commit(struct visit *visit, struct reader *request);
void unit_roll_back(struct visit *visit);
void unit_free_put(void *put);

void get_begin(struct visit *visit, struct reader *request);
void get_browse(struct visit *visit, struct reader *request);
void gets_tend(struct depot *depot);
void consumer_join(struct visit *visit);
void consumer_leave(struct visit *visit);

void relay_open(struct visit *visit);
void relay_send(struct visit *visit, enum broker_step step, uint64_t mark, struct slice bytes);
bool relay_hear(struct broker *broker, struct peer *sender, enum broker_step step,
                struct reader *body);
void relays_drop(struct broker *broker, struct peer *peer);

/* ---- broker.c ---- */

struct broker {
    const struct broker_rules *rules;
    struct health *health;
    struct queue *queue;
    struct journal *journal;
    uint64_t now;
    int64_t wall;
    atomic_bool is_open;
    bool is_damaged;
    bool is_salvaging;

    GPtrArray *peers;
    struct peer *self;
    GPtrArray *depots;
    GHashTable *depots_by_name;
    GHashTable *notes;
    GTree *timers;
    uint64_t last_serial;
    uint64_t loose_bytes;
    uint64_t operations; /* Counts those for messages. */

    GHashTable *visits; /* Of this node's own clients, by number. */
    GHashTable *keyed;  /* Those that are served here, by key. */
    GQueue answers;     /* Of struct visit. */
    uint64_t last_visit;

    uint64_t gathering;  /* Counts the journal's commits, from 1. */
    uint64_t gather_end; /* 0 until something waits for this one. */
    unsigned expected;   /* Visits that were answered in this one, and have yet to ask again. */
    uint64_t answered_at;

    uint64_t next_round;
    uint64_t next_sweep;
};

/* The name may be in any case. NULL if there is none. */
struct depot *broker_depot(const struct broker *broker, const char *name);

/* For the replay: that, or a new one for a queue that is no longer configured. */
struct depot *broker_require_depot(struct broker *broker, const char *name);

void broker_close_damaged(struct broker *broker, const char *cause);

/* Whether the journal is at the node's queue_limit. */
bool broker_is_full(const struct broker *broker);

static inline void depot_touch(struct depot *depot)
{
    depot->due = 0;
}

static inline void depot_look_by(struct depot *depot, uint64_t deadline)
{
    depot->due = MIN(depot->due, deadline);
}

/* ---- report.c ---- */

/* About once a second. */
void broker_show_health(struct broker *broker);
