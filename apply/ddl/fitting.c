/* A fitting's passes. */
#include "apply/ddl/fitter.h"

enum {
    /* A transaction keeps a lock on each of them, and on their indexes. */
    REVISIONS_A_PASS = 250,
    /* Far more than any chain of dependencies needs, with a change of plan or two. */
    ROUND_LIMIT = 100,
};

struct revision *revision_new(const char *key, json_t *base, json_t *want)
{
    struct revision *revision = g_new(struct revision, 1);
    *revision = (struct revision){.key = g_strdup(key),
                                  .base = json_incref(base),
                                  .want = json_incref(want),
                                  .notes = json_array(),
                                  .chores = g_ptr_array_new_with_free_func(chore_free)};
    return revision;
}

void revision_free(void *revision)
{
    struct revision *self = revision;
    g_free(self->key);
    g_free(self->contents);
    json_decref(self->base);
    json_decref(self->want);
    json_decref(self->notes);
    json_decref(self->parts_under_parent);
    g_ptr_array_unref(self->chores);
    g_free(self);
}

bool fitting_needs_dump(const json_t *object)
{
    return phrases_of_object(object)->create == NULL && !fact_has(object, "of_identity");
}

void fitter_set_base(struct fitter *fitter, struct revision *revision, json_t *base)
{
    g_autofree char *old = revision->base != NULL ? fact_identity(revision->base) : NULL;
    if (old != NULL && g_hash_table_lookup(fitter->holders, old) == revision)
        g_hash_table_remove(fitter->holders, old);
    json_decref(revision->base);
    revision->base = base;
    revision->is_dirty = true;
    if (base != NULL)
        g_hash_table_insert(fitter->holders, fact_identity(base), revision);
}

/* ---- One pass ---- */

static void read_target(struct fitter *fitter, const GPtrArray *window)
{
    g_autoptr(GString) names = g_string_new("{0:0}");
    for (unsigned index = 0; index < window->len; index++) {
        const struct revision *revision = window->pdata[index];
        if (revision->base != NULL)
            pg_list_add(names, fact_text(revision->base, "name"));
        if (revision->want != NULL)
            pg_list_add(names, fact_text(revision->want, "name"));
    }
    const struct facts_query query = {fitter->fitting->whole, .of_target = true,
                                      .wanted = names->str};
    json_auto_t *facts = facts_read(fitter->fitting->pg, &query, fitter->error);
    const char *key = NULL;
    json_t *object = NULL;
    json_object_foreach(facts, key, object) json_object_set_new(object, "key", json_string(key));
    json_decref(fitter->target);
    fitter->target = facts_by_identity(facts);
    fitter->has_failed = facts == NULL;
    fitter->is_stale = false;
}

static void run_stage(struct fitter *fitter, const GPtrArray *window, void (*stage)(struct visit *))
{
    if (fitter->is_stale && !fitter->has_failed)
        read_target(fitter, window);
    for (unsigned index = 0; index < window->len && !fitter->has_failed; index++) {
        struct visit visit = {fitter, window->pdata[index], NULL, NULL};
        const json_t *base = visit.revision->base;
        g_autofree char *identity = base != NULL ? fact_identity(base) : NULL;
        visit.have = base != NULL ? json_object_get(fitter->target, identity) : NULL;
        visit.have_parts = facts_by_identity(fact_parts(visit.have));
        stage(&visit);
        json_decref(visit.have_parts);
    }
}

/* The roster keeps who made it, which decides whether a role is ours to alter. */
static void conclude(struct fitter *fitter, struct revision *revision)
{
    revision->is_dirty = true;
    revision->is_finished = !revision->has_acted && json_array_size(revision->notes) == 0;
    if (!revision->is_finished || revision->is_deferred || revision->is_patch ||
        revision->base == NULL)
        return;
    json_t *base = json_deep_copy(revision->want);
    if (fact_has(revision->base, "made"))
        json_object_set_new(base, "made", json_true());
    fitter_set_base(fitter, revision, base);
}

static bool save(struct fitting *fitting, struct revision *revision, struct error *error)
{
    bool is_whole = revision->is_finished && !revision->is_deferred;
    revision->is_dirty = false;
    return roster_store(fitting->pg, fitting->key, revision->key,
                        is_whole && revision->is_leaving ? NULL : revision->base,
                        is_whole ? revision->digest : 0, error);
}

static void run_pass(struct fitter *fitter, const GPtrArray *window)
{
    static void (*const stages[])(struct visit *) = {
        fit_stranger,   fit_lost_parents, fit_dropped_parts, fit_dropped_object, fit_name,
        fit_part_names, fit_object,       fit_columns,       fit_parts,          fit_properties};
    struct fitting *fitting = fitter->fitting;
    for (unsigned index = 0; index < window->len; index++) {
        struct revision *revision = window->pdata[index];
        revision->has_acted = revision->is_deferred = revision->lacks_finder = false;
        json_array_clear(revision->notes);
        g_ptr_array_set_size(revision->chores, 0);
    }
    /* Subscriptions may share types and functions. */
    fitter->has_failed =
        !fitting->begin(fitting->context, fitter->error) ||
        !pg_run(fitting->pg,
                "SET LOCAL check_function_bodies = off; SET LOCAL TimeZone = 'UTC';"
                " SELECT pg_advisory_xact_lock(hashtext('tailrace.objects'))",
                NULL, fitter->error);
    fitter->is_stale = true;
    for (size_t index = 0; index < G_N_ELEMENTS(stages); index++)
        run_stage(fitter, window, stages[index]);
    for (unsigned index = 0; index < window->len; index++)
        conclude(fitter, window->pdata[index]);
    for (unsigned index = 0; index < fitting->revisions->len && !fitter->has_failed; index++) {
        struct revision *revision = fitting->revisions->pdata[index];
        fitter->has_failed = revision->is_dirty && !save(fitting, revision, fitter->error);
    }
    fitter->has_failed =
        fitter->has_failed || !fitting->commit(fitting->context, fitter->events, fitter->error);
    g_array_set_size(fitter->events, 0);
}

/* ---- The whole ---- */

/* What goes comes first, and the youngest of that. Then what is there already, since it may hold a
 * name that something new needs. */
static int compare_revisions(const void *left, const void *right)
{
    const struct revision *one = *(struct revision *const *)left;
    const struct revision *other = *(struct revision *const *)right;
    if ((one->want == NULL) != (other->want == NULL))
        return one->want == NULL ? -1 : 1;
    const struct object_phrases *kinds[] = {
        phrases_of_object(one->want != NULL ? one->want : one->base),
        phrases_of_object(other->want != NULL ? other->want : other->base)};
    uint64_t oids[] = {g_ascii_strtoull(one->key + strcspn(one->key, ":") + 1, NULL, 10),
                       g_ascii_strtoull(other->key + strcspn(other->key, ":") + 1, NULL, 10)};
    int order = kinds[0] != kinds[1] ? (kinds[0] > kinds[1]) - (kinds[0] < kinds[1])
                                     : (oids[0] > oids[1]) - (oids[0] < oids[1]);
    return one->want == NULL ? -order : order;
}

/* A sequence that was made anew under its name is worth keeping, with all that depends on it. */
static void pass_on_sequences(struct fitter *fitter)
{
    const GPtrArray *revisions = fitter->fitting->revisions;
    for (unsigned index = 0; index < revisions->len; index++) {
        struct revision *heir = revisions->pdata[index];
        if (heir->base != NULL || !fact_is(heir->want, "SEQUENCE"))
            continue;
        g_autofree char *identity = fact_identity(heir->want);
        struct revision *holder = g_hash_table_lookup(fitter->holders, identity);
        if (holder == NULL || holder->want != NULL ||
            !facts_agree(holder->base, heir->want, "of_identity"))
            continue;
        json_t *base = json_incref(holder->base);
        fitter_set_base(fitter, holder, NULL);
        fitter_set_base(fitter, heir, base);
    }
}

/* Returns whether another is worth while. */
static bool run_round(struct fitter *fitter)
{
    const GPtrArray *revisions = fitter->fitting->revisions;
    g_autoptr(GPtrArray) window = g_ptr_array_new();
    bool has_acted = false;
    for (unsigned next = 0; next < revisions->len && !fitter->has_failed;) {
        g_ptr_array_set_size(window, 0);
        for (; next < revisions->len && window->len < REVISIONS_A_PASS; next++) {
            if (!((struct revision *)revisions->pdata[next])->is_finished)
                g_ptr_array_add(window, revisions->pdata[next]);
        }
        if (window->len > 0)
            run_pass(fitter, window);
        for (unsigned index = 0; index < window->len; index++)
            has_acted |= ((struct revision *)window->pdata[index])->has_acted;
    }
    return has_acted && !fitter->has_failed;
}

static void clear_event(void *item)
{
    struct fitting_event *event = item;
    g_free(event->label);
    g_free(event->other);
    g_free(event->text);
}

bool fitting_run(struct fitting *fitting, struct error *error)
{
    g_autoptr(GHashTable) holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct fitting_event));
    g_array_set_clear_func(events, clear_event);
    struct fitter fitter = {
        .fitting = fitting, .holders = holders, .events = events, .error = error};
    g_ptr_array_sort(fitting->revisions, compare_revisions);
    for (unsigned index = 0; index < fitting->revisions->len; index++) {
        struct revision *revision = fitting->revisions->pdata[index];
        if (revision->base != NULL)
            g_hash_table_insert(holders, fact_identity(revision->base), revision);
    }
    pass_on_sequences(&fitter);
    for (unsigned round = 0; round < ROUND_LIMIT && run_round(&fitter); round++)
        continue;
    json_decref(fitter.target);
    return !fitter.has_failed;
}
