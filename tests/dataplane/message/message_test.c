#include "dataplane/base/checksum.h"
#include "dataplane/message/log_format.h"
#include "dataplane/message/row.h"
#include "dataplane/message/table.h"
#include "tests/support/test.h"

static struct message *sample_message(void)
{
    const struct slice parts[] = {{(const uint8_t *)"ab", 2}, {0}, {(const uint8_t *)"c", 1}};
    return message_new(MESSAGE_CONTROL, parts, G_N_ELEMENTS(parts));
}

Test(message, any_flipped_bit_or_lost_byte_fails_verification)
{
    g_autoptr(message_handle) message = sample_message();
    struct error error;
    cr_assert(message_verify(message, &error));
    cr_assert_eq(message_kind(message), MESSAGE_CONTROL);
    cr_assert(slice_equal(message_body(message), (struct slice){(const uint8_t *)"abc", 3}));
    for (size_t bit = 0; bit < message->size * 8; bit++) {
        message->bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
        cr_assert_not(message_verify(message, &error));
        message->bytes[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    while (message->size > 0) {
        message->size--;
        cr_assert_not(message_verify(message, &error));
    }
}

Test(message, an_unknown_version_is_named)
{
    g_autoptr(message_handle) message = sample_message();
    message->bytes[8] = 99;
    store_u32(message->bytes + 4, checksum(message->bytes + 8, message->size - 8));
    struct error error;
    cr_assert_not(message_verify(message, &error));
    assert_contains(error.text, "format version 99");
}

Test(table, comes_back_whole_and_refuses_every_truncation)
{
    const struct column columns[] = {
        {"id", {"pg_catalog", "int4"}, -1, COLUMN_KEY, 23, .recipe = NULL},
        {"naïve", {"app", "mood"}, 12, COLUMN_GENERATED, BASE_TYPE_ENUM, .recipe = NULL}};
    struct table *table = table_new(&(struct table_shape){
        {"app", "part"},
        &(struct qualified_name){"app", "all"},
        1,
        columns,
        2,
        "LATIN1",
        (const struct column_definition[]){{"", ""}, {"app.mood AS text", "id + 1"}},
        {.share = ""}});
    struct table *copy = table_decode(table->encoded);
    cr_assert_eq(copy->fingerprint, table->fingerprint);
    cr_assert_str_eq(copy->shape.definitions[1].types, "app.mood AS text");
    cr_assert_str_eq(copy->shape.definitions[1].expression, "id + 1");
    cr_assert_str_eq(copy->shape.ancestors[0].name, "all");
    cr_assert_eq(copy->shape.column_count, 2);
    cr_assert_eq(copy->shape.columns[0].type_modifier, -1);
    cr_assert_str_eq(copy->shape.columns[1].name, "naïve");
    cr_assert_str_eq(copy->shape.columns[1].type.schema, "app");
    cr_assert_eq(copy->shape.columns[1].flags, COLUMN_GENERATED);
    for (size_t size = 0; size < table->encoded.size; size++)
        cr_assert_null(table_decode((struct slice){table->encoded.bytes, size}));
    table_release(copy);
    table_release(table);
}

Test(table, recipes_follow_the_bytes_of_a_descriptor_without_them)
{
    struct column columns[] = {{"id", {"pg_catalog", "int4"}, -1, COLUMN_KEY, 23, .recipe = NULL},
                               {"tags", {"app", "hstore"}, -1, 0, BASE_TYPE_OTHER, .recipe = NULL}};
    const struct table_shape shape = {.name = {"app", "t"}, .columns = columns, .column_count = 2};
    struct table *plain = table_new(&shape);
    columns[1].recipe = "hstore;";
    struct table *table = table_new(&shape);
    cr_assert_null(table->shape.columns[0].recipe);
    cr_assert_str_eq(table->shape.columns[1].recipe, "hstore;");
    cr_assert(
        slice_equal(plain->encoded, (struct slice){table->encoded.bytes, plain->encoded.size}));
    cr_assert_eq(table->outline, plain->fingerprint);
    for (size_t size = plain->encoded.size + 1; size < table->encoded.size; size++)
        cr_assert_null(table_decode((struct slice){table->encoded.bytes, size}));
    g_autofree uint8_t *stray = g_memdup2(table->encoded.bytes, table->encoded.size);
    store_u16(stray + plain->encoded.size, 2);
    cr_assert_null(table_decode((struct slice){stray, table->encoded.size}));
    table_release(plain);
    table_release(table);
}

Test(table, has_one_spelling_whichever_byte_is_changed)
{
    const struct column column = {"id", {"app", "mood"}, -1, COLUMN_KEY, 23, .recipe = "hstore;"};
    struct table *table = table_new(
        &(struct table_shape){.name = {"app", "t"},
                              .columns = &column,
                              .column_count = 1,
                              .destination = {.name = {"app", "u"}, .share = "", .mapping = 1}});
    for (size_t change = 0; change < table->encoded.size * 256; change++) {
        g_autofree uint8_t *bytes = g_memdup2(table->encoded.bytes, table->encoded.size);
        bytes[change / 256] = (uint8_t)change;
        struct table *changed = table_decode((struct slice){bytes, table->encoded.size});
        if (changed == NULL)
            continue;
        struct table *again = table_new(&changed->shape);
        cr_assert(slice_equal(again->encoded, changed->encoded), "byte %zu", change / 256);
        table_release(again);
        table_release(changed);
    }
    table_release(table);
}

Test(table, names_are_quoted_only_where_they_must_be)
{
    g_autofree char *plain = qualified_name_text((struct qualified_name){"public", "t_1"});
    g_autofree char *odd = qualified_name_text((struct qualified_name){"1a", "A.\"b"});
    cr_assert_str_eq(plain, "public.t_1");
    cr_assert_str_eq(odd, "\"1a\".\"A.\"\"b\"");
}

Test(row, splits_into_exactly_its_fields)
{
    struct buffer row = {0};
    put_be32(&row, FIELD_NULL);
    put_be32(&row, FIELD_UNCHANGED);
    put_be32(&row, FIELD_TEXT | 2);
    put_bytes(&row, "42", 2);
    size_t start = field_begin(&row);
    put_u8(&row, 1);
    cr_assert(field_end(&row, start));
    struct slice fields[5];
    cr_assert_not(row_split(buffer_slice(&row), 3, fields));
    cr_assert_not(row_split(buffer_slice(&row), 5, fields));
    cr_assert_not(row_split((struct slice){row.bytes, row.size - 1}, 4, fields));
    cr_assert(row_split(buffer_slice(&row), 4, fields));
    for (size_t index = 0; index < 4; index++)
        cr_assert_eq(field_is_text(fields[index]), index == 2);
    cr_assert_eq(fields[2].size, 6);
    cr_assert_eq(field_word(fields[3]), 1);
    buffer_free(&row);
}

#define HEADER(...)                   \
    {                                 \
        __VA_ARGS__, 0, 0, 0, 0, 0, 0 \
    }

Test(log_admit, takes_skips_restarts_and_sees_gaps)
{
    static const struct {
        struct log_header header;
        enum log_verdict verdict;
        uint64_t position;
    } steps[] = {
        {HEADER(7, 0, 10, 0, 0), LOG_SKIP, 10},
        {HEADER(7, 11, 20, 0, 0), LOG_BROKEN, 10}, /* A gap. */
        {HEADER(8, 10, 20, 0, 0), LOG_BROKEN, 10}, /* Another stream. */
        {HEADER(7, 5, 20, 0, 0), LOG_TAKE, 20},    /* Batched differently. */
        {HEADER(7, 20, 30, 1, LOG_MORE), LOG_BROKEN, 20},
        {HEADER(7, 20, 30, 0, LOG_MORE), LOG_TAKE, 20},
        {HEADER(7, 20, 30, 2, 0), LOG_BROKEN, 20}, /* A lost piece. */
        {HEADER(7, 20, 31, 1, 0), LOG_BROKEN, 20}, /* A piece of another transaction. */
        {HEADER(7, 20, 30, 1, LOG_MORE), LOG_TAKE, 20},
        {HEADER(7, 10, 20, 0, 0), LOG_SKIP, 20},
        {HEADER(7, 20, 30, 0, LOG_MORE), LOG_RESTART, 20},
        {HEADER(7, 20, 30, 1, 0), LOG_TAKE, 30},
        {HEADER(7, 20, 30, 1, 0), LOG_SKIP, 30},
        {HEADER(7, 30, 40, 0, 0), LOG_TAKE, 40},
    };
    struct log_place place = {.incarnation = 7, .position = 10};
    for (size_t index = 0; index < G_N_ELEMENTS(steps); index++) {
        struct error error = {0};
        cr_assert_eq(log_admit(&place, &steps[index].header, &error), steps[index].verdict,
                     "step %zu", index);
        cr_assert_eq(place.position, steps[index].position, "step %zu", index);
        cr_assert_eq(error.kind == ERROR_OPERATOR, steps[index].verdict == LOG_BROKEN);
    }
}
