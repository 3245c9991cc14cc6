#include "ctl/node/move/steward.h"

#include "ctl/config/courses.h"
#include "ctl/node/move/upkeep.h"
#include "ctl/node/report.h"
#include "ctl/node/target/subscriber.h"
#include "ctl/procedure/move.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/runtime/thread.h"

/* With very many tables the rounds are rarer, and take a small share of the time. */
#define ROUND_SPAN SECOND
#define ROUND_COST_FACTOR 100
/* A lock that a round waits for holds up the application, so those that fail grow rarer. */
#define FIRST_RETRY_SPAN (100 * MILLISECOND)
#define RETRY_SPAN_LIMIT (5 * SECOND)
#define COMPLAINT_DELAY (2 * SECOND)

struct steward {
    struct steward_options options;
    const struct site *site;
    struct health *health;
    struct thread thread;
    struct waker *waker;
    char *layout; /* That the node was made for. */
    atomic_bool is_urgent;
    atomic_bool is_away; /* Its database. */

    pthread_mutex_t lock; /* For these four. */
    json_t *breaches;
    json_t *courses;
    bool is_stored;
    uint64_t changes;

    pthread_mutex_t work_lock; /* For these three. */
    struct pg *pg;
    struct upkeep *upkeep;
    uint64_t tidied; /* The count of changes that was last seen to. */

    pthread_mutex_t surveyor_lock;
    GHashTable *surveyors; /* By subscription. */
    struct waker *surveyor_waker;
};

/* ---- The courses ---- */

json_t *steward_courses(struct steward *steward)
{
    pthread_mutex_lock(&steward->lock);
    json_t *courses = json_deep_copy(steward->courses);
    pthread_mutex_unlock(&steward->lock);
    return courses;
}

struct course steward_course(struct steward *steward,
                             const struct subscription_config *subscription)
{
    json_auto_t *courses = steward_courses(steward);
    return upkeep_find_course(courses, subscription);
}

/* With the lock. */
static void hold_subscribers(const struct steward *steward)
{
    const struct site *site = steward->site;
    for (unsigned index = 0; index < steward->options.subscribers->len; index++) {
        struct subscriber *subscriber = steward->options.subscribers->pdata[index];
        struct error impossible;
        const struct subscription_config *subscription =
            config_subscription(site->config, subscriber_name(subscriber), &impossible);
        const struct course course = upkeep_find_course(steward->courses, subscription);
        subscriber_hold(subscriber,
                        course_holds_apply(&course, site->node->name, subscription->source->name));
    }
}

/* With the lock. */
static bool write_courses(struct steward *steward, const json_t *courses, struct error *error)
{
    return courses_write(steward->site->node->data_dir, steward->site->config->cluster, courses,
                         error);
}

/* Returns whether it has changed any of the later ones. */
static bool keep_apart_if_usurped(const struct steward *steward, const json_t *own, json_t *later)
{
    const char *node = steward->site->node->name;
    bool is_usurped = false;
    const char *name = NULL;
    json_t *encoded = NULL;
    json_object_foreach((json_t *)own, name, encoded)
    {
        struct course before;
        struct course after;
        if (!course_decode(encoded, &before) ||
            !course_decode(json_object_get(later, name), &after) ||
            !move_set_usurped_apart(&after, &before, node))
            continue;
        log_error(
            "two_primaries", node,
            "both it and node %s have taken the writes of subscription %s, neither knowing of "
            "the other; it is fenced and left as it is, so save the rows that only it has",
            after.source, name);
        json_object_set_new(later, name, course_encode(&after));
        is_usurped = true;
    }
    return is_usurped;
}

/* Even on a full disk, since it may be to fence. */
void steward_hear(struct steward *steward, const json_t *courses)
{
    struct error retried;
    pthread_mutex_lock(&steward->lock);
    json_t *before = json_copy(steward->courses);
    if (courses_merge(steward->courses, courses)) {
        keep_apart_if_usurped(steward, before, steward->courses);
        steward->changes++;
        steward->is_stored = write_courses(steward, steward->courses, &retried);
        hold_subscribers(steward);
        atomic_store(&steward->is_urgent, true);
        waker_wake(steward->waker);
    }
    json_decref(before);
    pthread_mutex_unlock(&steward->lock);
}

/* The command asks for the upkeep itself, so the thread is woken only to look at the parts. */
bool steward_store(struct steward *steward, const char *subscription, const struct course *course,
                   struct error *error)
{
    struct course own;
    pthread_mutex_lock(&steward->lock);
    json_auto_t *next = json_deep_copy(steward->courses);
    course_decode(json_object_get(next, subscription), &own);
    json_object_set_new(next, subscription, course_encode(course));
    bool is_later = course_compare(course, &own) > 0 &&
                    !move_is_stale_turn(course, &own, steward->site->node->name);
    bool is_same = json_equal(next, steward->courses);
    bool is_taken =
        (is_later || is_same ||
         fail(error, ERROR_OPERATOR,
              "another command has moved subscription %s meanwhile; see `tailrace status`",
              subscription)) &&
        ((is_same && steward->is_stored) || write_courses(steward, next, error));
    if (is_taken) {
        steward->is_stored = !keep_apart_if_usurped(steward, steward->courses, next);
        json_object_update(steward->courses, next);
        steward->changes += is_later;
        hold_subscribers(steward);
    }
    json_decref(g_steal_pointer(&next));
    pthread_mutex_unlock(&steward->lock);
    waker_wake(steward->waker);
    return is_taken &&
           state_await_mirrors(steward->site->database.state, steward->site->database.halt, error);
}

static bool has_layout_for(const struct steward *steward, const json_t *courses)
{
    g_autofree char *layout = courses_layout(steward->site->config, courses, steward->site->node);
    return strcmp(layout, steward->layout) == 0;
}

bool steward_is_current(struct steward *steward)
{
    json_auto_t *courses = steward_courses(steward);
    return has_layout_for(steward, courses);
}

/* ---- Upkeep ---- */

struct pg *steward_borrow(struct steward *steward, struct error *error)
{
    pthread_mutex_lock(&steward->work_lock);
    if (steward->pg == NULL)
        steward->pg = pg_connect(&steward->site->database, PG_MODE_SQL, "steward", error);
    atomic_store(&steward->is_away, steward->pg == NULL);
    return steward->pg;
}

void steward_give_back(struct steward *steward, bool has_failed)
{
    if (has_failed)
        g_clear_pointer(&steward->pg, pg_close);
    pthread_mutex_unlock(&steward->work_lock);
}

static uint64_t count_changes(struct steward *steward)
{
    pthread_mutex_lock(&steward->lock);
    uint64_t changes = steward->changes;
    pthread_mutex_unlock(&steward->lock);
    return changes;
}

/* A report must not wait for the disk. */
static void read_breaches(struct steward *steward)
{
    struct error ignored; /* The node reports that. */
    g_autoptr(GPtrArray) marks = state_names(steward->site->database.state, MARK_BREACH, &ignored);
    pthread_mutex_lock(&steward->lock);
    json_array_clear(steward->breaches);
    for (unsigned index = 0; marks != NULL && index < marks->len; index++)
        json_array_append_new(steward->breaches,
                              report_text((const char *)marks->pdata[index] + strlen(MARK_BREACH)));
    pthread_mutex_unlock(&steward->lock);
}

/* Nothing that can wait is done while writes may be held up. */
static bool holds_writes(const struct steward *steward, const json_t *courses)
{
    const GPtrArray *subscriptions = steward->site->config->subscriptions;
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct course course = upkeep_find_course(courses, subscriptions->pdata[index]);
        if (move_holds_writes(&course) || course_delays_restart(&course))
            return true;
    }
    return false;
}

/* The courses are read under the work lock, so an older one's fence is never set after a newer's.
 */
bool steward_keep_up(struct steward *steward, struct error *error)
{
    struct pg *pg = steward_borrow(steward, error);
    uint64_t changes = count_changes(steward);
    json_auto_t *courses = steward_courses(steward);
    bool tidies = changes != steward->tidied && has_layout_for(steward, courses) &&
                  !holds_writes(steward, courses);
    bool is_done = pg != NULL && pg_admit(pg, error) &&
                   upkeep_set_fences(steward->upkeep, pg, courses, error) &&
                   (!tidies || upkeep_tidy(steward->upkeep, pg, courses, error));
    steward->tidied = is_done && tidies ? changes : steward->tidied;
    read_breaches(steward);
    steward_give_back(steward, !is_done);
    return is_done;
}

/* A smart shutdown waits for every connection to end, so an idle one is closed. */
static bool has_upkeep(struct steward *steward)
{
    json_auto_t *courses = steward_courses(steward);
    pthread_mutex_lock(&steward->work_lock);
    bool has_work =
        count_changes(steward) != steward->tidied || upkeep_has_fences(steward->upkeep, courses);
    steward_give_back(steward, !has_work);
    return has_work;
}

/* ---- The thread ---- */

/* Somebody may have deleted the file. */
static bool keep_stored(struct steward *steward, struct error *error)
{
    g_autofree char *path = g_build_filename(steward->site->node->data_dir, COURSES_FILE, NULL);
    pthread_mutex_lock(&steward->lock);
    bool is_stored = json_object_size(steward->courses) == 0 ||
                     (steward->is_stored && g_file_test(path, G_FILE_TEST_EXISTS)) ||
                     write_courses(steward, steward->courses, error);
    steward->is_stored = is_stored;
    pthread_mutex_unlock(&steward->lock);
    return is_stored;
}

static bool restart_if_due(struct steward *steward, struct error *error)
{
    const struct site *site = steward->site;
    json_auto_t *courses = steward_courses(steward);
    if (has_layout_for(steward, courses))
        return true;
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct course course =
            upkeep_find_course(courses, site->config->subscriptions->pdata[index]);
        if (course_delays_restart(&course))
            return true;
    }
    g_autoptr(config_handle) next = config_with_courses(site->config, courses, error);
    if (next == NULL)
        return false;
    log_info("restarting", site->node->name, "starts again, for its part in a move of the writes");
    steward->options.restart(steward->options.context);
    halt_pause(site->database.halt, RETRY_SPAN_LIMIT);
    return true;
}

struct rounds {
    uint64_t due;
    uint64_t failing_since;
    uint64_t retry_span;
};

/* A database that is away is tried often, since it takes writes as soon as it is back. */
static void make_round(struct steward *steward, struct rounds *rounds)
{
    struct error error;
    uint64_t start = clock_now();
    if (!has_upkeep(steward) || steward_keep_up(steward, &error)) {
        health_clear(steward->health);
        uint64_t span = MIN(ROUND_COST_FACTOR * (clock_now() - start), 30 * ROUND_SPAN);
        *rounds = (struct rounds){.due = clock_now() + MAX(ROUND_SPAN, span)};
        return;
    }
    rounds->failing_since = rounds->failing_since != 0 ? rounds->failing_since : start;
    rounds->retry_span = CLAMP(2 * rounds->retry_span, FIRST_RETRY_SPAN, RETRY_SPAN_LIMIT);
    rounds->due =
        clock_now() + (atomic_load(&steward->is_away) ? FIRST_RETRY_SPAN : rounds->retry_span);
    if (start - rounds->failing_since > COMPLAINT_DELAY &&
        !halt_raised(steward->site->database.halt))
        health_set(steward->health, &error);
}

static void *serve(void *argument)
{
    struct steward *steward = argument;
    const struct halt *halt = steward->site->database.halt;
    struct rounds rounds = {0};
    while (!halt_raised(halt)) {
        struct error error;
        waker_arm(steward->waker);
        if (atomic_exchange(&steward->is_urgent, false) || clock_now() >= rounds.due)
            make_round(steward, &rounds);
        if (!keep_stored(steward, &error) || !restart_if_due(steward, &error))
            health_set(steward->health, &error);
        halt_sleep(halt, steward->waker, rounds.due);
    }
    return NULL;
}

/* ---- Life ---- */

static void add_surveyors(struct steward *steward, const struct subscription_config *subscription)
{
    const struct member *absentee = course_absentee(&subscription->course);
    for (unsigned index = 0; absentee != NULL && index < subscription->reserves->len; index++) {
        const struct subscription_config *reserve = subscription->reserves->pdata[index];
        if (strcmp(reserve->source->name, absentee->node) != 0)
            continue;
        struct surveyor *surveyor = g_new(struct surveyor, 1);
        *surveyor = surveyor_open(steward->options.host, reserve, LANE_COMPARE, steward->health,
                                  steward->surveyor_waker);
        g_hash_table_insert(steward->surveyors, subscription->name, surveyor);
    }
}

struct steward *steward_new(const struct steward_options *options, struct error *error)
{
    const struct site *site = options->host->site;
    json_auto_t *imposed = config_courses(site->config);
    json_auto_t *courses = json_object();
    if (!courses_read(site->node->data_dir, site->config->cluster, courses, error))
        return NULL;
    bool has_news = courses_merge(courses, imposed);
    struct steward *steward = g_new(struct steward, 1);
    *steward =
        (struct steward){*options,
                         site,
                         host_health(options->host, "fence", NULL),
                         .waker = waker_new(),
                         .layout = courses_layout(site->config, imposed, site->node),
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .breaches = json_array(),
                         .courses = json_incref(courses),
                         .is_stored = !has_news,
                         .changes = json_object_size(courses) > 0,
                         .work_lock = PTHREAD_MUTEX_INITIALIZER,
                         .upkeep = upkeep_new(site),
                         .surveyor_lock = PTHREAD_MUTEX_INITIALIZER,
                         .surveyors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                         .surveyor_waker = waker_new()};
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *subscription = site->config->subscriptions->pdata[index];
        if (subscription->source == site->node)
            add_surveyors(steward, subscription);
    }
    hold_subscribers(steward);
    return steward;
}

void steward_start(struct steward *steward)
{
    thread_start(&steward->thread, "steward", serve, steward);
}

void steward_stop(struct steward *steward)
{
    if (steward != NULL)
        thread_join(&steward->thread);
}

void steward_free(struct steward *steward)
{
    if (steward == NULL)
        return;
    pg_close(steward->pg);
    upkeep_free(steward->upkeep);
    g_hash_table_unref(steward->surveyors);
    waker_free(steward->surveyor_waker);
    waker_free(steward->waker);
    health_free(steward->health);
    json_decref(steward->courses);
    json_decref(steward->breaches);
    g_free(steward->layout);
    g_free(steward);
}

struct surveyor *steward_borrow_surveyor(struct steward *steward, const char *subscription)
{
    struct surveyor *surveyor = g_hash_table_lookup(steward->surveyors, subscription);
    return surveyor != NULL && pthread_mutex_trylock(&steward->surveyor_lock) == 0 ? surveyor
                                                                                   : NULL;
}

void steward_give_back_surveyor(struct steward *steward)
{
    pthread_mutex_unlock(&steward->surveyor_lock);
}

void steward_report(struct steward *steward, json_t *report, json_t *problems)
{
    report_problem(problems, steward->health);
    pthread_mutex_lock(&steward->lock);
    json_object_update_new(report, json_pack("{so so}", "courses", json_deep_copy(steward->courses),
                                             "breaches", json_deep_copy(steward->breaches)));
    pthread_mutex_unlock(&steward->lock);
}

bool steward_note_breach(struct steward *steward, const char *subscription, bool is_breached,
                         struct error *error)
{
    bool is_marked = false;
    struct state *state = steward->site->database.state;
    bool is_noted = topology_has_mark(state, MARK_BREACH, subscription, &is_marked, error) &&
                    (is_marked == is_breached ||
                     topology_set_mark(state, MARK_BREACH, subscription, is_breached, error));
    read_breaches(steward);
    return is_noted;
}
