#include "capture/assemble/notices.h"

#include <assert.h>

#include "capture/assemble/alterations.h"

static const char another_name[] = "was written under another name";
static const char swapped[] = "had its file exchanged for another";

struct touched {
    struct relation *before;
    struct relation *after; /* Set as its GONE is considered. */
    bool existed;
    const char *reload;
    const char *excusable; /* The same, for a target that does not follow alterations. */
    uint64_t shape;        /* The outline of its rows' descriptor, if it has had rows. */
    bool has_two_shapes;
    bool has_hidden_rows; /* Its asides do not add up to what it holds. */
    struct table *first;  /* Of a new one: its descriptor at its first row. */
    uint64_t judged;      /* The catalog's generation at its last row or truncate. */
    bool rewriting;       /* VACUUM FULL, CLUSTER or ALTER TABLE has announced its next file. */
    bool moved;           /* To another file, which nothing explains so far. */
};

struct notices {
    const struct catalog *catalog;
    const struct relations *relations;
    struct log_writer *log;
    struct alterations *alterations; /* NULL unless it describes them. */
    struct asides *asides;
    bool expects_changes;
    bool is_altering;   /* The log has been told. */
    GPtrArray *touched; /* In order of first touch. */
    GHashTable *by_oid;
    GHashTable *walked; /* The types whose holders are all marked for a reload. */
    unsigned step;      /* Each table has one for GONE, and then one for RELOAD. */
};

static void free_touched(void *item)
{
    struct touched *touched = item;
    relation_free(touched->before);
    relation_free(touched->after);
    table_release(touched->first);
    g_free(touched);
}

struct notices *notices_new(const struct catalog *catalog, const struct relations *relations,
                            struct log_writer *log, bool describes, struct asides *asides)
{
    struct notices *notices = g_new0(struct notices, 1);
    notices->log = log;
    notices->asides = asides;
    notices->alterations = describes ? alterations_new(catalog, relations) : NULL;
    notices->catalog = catalog;
    notices->relations = relations;
    notices->touched = g_ptr_array_new_with_free_func(free_touched);
    notices->by_oid = g_hash_table_new(NULL, NULL);
    notices->walked = g_hash_table_new(NULL, NULL);
    return notices;
}

void notices_free(struct notices *notices)
{
    g_ptr_array_unref(notices->touched);
    g_hash_table_unref(notices->by_oid);
    g_hash_table_unref(notices->walked);
    alterations_free(notices->alterations);
    g_free(notices);
}

void notices_expect_changes(struct notices *notices)
{
    notices->expects_changes = notices->alterations != NULL;
}

static void forget_walks(struct notices *notices)
{
    if (g_hash_table_size(notices->walked) > 0)
        g_hash_table_remove_all(notices->walked);
}

static void start_over(struct notices *notices)
{
    g_autofree char *alterations =
        notices->expects_changes ? alterations_take(notices->alterations) : NULL;
    if (notices->is_altering)
        log_writer_announce(notices->log, CHANGE_ALTERED, alterations);
    notices->expects_changes = notices->is_altering = false;
    forget_walks(notices);
    if (notices->touched->len == 0)
        return;
    g_ptr_array_set_size(notices->touched, 0);
    g_hash_table_remove_all(notices->by_oid);
    notices->step = 0;
}

static struct touched *touch(struct notices *notices, uint32_t oid)
{
    struct touched *touched = g_hash_table_lookup(notices->by_oid, GUINT_TO_POINTER(oid));
    if (touched != NULL)
        return touched;
    union catalog_row row;
    touched = g_new0(struct touched, 1);
    touched->before = relation_new(notices->relations, oid);
    touched->existed = catalog_find(notices->catalog, CATALOG_CLASS, oid, 0, &row);
    g_ptr_array_add(notices->touched, touched);
    g_hash_table_insert(notices->by_oid, GUINT_TO_POINTER(oid), touched);
    return touched;
}

/* With its partitions, which are selected by its name. Damaged catalogs may hold a loop. */
static void touch_family(struct notices *notices, uint32_t head)
{
    g_autoptr(GHashTable) parents = g_hash_table_new(NULL, NULL);
    GQueue waiting = G_QUEUE_INIT;
    g_queue_push_tail(&waiting, GUINT_TO_POINTER(head));
    while (waiting.length > 0) {
        uint32_t oid = GPOINTER_TO_UINT(g_queue_pop_head(&waiting));
        union catalog_row row;
        touch(notices, oid);
        if (!catalog_find(notices->catalog, CATALOG_CLASS, oid, 0, &row) || row.class.kind != 'p' ||
            !g_hash_table_add(parents, GUINT_TO_POINTER(oid)))
            continue;
        for (uint32_t child = 0;
             (child = catalog_linked(notices->catalog, LINK_CHILD, oid, child)) != 0;)
            g_queue_push_tail(&waiting, GUINT_TO_POINTER(child));
    }
}

void notices_reload(struct notices *notices, uint32_t oid, const char *reason)
{
    struct touched *touched = touch(notices, oid);
    touched->has_hidden_rows = true;
    if (touched->reload == NULL)
        touched->reload = reason;
}

/* For what a target can also follow by altering its table. */
static void reload_or_alter(struct notices *notices, uint32_t oid, const char *reason)
{
    struct touched *touched = touch(notices, oid);
    const char **kept = notices->alterations == NULL ? &touched->reload : &touched->excusable;
    touched->has_hidden_rows |= touched->judged != 0;
    if (*kept == NULL)
        *kept = reason;
}

/* Rows from before the new label would have the old one. */
static void note_relabelling(struct notices *notices, uint32_t oid, const char *reason)
{
    struct touched *touched = touch(notices, oid);
    touched->has_two_shapes |= touched->shape != 0;
    reload_or_alter(notices, oid, reason);
}

void notices_truncated(struct notices *notices, uint32_t oid)
{
    touch(notices, oid)->moved = false;
}

static void queue_type(struct notices *notices, GQueue *waiting, uint32_t type)
{
    if (type != 0 && g_hash_table_add(notices->walked, GUINT_TO_POINTER(type)))
        g_queue_push_tail(waiting, GUINT_TO_POINTER(type));
}

/* Every table with a column that holds values of the type, at any depth. */
static void mark_holders(struct notices *notices, uint32_t altered, const char *reason,
                         void (*mark)(struct notices *notices, uint32_t oid, const char *reason))
{
    const struct catalog *catalog = notices->catalog;
    GQueue waiting = G_QUEUE_INIT;
    queue_type(notices, &waiting, altered);
    while (waiting.length > 0) {
        uint32_t type = GPOINTER_TO_UINT(g_queue_pop_head(&waiting));
        for (uint32_t oid = 0; (oid = catalog_linked(catalog, LINK_WRAPPER, type, oid)) != 0;)
            queue_type(notices, &waiting, oid);
        for (uint32_t oid = 0; (oid = catalog_linked(catalog, LINK_COLUMN, type, oid)) != 0;) {
            union catalog_row row;
            if (!catalog_find(catalog, CATALOG_CLASS, oid, 0, &row))
                continue;
            if (row.class.kind == 'r')
                mark(notices, oid, reason);
            queue_type(notices, &waiting, row.class.row_type);
        }
    }
}

/* Any relation's columns are also the fields of its row type. */
static void observe_field(struct notices *notices, const struct attribute_row *old,
                          const struct attribute_row *new)
{
    bool retyped = old == NULL || old->type != new->type;
    if (retyped && g_hash_table_contains(notices->walked, GUINT_TO_POINTER(new->type)))
        forget_walks(notices); /* They missed this holder. */
    union catalog_row owner;
    if (!catalog_find(notices->catalog, CATALOG_CLASS, new->table, 0, &owner))
        return;
    /* A new relation counts its columns before they are entered; an altered one, after. */
    bool altered = old == NULL ? new->number > owner.class.attribute_count
                               : retyped || new->dropped || strcmp(old->name, new->name) != 0;
    if (altered)
        mark_holders(notices, owner.class.row_type, "holds a composite type whose fields changed",
                     notices_reload);
}

/* Its marks are weaker than a composite's, so neither walk can stand for the other. */
static void observe_relabelling(struct notices *notices, uint32_t type)
{
    forget_walks(notices);
    mark_holders(notices, type, "holds an enum that had a label renamed", note_relabelling);
    forget_walks(notices);
}

/* What changes the meaning of stored values. A type is dropped only after its columns. */
static void observe_types(struct notices *notices, enum catalog_kind kind,
                          const union catalog_row *old, const union catalog_row *new)
{
    if (new == NULL)
        return;
    if (kind == CATALOG_ATTRIBUTE)
        observe_field(notices, old != NULL ? &old->attribute : NULL, &new->attribute);
    else if (kind == CATALOG_ENUM && old != NULL && strcmp(old->label.name, new->label.name) != 0)
        observe_relabelling(notices, new->label.type);
    else if (kind == CATALOG_TYPE || kind == CATALOG_RANGE)
        forget_walks(notices); /* It may wrap a type that was walked. */
}

static void observe_move(struct notices *notices, const struct class_row *old,
                         const struct class_row *new)
{
    uint64_t file = catalog_file(notices->catalog, new, new->file_number);
    if (file == catalog_file(notices->catalog, old, old->file_number))
        return;
    struct touched *touched = touch(notices, new->oid);
    uint32_t holder = catalog_linked(notices->catalog, LINK_FILE, file, 0);
    if (touched->rewriting || new->rewrites != 0) {
        touched->rewriting = false;
    } else if (holder != 0) {
        notices_reload(notices, new->oid, swapped);
        notices_reload(notices, holder, swapped);
    } else if (old->tablespace == new->tablespace) {
        touched->moved = true;
    }
}

static void observe_class(struct notices *notices, const struct class_row *old,
                          const struct class_row *new)
{
    const struct class_row *either = old != NULL ? old : new;
    assert(either != NULL);
    if (either->persistence == 't' || (either->kind != 'r' && either->kind != 'p'))
        return;
    touch(notices, either->oid);
    if (old == NULL && new->rewrites != 0)
        touch(notices, new->rewrites)->rewriting = true;
    if (old == NULL || new == NULL)
        return;
    if (strcmp(old->name, new->name) != 0 || old->schema != new->schema ||
        old->is_partition != new->is_partition)
        touch_family(notices, new->oid);
    /* The rewrite that ends such a spell shows nothing if it has no rows. */
    if (old->persistence != new->persistence || old->access_method != new->access_method)
        notices_reload(notices, new->oid, "was not logged for a while");
    observe_move(notices, old, new);
}

static bool is_text_type(uint32_t type)
{
    return type == BASE_TYPE_TEXT || type == BASE_TYPE_VARCHAR;
}

static void observe_attribute(struct notices *notices, const struct attribute_row *old,
                              const struct attribute_row *new)
{
    if (new == NULL || new->dropped)
        return;
    if (new->has_missing && (old == NULL || !old->has_missing))
        reload_or_alter(notices, new->table, REASON_GAINED " with a default");
    /* At once, since targets match columns by name, and it may be changed back after some rows. */
    if (old != NULL && strcmp(old->name, new->name) != 0)
        reload_or_alter(notices, new->table, "had a column renamed");
    /* Neither need rewrite the table, and a target's own ALTER may give its rows other values. */
    if (old != NULL && old->type != new->type &&
        !(is_text_type(old->type) && is_text_type(new->type)))
        notices_reload(notices, new->table, "had a column's type changed");
    if (old != NULL && new->generated == 'v' && new->has_default && !old->has_default)
        notices_reload(notices, new->table, "had a virtual column's expression set");
}

static void observe_schema(struct notices *notices, const struct name_row *old,
                           const struct name_row *new)
{
    if (strcmp(old->name, new->name) == 0)
        return;
    for (uint32_t oid = 0;
         (oid = catalog_linked(notices->catalog, LINK_SCHEMA, old->oid, oid)) != 0;)
        touch_family(notices, oid);
}

/* A table that no target has is not worth a halt of them all. */
static void observe_alteration(struct notices *notices, enum catalog_kind kind,
                               const union catalog_row *old, const union catalog_row *new)
{
    uint32_t oid = alterations_observe(notices->alterations, kind, old, new);
    union catalog_row row;
    if (oid == 0 || notices->is_altering ||
        (catalog_find(notices->catalog, CATALOG_CLASS, oid, 0, &row) && row.class.kind == 'r' &&
         touch(notices, oid)->before->role != ROLE_TABLE))
        return;
    notices->is_altering = true;
    log_writer_announce(notices->log, CHANGE_ALTERING, "");
}

void notices_observe(struct notices *notices, enum catalog_kind kind, const union catalog_row *old,
                     const union catalog_row *new)
{
    const union catalog_row *either = old != NULL ? old : new;
    assert(either != NULL);
    if (notices->expects_changes)
        observe_alteration(notices, kind, old, new);
    observe_types(notices, kind, old, new);
    if (kind == CATALOG_CLASS) {
        observe_class(notices, old != NULL ? &old->class : NULL, new != NULL ? &new->class : NULL);
    } else if (kind == CATALOG_ATTRIBUTE) {
        touch(notices, either->attribute.table);
        observe_attribute(notices, old != NULL ? &old->attribute : NULL,
                          new != NULL ? &new->attribute : NULL);
    } else if (kind == CATALOG_INDEX) {
        touch(notices, either->index.table);
    } else if (kind == CATALOG_INHERITS) {
        touch_family(notices, either->inherits.child);
    } else if (kind == CATALOG_NAMESPACE && old != NULL && new != NULL) {
        observe_schema(notices, &old->named, &new->named);
    }
}

static bool same_name(const struct relation *left, const struct relation *right)
{
    return qualified_name_equal(left->table->shape.name, right->table->shape.name);
}

static bool keeps_ancestors(const struct relation *before, const struct relation *after)
{
    size_t count = before->ancestors->len;
    return count == 0 ||
           (count <= after->ancestors->len &&
            memcmp(before->ancestors->data, after->ancestors->data, count * sizeof(uint32_t)) == 0);
}

/* Whether a change would miss a target of the table as it was, or reach another. The transaction
 * may yet put the table back, and then nothing else would show that. */
static const char *why_misdirected(const struct notices *notices, const struct relation *before,
                                   const struct relation *now)
{
    if (before->role != ROLE_TABLE)
        return "came into the selection";
    if (now->role != ROLE_TABLE ||
        relations_selected_apart(notices->relations, before->table, now->table))
        return "was written while it was out of the selection";
    if (relations_selected_apart(notices->relations, now->table, before->table))
        return another_name;
    return NULL;
}

static void judge_rows(struct notices *notices, struct touched *touched, const struct relation *now)
{
    touched->reload = why_misdirected(notices, touched->before, now);
    if (touched->reload != NULL)
        return;
    if (!same_name(touched->before, now))
        reload_or_alter(notices, now->oid, another_name);
    else if (!keeps_ancestors(touched->before, now))
        reload_or_alter(notices, now->oid, "was written while it was detached from its parent");
    touched->has_two_shapes |= touched->shape != 0 && touched->shape != now->table->outline;
    touched->shape = now->table->outline;
}

bool notices_admit(struct notices *notices, const struct relation *relation)
{
    struct touched *touched =
        notices->touched->len > 0
            ? g_hash_table_lookup(notices->by_oid, GUINT_TO_POINTER(relation->oid))
            : NULL;
    if (touched == NULL && notices->expects_changes && relation->role == ROLE_TABLE)
        touched = touch(notices, relation->oid);
    if (touched == NULL)
        return relation->role == ROLE_TABLE;
    if (touched->reload == NULL && touched->judged != relation->generation)
        judge_rows(notices, touched, relation);
    touched->judged = relation->generation;
    touched->has_hidden_rows |= relation->role == ROLE_IGNORED;
    if (!touched->existed && touched->first == NULL && relation->role == ROLE_TABLE)
        touched->first = table_retain(relation->table);
    return touched->reload == NULL && relation->role == ROLE_TABLE;
}

static const char *why_unselected(const struct notices *notices, const struct relation *before)
{
    union catalog_row row;
    if (!catalog_find(notices->catalog, CATALOG_CLASS, before->oid, 0, &row))
        return "was dropped";
    if (row.class.persistence != 'p')
        return "became unlogged";
    if (before->ancestors->len > 0 && !row.class.is_partition)
        return "was detached from its parent";
    return REASON_RENAMED " or moved out of the selection";
}

static const char *why_gone(const struct notices *notices, const struct touched *touched)
{
    const struct relation *before = touched->before;
    const struct relation *after = touched->after;
    if (before->role != ROLE_TABLE)
        return NULL;
    if (after->role != ROLE_TABLE)
        return why_unselected(notices, before);
    if (!same_name(before, after))
        return REASON_RENAMED;
    if (!keeps_ancestors(before, after))
        return "was detached from its parent";
    if (relations_selected_apart(notices->relations, before->table, after->table))
        return REASON_RENAMED " or moved out of the selection";
    return NULL;
}

/* Targets match columns by name, so a name that comes to stand for other values would keep its old
 * ones there. The catalog forgets what a dropped column was called. */
static const char *why_columns_differ(const struct relation *before, const struct relation *after)
{
    bool any_dropped = false;
    for (size_t index = 0; index < after->attribute_count; index++) {
        const struct attribute *attribute = &after->attributes[index];
        bool existed = index < before->attribute_count && !before->attributes[index].dropped;
        if (attribute->dropped)
            any_dropped = true;
        else if (!existed && any_dropped)
            return REASON_GAINED " that may have a dropped one's name";
    }
    return NULL;
}

static const char *why_reloaded(const struct notices *notices, const struct touched *touched)
{
    if (touched->after->role != ROLE_TABLE)
        return NULL;
    if (!touched->existed)
        return REASON_CREATED;
    if (touched->before->role != ROLE_TABLE)
        return "came into the selection";
    const char *gone = why_gone(notices, touched);
    if (gone != NULL)
        return gone;
    if (relations_selected_apart(notices->relations, touched->after->table, touched->before->table))
        return "came into the selection";
    if (touched->before->ancestors->len == 0 && touched->after->ancestors->len > 0)
        return "was attached to a parent";
    if (touched->excusable != NULL || touched->reload != NULL)
        return touched->excusable != NULL ? touched->excusable : touched->reload;
    return touched->moved ? swapped : why_columns_differ(touched->before, touched->after);
}

/* Whether a target that makes the transaction's alterations first can then take its rows. */
static bool can_be_altered(const struct notices *notices, const struct touched *touched)
{
    const struct table *before = touched->before->table;
    const struct table *after = touched->after->table;
    if (before == NULL || after == NULL)
        return false;
    return touched->reload == NULL && !touched->moved && !touched->has_two_shapes &&
           (touched->shape == 0 || touched->shape == after->outline) &&
           !relations_selected_apart(notices->relations, before, after) &&
           !relations_selected_apart(notices->relations, after, before);
}

/* Those of a new table, which may have gone by another name or parent then. */
static bool were_rows_astray(const struct touched *touched)
{
    const struct table_shape *now = &touched->after->table->shape;
    const struct table_shape *then = touched->first != NULL ? &touched->first->shape : now;
    return touched->has_hidden_rows || then->ancestor_count != now->ancestor_count ||
           !qualified_name_equal(then->name, now->name);
}

bool notices_write_next(struct notices *notices, bool *done, struct error *error)
{
    unsigned count = notices->touched->len;
    *done = notices->step == 2 * count;
    if (*done) {
        start_over(notices);
        return true;
    }
    bool first_round = notices->step < count;
    struct touched *touched = notices->touched->pdata[notices->step++ % count];
    if (first_round)
        touched->after = relation_new(notices->relations, touched->before->oid);
    if (first_round && notices->is_altering && can_be_altered(notices, touched))
        alterations_vouch(notices->alterations, touched->before, touched->after);
    const char *reason = first_round ? why_gone(notices, touched) : why_reloaded(notices, touched);
    if (reason != NULL)
        log_writer_notice(notices->log, first_round ? CHANGE_GONE : CHANGE_RELOAD,
                          (first_round ? touched->before : touched->after)->table, reason);
    if (!first_round && reason != NULL && !touched->existed && were_rows_astray(touched))
        asides_tell_loss(notices->asides, notices->log, touched->after->table,
                         REASON_LOSS " the changes that gave it its first rows");
    return relation_check_storage(notices->relations, touched->after, error);
}
