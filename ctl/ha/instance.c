#include "ctl/ha/etcd.h"
#include "ctl/ha/parts.h"
#include "ctl/setup/epoch.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"

#define COPIER_PAUSE (50 * MILLISECOND)
#define OFFICER_PAUSE (400 * MILLISECOND)
#define VIGIL_PAUSE (100 * MILLISECOND) /* While no active instance is heard. */
#define LISTENING_SPAN SECOND
#define HANG_SPAN SECOND
#define HEIR_START_SPAN SECOND

static bool have_reached(void *context, uint64_t serial)
{
    const struct instance *instance = context;
    unsigned awaited = atomic_load(&instance->office.awaited);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        if ((awaited & 1U << index) != 0 &&
            counter_read(&feeder_counters(instance->contacts[index].feeder)->serial) < serial)
            return false;
    }
    return true;
}

static unsigned synchronous_instances(const struct node_config *node)
{
    unsigned set = 0;
    for (unsigned index = 0; index < node->instances->len; index++)
        set |= node_instance(node, index)->is_synchronous ? 1U << index : 0;
    return set;
}

/* One that was replaced while it was down should not start as the node, even for a moment. */
static bool find_role(struct instance *instance, struct error *error)
{
    struct office *office = &instance->office;
    const char *name = instance_name(instance, office->self);
    struct tenure *tenure = &office->tenure;
    struct charter charter = {0};
    if (!tenure_load(office->state, tenure, error))
        return false;
    if (tenure->is_active && office->registry != NULL)
        office->registry->operations->read(office->registry, &charter, &office->problem);
    /* One that has lost its disk must not pass for a new node, and replace its mirrors' copies. */
    if (office->self == 0 && tenure->latest == 0)
        tenure->latest = site_latest_epoch(instance->site);
    /* A copy of another instance's folder has its data, but not its role. */
    tenure->is_active &= charter.epoch <= tenure->epoch && strcmp(tenure->instance, name) == 0;
    g_strlcpy(tenure->instance, name, sizeof tenure->instance);
    instance->tenure = *tenure;
    instance->is_active = tenure->is_active;
    office_open(office);
    return tenure->is_active || tenure_save(office->state, tenure, error);
}

struct instance *instance_open(struct site *site, const char *own_file, struct waker *owner,
                               struct error *error)
{
    struct instance *instance = g_new0(struct instance, 1);
    const char *name = node_instance(site->node, site->node->instance)->name;
    g_autofree char *etcd_subject = g_strconcat(name, " etcd", NULL);
    *instance = (struct instance){.site = site,
                                  .own_file = own_file,
                                  .owner = owner,
                                  .health = health_new("mirror", name),
                                  .etcd_health = health_new("etcd", etcd_subject),
                                  .copier_waker = waker_new(),
                                  .lanes = g_ptr_array_new(),
                                  .replica_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .officer_waker = waker_new(),
                                  .office_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .office = {.registry = etcd_new(site->config, site->node),
                                             .state = site->database.state,
                                             .self = site->node->instance,
                                             .synchronous = synchronous_instances(site->node)},
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!find_role(instance, error)) {
        instance_free(instance);
        return NULL;
    }
    if (instance->is_active)
        site_enter_epoch(site, instance->tenure.epoch);
    return instance;
}

bool instance_is_active(const struct instance *instance)
{
    return instance->is_active;
}

static bool add_contact(struct instance *instance, unsigned index, struct network *network,
                        GHashTable *queues, struct error *error)
{
    struct contact *contact = &instance->contacts[index];
    if ((contact->link = network_add_sibling(network, index, error)) == NULL)
        return false;
    g_autofree char *subject = g_strconcat(instance_name(instance, instance->office.self),
                                           " mirror ", instance_name(instance, index), NULL);
    struct lane *lane = network_sibling_lane(network, contact->link, "mirror");
    contact->health = health_new("mirror", subject);
    contact->greetings = network_sibling_lane(network, contact->link, "greetings");
    lane_set_user(lane, instance->copier_waker);
    lane_set_user(contact->greetings, instance->copier_waker);
    lane_mark_routine(contact->greetings);
    g_ptr_array_add(instance->lanes, lane);
    if (instance->is_active)
        contact->feeder = feeder_new(
            &(struct feeder_options){instance_name(instance, index), instance->tenure.epoch,
                                     instance->office.state, queues, instance->site->config->text,
                                     lane, instance->copier_waker, contact->health},
            clock_now());
    return true;
}

bool instance_attach(struct instance *instance, struct network *network, GHashTable *queues,
                     struct error *error)
{
    struct state *state = instance->office.state;
    for (unsigned index = 0; index < instance->site->node->instances->len; index++) {
        if (index != instance->office.self && !add_contact(instance, index, network, queues, error))
            return false;
    }
    if (instance->is_active)
        state_set_mirrors(state,
                          (struct state_mirrors){have_reached, instance, instance->copier_waker});
    else
        instance->replica = replica_new(
            &(struct replica_options){state, instance->tenure, instance->own_file, instance->lanes,
                                      instance->copier_waker, instance->health, false});
    return true;
}

/* ---- The copier ---- */

static unsigned feed_mirrors(struct instance *instance, uint64_t now)
{
    unsigned awaited = atomic_load(&instance->office.awaited);
    unsigned work = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        struct feeder *feeder = instance->contacts[index].feeder;
        if (feeder != NULL)
            work += feeder_poll(feeder, (awaited & 1U << index) != 0, now, clock_wall());
    }
    return work;
}

/* The copy stays as it is from the decision to take over. */
static unsigned keep_copy(struct instance *instance, uint64_t now)
{
    pthread_mutex_lock(&instance->replica_lock);
    unsigned work = instance_wants_restart(instance) ? 0 : replica_poll(instance->replica, now);
    struct tenure tenure = replica_tenure(instance->replica);
    pthread_mutex_unlock(&instance->replica_lock);
    pthread_mutex_lock(&instance->lock);
    instance->tenure = tenure;
    pthread_mutex_unlock(&instance->lock);
    return work;
}

/* An active instance whose disk hangs or fails falls silent, and so has its mirror take over. */
static void *run_copier(void *argument)
{
    struct instance *instance = argument;
    const struct halt *halt = instance->site->database.halt;
    while (!halt_raised(halt)) {
        waker_arm(instance->copier_waker);
        uint64_t now = clock_now();
        bool is_damaged = instance->is_active && state_damage(instance->office.state) != NULL;
        bool is_silent = is_damaged && atomic_load(&instance->office.awaited) != 0;
        unsigned work = greetings_poll(instance, is_silent, now);
        if (!is_silent) {
            counter_set(&instance->copied_at, now);
            work += instance->is_active ? feed_mirrors(instance, now) : keep_copy(instance, now);
        }
        if (work == 0)
            halt_sleep(halt, instance->copier_waker, now + COPIER_PAUSE);
        waker_disarm(instance->copier_waker);
    }
    return NULL;
}

/* ---- The officer ---- */

void instance_change_role(struct instance *instance)
{
    const struct tenure *tenure = &instance->office.tenure;
    const char *node = instance->site->node->name;
    if (tenure->is_active)
        log_info("taking_over", tenure->instance, "takes over as node %s, in epoch %u", node,
                 tenure->epoch);
    else
        log_warning("replaced", tenure->instance,
                    "is no longer node %s, since another instance has begun epoch %u; it starts "
                    "again as a mirror",
                    node, tenure->latest);
    atomic_store(&instance->has_new_role, true);
    waker_wake(instance->owner);
}

static void note_fresh(struct instance *instance)
{
    unsigned fresh = instance->office.fresh;
    pthread_mutex_lock(&instance->lock);
    unsigned changed = (fresh ^ instance->fresh) & instance->office.synchronous;
    instance->fresh = fresh;
    pthread_mutex_unlock(&instance->lock);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        if ((changed & fresh & 1U << index) != 0)
            log_info("mirror_fresh", instance->office.tenure.instance,
                     "releases nothing more without its mirror %s", instance_name(instance, index));
        else if ((changed & 1U << index) != 0)
            log_warning("mirror_stale", instance->office.tenure.instance,
                        "goes on without its mirror %s, which is stale until it has caught up",
                        instance_name(instance, index));
    }
}

/* Somebody may have deleted the file, and a restart would then make a mirror of this one. */
static bool serve(struct instance *instance, const struct sibling *siblings)
{
    struct office *office = &instance->office;
    g_autofree char *path = g_build_filename(state_directory(office->state), TENURE_FILE, NULL);
    struct error ignored; /* The node tells of its disk. */
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        tenure_save(office->state, &office->tenure, &ignored);
    bool is_replaced = office_serve(office, siblings, atomic_load(&instance->site->successor));
    note_fresh(instance);
    /* Its data is the node's only for as long as somebody bears that out. */
    bool is_confirmed = office->registry != NULL && office->problem.kind == ERROR_NONE;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        is_confirmed |= siblings[index].is_heard;
    if (is_confirmed && !is_replaced)
        office->tenure.time = clock_wall();
    return is_replaced;
}

void instance_refresh_tenure(struct instance *instance)
{
    uint32_t latest = instance->office.tenure.latest;
    pthread_mutex_lock(&instance->lock);
    instance->office.tenure = instance->tenure;
    pthread_mutex_unlock(&instance->lock);
    instance->office.tenure.latest = MAX(latest, instance->office.tenure.latest);
}

static bool watch(struct instance *instance, const struct sibling *siblings, uint64_t now)
{
    unsigned heard = 1;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        heard += siblings[index].is_heard;
    instance_refresh_tenure(instance);
    return office_watch(&instance->office, siblings,
                        heard == instance->site->node->instances->len ||
                            now >= instance->born + LISTENING_SPAN,
                        clock_wall());
}

/* With its copier stuck, it must neither blame the mirrors nor keep the lease. And an heir is in
 * the charter some time before it runs, which need be no pause: it is awaited meanwhile. */
static bool leaves_etcd_alone(struct instance *instance, const struct sibling *siblings,
                              uint64_t now)
{
    bool is_replaced = atomic_load(&instance->site->successor) != 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        is_replaced |= siblings[index].epoch > instance->office.tenure.epoch;
    pthread_mutex_lock(&instance->lock);
    bool hands_over = instance->told != 0 && now < instance->told_at + HEIR_START_SPAN;
    pthread_mutex_unlock(&instance->lock);
    return !is_replaced && atomic_load(&instance->office.awaited) != 0 &&
           (hands_over || now > counter_read(&instance->copied_at) + HANG_SPAN);
}

/* Returns the span until the next step. */
static uint64_t step(struct instance *instance)
{
    struct sibling siblings[INSTANCE_LIMIT];
    uint64_t now = clock_now();
    greetings_read(instance, siblings, now);
    if (leaves_etcd_alone(instance, siblings, now))
        return VIGIL_PAUSE;
    if (instance->is_active ? serve(instance, siblings) : watch(instance, siblings, now))
        instance_change_role(instance);
    if (instance->office.problem.kind != ERROR_NONE)
        health_set(instance->etcd_health, &instance->office.problem);
    else
        health_clear(instance->etcd_health);
    bool is_calm = instance->is_active && instance->office.heir == 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        is_calm |= siblings[index].is_heard && siblings[index].is_active;
    return is_calm ? OFFICER_PAUSE : VIGIL_PAUSE;
}

static void *run_officer(void *argument)
{
    struct instance *instance = argument;
    const struct halt *halt = instance->site->database.halt;
    while (!halt_raised(halt) && !instance_wants_restart(instance)) {
        waker_arm(instance->officer_waker);
        pthread_mutex_lock(&instance->office_lock);
        uint64_t span = instance_wants_restart(instance) ? 0 : step(instance);
        pthread_mutex_unlock(&instance->office_lock);
        halt_sleep(halt, instance->officer_waker, clock_now() + span);
    }
    return NULL;
}

/* ---- The owner ---- */

void instance_start(struct instance *instance)
{
    instance->born = clock_now();
    counter_set(&instance->copied_at, instance->born);
    thread_start(&instance->copier, "mirror", run_copier, instance);
    thread_start(&instance->officer, "office", run_officer, instance);
}

bool instance_wants_restart(const struct instance *instance)
{
    return atomic_load(&instance->has_new_role);
}

bool instance_stop(struct instance *instance, bool returns, struct error *error)
{
    if (instance == NULL)
        return true;
    struct office *office = &instance->office;
    thread_join(&instance->copier);
    thread_join(&instance->officer);
    if (!returns)
        etcd_resign(office->registry);
    if (!instance->is_active && !office->tenure.is_active)
        instance_refresh_tenure(instance);
    return (instance->is_active && office->tenure.is_active) ||
           tenure_save(office->state, &office->tenure, error);
}

void instance_free(struct instance *instance)
{
    if (instance == NULL)
        return;
    replica_free(instance->replica);
    for (struct contact *each = instance->contacts; each < instance->contacts + INSTANCE_LIMIT;
         each++) {
        g_clear_pointer(&each->feeder, feeder_free);
        health_free(each->health);
        json_decref(each->greeting);
        json_decref(each->own_greeting);
    }
    etcd_free(instance->office.registry);
    g_ptr_array_unref(instance->lanes);
    health_free(instance->health);
    health_free(instance->etcd_health);
    waker_free(instance->copier_waker);
    waker_free(instance->officer_waker);
    g_free(instance);
}
