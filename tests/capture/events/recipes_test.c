#include "dataplane/message/log_reader.h"
#include "tests/capture/events/column.h"
#include "tests/capture/rig.h"

/* Of the last row that capture has queued. */
static struct table *captured_table(struct rig *rig)
{
    rig_catch_up(rig);
    struct table *table = NULL;
    struct log_reader reader = {0};
    struct error error;
    pthread_mutex_lock(&rig->lock);
    for (unsigned index = 0; index < rig->messages->len; index++) {
        cr_assert(log_reader_open(&reader, rig->messages->pdata[index], &error), "%s", error.text);
        for (struct change change; log_reader_next(&reader, &change, &error) == LOG_STEP_CHANGE;) {
            if (change.kind != CHANGE_INSERT)
                continue;
            table_release(table);
            table = table_decode(log_reader_table(&reader, change.table));
        }
    }
    pthread_mutex_unlock(&rig->lock);
    log_reader_clear(&reader);
    return table;
}

static char *recipes_of(const struct table *table)
{
    GString *recipes = g_string_new(NULL);
    for (size_t index = 0; index < table->shape.column_count; index++) {
        const char *recipe = table->shape.columns[index].recipe;
        g_string_append_printf(recipes, "%s ", recipe != NULL ? recipe : "-");
    }
    return g_string_free(recipes, FALSE);
}

Test(recipes, the_wal_and_the_inventory_agree_and_a_new_label_keeps_the_outline)
{
    struct rig *rig = rig_new(server_new(), "public.t");
    sql_run(rig->source,
            "CREATE EXTENSION hstore; CREATE EXTENSION seg; CREATE TYPE mood AS ENUM ('sad', 'ok');"
            "CREATE DOMAIN plain AS int[]; CREATE DOMAIN price AS numeric(10, 2);"
            "CREATE DOMAIN frame AS box; CREATE TYPE wordrange AS RANGE (subtype = text);"
            "CREATE TYPE pair AS (a mood, gone int, b price[], c tstzrange);"
            "ALTER TYPE pair DROP ATTRIBUTE gone;"
            "CREATE TABLE t (a int[], b plain, c seg, d mood, e price[], f frame[], g hstore,"
            " h wordmultirange, i pair, j seg[])");
    rig_start(rig);
    sql_run(rig->source, "INSERT INTO t DEFAULT VALUES");
    struct table *before = captured_table(rig);
    sql_run(rig->source,
            "ALTER TYPE mood ADD VALUE 'fair' BEFORE 'ok'; INSERT INTO t DEFAULT VALUES");
    struct table *after = captured_table(rig);
    cr_assert_str_eq(scratch_keep(recipes_of(after)),
                     "- - - {3:sad4:fair2:ok} 655366@[,numeric; [;box; hstore; *text; "
                     "({}[,numeric;tstzrange;) [,; ");
    cr_assert_neq(before->fingerprint, after->fingerprint);
    cr_assert_eq(before->outline, after->outline);

    struct source source;
    source_open(&source, rig->source);
    struct table *listed = source_describe(&source);
    cr_assert(slice_equal(listed->encoded, after->encoded));
    table_release(listed);
    table_release(before);
    table_release(after);
    pg_close(source.pg);
    rig_free(rig);
}
