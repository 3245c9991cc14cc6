#include "ctl/node/publisher/agenda.h"

#include "ctl/node/report.h"

/* No label has a star outside its quotes. */
#define ALL_TABLES "*"

json_t *agenda_new(void)
{
    return json_pack("{sb sb s{} s{} s{} s{}}", "silent", false, "first", false, "patterns",
                     "tables", "bookmarks", "outdated");
}

static json_t *part(const json_t *agenda, const char *name)
{
    return json_object_get(agenda, name);
}

void agenda_begin(json_t *agenda)
{
    json_object_set_new(agenda, "silent", json_true());
    json_object_set_new(agenda, "first", json_true());
    agenda_add_patterns(agenda, ALL_TABLES, OWES_ROWS);
}

bool agenda_is_silent(const json_t *agenda)
{
    return part(agenda, "silent") == json_true();
}

bool agenda_is_first(const json_t *agenda)
{
    return part(agenda, "first") == json_true();
}

static void owe(json_t *list, const char *name, enum owing owing)
{
    json_object_set_new(list, name,
                        json_boolean(owing == OWES_REPLACEMENT || part(list, name) == json_true()));
}

void agenda_add_table(json_t *agenda, const char *label, enum owing owing)
{
    owe(part(agenda, "tables"), label, owing);
    agenda_set_bookmark(agenda, label, NULL);
}

void agenda_add_patterns(json_t *agenda, const char *patterns, enum owing owing)
{
    owe(part(agenda, "patterns"), patterns, owing);
}

void agenda_note_selection(json_t *agenda, const char *tables, const char *exclude,
                           bool owes_newcomers)
{
    json_t *selection = json_pack("[s s?]", tables, exclude);
    if (owes_newcomers && part(agenda, "former") == NULL &&
        !json_equal(selection, part(agenda, "selection")))
        json_object_set(agenda, "former", part(agenda, "selection"));
    json_object_set_new(agenda, "selection", selection);
}

void agenda_outdate(json_t *agenda, const char *label, const char *reason)
{
    json_object_set_new(part(agenda, "outdated"), label != NULL ? label : ALL_TABLES,
                        report_text(reason));
}

bool agenda_has_outdated(const json_t *agenda, const char *publication, struct error *error)
{
    json_t *outdated = part(agenda, "outdated");
    const char *label = json_object_iter_key(json_object_iter(outdated));
    if (label == NULL)
        return false;
    bool is_all = part(outdated, ALL_TABLES) != NULL;
    label = is_all ? ALL_TABLES : label;
    fail(error, ERROR_OPERATOR,
         "%s %s%s; run `tailrace snapshot %s` to publish the rows as they are",
         is_all ? "every table" : label, member_text(outdated, label),
         !is_all && json_object_size(outdated) > 1 ? ", and is not the only one" : "", publication);
    return true;
}

bool agenda_has_table(const json_t *agenda, const char *label)
{
    return part(part(agenda, "tables"), label) != NULL ||
           part(part(agenda, "outdated"), label) != NULL;
}

bool agenda_has_work(const json_t *agenda)
{
    return json_object_size(part(agenda, "patterns")) + agenda_count_tables(agenda) > 0 ||
           part(agenda, "former") != NULL;
}

size_t agenda_count_tables(const json_t *agenda)
{
    return json_object_size(part(agenda, "tables"));
}

static const struct source_table *table_at(const struct inventory *inventory, unsigned index)
{
    return inventory->tables->pdata[index];
}

/* Patterns are checked before they are added. */
static void resolve_patterns(json_t *agenda, const char *patterns, enum owing owing,
                             const struct inventory *inventory)
{
    struct error ignored;
    g_autoptr(selection_handle) selection = selection_new(patterns, NULL, &ignored);
    for (unsigned index = 0; selection != NULL && index < inventory->tables->len; index++) {
        const struct source_table *source = table_at(inventory, index);
        if (!selection_matches(selection, &source->table->shape))
            continue;
        bool is_outdated = json_object_del(part(agenda, "outdated"), source->label) == 0;
        agenda_add_table(agenda, source->label, is_outdated ? OWES_REPLACEMENT : owing);
    }
}

static void resolve_newcomers(json_t *agenda, const struct inventory *inventory)
{
    const json_t *former = part(agenda, "former");
    struct error ignored;
    g_autoptr(selection_handle) selection =
        former != NULL ? selection_new(json_string_value(json_array_get(former, 0)),
                                       json_string_value(json_array_get(former, 1)), &ignored)
                       : NULL;
    for (unsigned index = 0; selection != NULL && index < inventory->tables->len; index++) {
        if (!selection_matches(selection, &table_at(inventory, index)->table->shape))
            agenda_add_table(agenda, table_at(inventory, index)->label, OWES_ROWS);
    }
    json_object_del(agenda, "former");
}

/* The former list is left with the others. */
static void keep_existing(json_t *agenda, const char *name, const struct inventory *inventory)
{
    json_t *kept = json_object();
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        const char *label = table_at(inventory, index)->label;
        json_object_set(kept, label, part(part(agenda, name), label));
        json_object_del(part(agenda, name), label);
    }
    json_object_set_new(agenda, name, kept);
}

static void end_if_done(json_t *agenda)
{
    if (agenda_count_tables(agenda) == 0)
        json_object_set_new(agenda, "first", json_false());
}

json_t *agenda_resolve(json_t *agenda, const struct inventory *inventory)
{
    json_t *of_all = part(part(agenda, "outdated"), ALL_TABLES);
    for (unsigned index = 0; of_all != NULL && index < inventory->tables->len; index++)
        json_object_set(part(agenda, "outdated"), table_at(inventory, index)->label, of_all);
    const char *patterns = NULL;
    json_t *replaces = NULL;
    json_object_foreach(part(agenda, "patterns"), patterns, replaces) resolve_patterns(
        agenda, patterns, json_is_true(replaces) ? OWES_REPLACEMENT : OWES_ROWS, inventory);
    json_object_clear(part(agenda, "patterns"));
    resolve_newcomers(agenda, inventory);
    json_t *forgotten = json_incref(part(agenda, "tables"));
    keep_existing(agenda, "tables", inventory);
    keep_existing(agenda, "bookmarks", inventory);
    keep_existing(agenda, "outdated", inventory);
    json_object_set_new(agenda, "silent", json_false());
    end_if_done(agenda);
    return forgotten;
}

bool agenda_owes(const json_t *agenda, const char *label, enum owing *owing)
{
    const json_t *replaces = part(part(agenda, "tables"), label);
    *owing = json_is_true(replaces) ? OWES_REPLACEMENT : OWES_ROWS;
    return replaces != NULL;
}

void agenda_owe_rows(json_t *agenda, const char *label)
{
    json_object_del(part(agenda, "tables"), label);
    agenda_add_table(agenda, label, OWES_ROWS);
}

void agenda_strike(json_t *agenda, const char *label)
{
    json_object_del(part(agenda, "tables"), label);
    agenda_set_bookmark(agenda, label, NULL);
    end_if_done(agenda);
}

const char *agenda_bookmark(const json_t *agenda, const char *label)
{
    return json_string_value(part(part(agenda, "bookmarks"), label));
}

void agenda_set_bookmark(json_t *agenda, const char *label, const char *bookmark)
{
    json_t *bookmarks = part(agenda, "bookmarks");
    if (label == NULL)
        json_object_clear(bookmarks);
    else if (bookmark == NULL)
        json_object_del(bookmarks, label);
    else
        json_object_set_new(bookmarks, label, json_string(bookmark));
}
