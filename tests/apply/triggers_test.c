/* Triggers on the target that fire even for the replica role. */
#include "tests/apply/rig.h"

#define PLAIN "CREATE TABLE t (id int PRIMARY KEY, doc text);"
#define PARTITIONED                                                          \
    "CREATE TABLE t (id int PRIMARY KEY, doc text) PARTITION BY RANGE (id);" \
    "CREATE TABLE middle PARTITION OF t DEFAULT PARTITION BY RANGE (id);"    \
    "CREATE TABLE leaf PARTITION OF middle DEFAULT;"

static const char columns[] = "id:int4:key doc:text";

/* The trigger notes the rows that t has when it fires, and refuses the word "bad". */
static struct rig *watched(const char *tables, const char *table, const char *timing)
{
    g_autofree char *schema = g_strdup_printf(
        "%1$s CREATE TABLE seen (n serial, docs text);"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
        " IF new.doc = 'bad' THEN RAISE 'not today'; END IF;"
        " INSERT INTO seen (docs) SELECT string_agg(doc, '' ORDER BY id) FROM t; RETURN new; END "
        "$$;"
        "CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON %2$s INITIALLY %3$s"
        " FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE %2$s ENABLE ALWAYS TRIGGER note",
        tables, table, timing);
    return rig_new(schema);
}

static void require_every_state_seen(struct rig *rig)
{
    struct table *table = rig_table(rig, "t", columns);
    rig_write(rig, CHANGE_INSERT, table, NULL, "1,a");
    rig_write(rig, CHANGE_UPDATE, table, NULL, "1,b");
    rig_write(rig, CHANGE_INSERT, table, NULL, "2,c");
    rig_begin(rig);
    log_writer_truncate(rig->writer, table);
    rig_commit(rig);
    rig_apply_all(rig);
    cr_assert_str_eq(rig_rows(rig, "seen"), "(1,a) (2,b) (3,bc)");
    rig_free(rig);
}

Test(triggers, one_on_the_table_sees_every_change_in_order)
{
    require_every_state_seen(watched(PLAIN, "t", "IMMEDIATE"));
}

Test(triggers, one_on_a_partition_does_too)
{
    require_every_state_seen(watched(PARTITIONED, "leaf", "IMMEDIATE"));
}

Test(triggers, a_deferred_one_fires_at_the_end_of_its_own_transaction)
{
    require_every_state_seen(watched(PLAIN, "t", "DEFERRED"));
}

Test(triggers, a_deferred_one_that_fails_says_why_and_all_before_it_commits)
{
    struct rig *rig = watched(PARTITIONED "CREATE TABLE other (id int PRIMARY KEY, doc text);",
                              "leaf", "DEFERRED");
    rig_write(rig, CHANGE_INSERT, rig_table(rig, "other", columns), NULL, "1,good");
    rig_write(rig, CHANGE_INSERT, rig_table(rig, "t", columns), NULL, "1,bad");
    cr_assert_not(rig_apply(rig));
    cr_assert_eq(rig->outcome.error.kind, ERROR_OPERATOR, "%s", rig->outcome.error.text);
    assert_contains(rig->outcome.error.text, "not today");
    cr_assert_str_eq(rig_rows(rig, "other"), "(1,good)");
    cr_assert_str_eq(rig_rows(rig, "t"), "");
    rig_free(rig);
}
