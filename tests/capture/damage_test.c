/* Input that passes every checksum, and that no sound server writes. */
#include "capture/assemble/decoder.h"
#include "capture/assemble/notices.h"
#include "tests/support/test.h"

enum {
    DATABASE = 5,
    TABLESPACE = 1663,
    XID = 700,
    USER_OID = 20000,
};

/* The columns that capture reads, and no others, without padding. */
static void describe(enum catalog_kind kind, struct buffer *description)
{
    for (const struct field *field = NULL; (field = catalog_next_field(field)) != NULL;) {
        if (field->kind == kind)
            layout_describe(description, field->column, field->length, 'c');
    }
}

static struct mirror *mirror_with_layouts(void)
{
    struct mirror *mirror = mirror_new(TABLESPACE);
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++) {
        struct buffer description = {0};
        describe(kind, &description);
        cr_assert(catalog_set_layout(mirror->catalog, kind, buffer_slice(&description)));
        buffer_free(&description);
    }
    return mirror;
}

/* For a catalog with no column of variable length. Names are empty. */
static bool add_row(struct catalog *catalog, enum catalog_kind kind, const union catalog_row *row)
{
    struct buffer tuple = {0};
    put_bytes(&tuple, (uint8_t[]){LAYOUT_COLUMN_LIMIT, 0, 0, 0, 24, 0}, 6);
    for (const struct field *field = NULL; (field = catalog_next_field(field)) != NULL;) {
        static const uint8_t no_name[NAME_SIZE];
        if (field->kind == kind)
            put_bytes(&tuple,
                      field->length == NAME_SIZE ? no_name : (const uint8_t *)row + field->offset,
                      (size_t)field->length);
    }
    bool added = catalog_change(catalog, kind, (struct slice){0}, buffer_slice(&tuple));
    buffer_free(&tuple);
    return added;
}

Test(damage, a_catalog_flag_is_true_or_false)
{
    struct mirror *mirror = mirror_with_layouts();
    union catalog_row row = {.class = {.oid = USER_OID}};
    for (uint8_t byte = 0; byte < 3; byte++) {
        memcpy(&row.class.is_partition, &byte, 1);
        cr_assert_eq(add_row(mirror->catalog, CATALOG_CLASS, &row), byte < 2);
    }
    mirror_free(mirror);
}

Test(damage, a_repeated_column_does_not_stand_for_a_missing_one)
{
    struct buffer description = {0};
    struct layout layout;
    layout_describe(&description, "oid", 4, 'i');
    layout_describe(&description, "oid", 4, 'i');
    cr_assert_not(layout_read(&layout, CATALOG_NAMESPACE, buffer_slice(&description)));
    buffer_free(&description);
}

Test(damage, a_table_that_is_its_own_partition_is_looked_at_once)
{
    struct mirror *mirror = mirror_with_layouts();
    union catalog_row table = {.class = {.oid = USER_OID, .kind = 'p', .persistence = 'p'}};
    union catalog_row loop = {.inherits = {USER_OID, USER_OID, 1}};
    cr_assert(add_row(mirror->catalog, CATALOG_CLASS, &table));
    cr_assert(add_row(mirror->catalog, CATALOG_INHERITS, &loop));
    struct relations *relations = relations_new(mirror->catalog, NULL, 0);
    struct notices *notices =
        notices_new(mirror->catalog, relations, NULL, false, &(struct asides){0});
    notices_observe(notices, CATALOG_INHERITS, &loop, NULL);
    int steps = 0;
    struct error error;
    for (bool done = false; !done; steps++)
        cr_assert(notices_write_next(notices, &done, &error));
    cr_assert_eq(steps, 3); /* Its GONE, its RELOAD, and the end. */
    notices_free(notices);
    relations_free(relations);
    mirror_free(mirror);
}

/* A record with only main data, which the decoder borrows for as long as it emits. */
static bool take_words(struct decoder *decoder, uint8_t manager, uint8_t info,
                       const uint32_t words[7], struct error *error)
{
    static uint8_t body[2 + 7 * sizeof *words] = {0xFF, sizeof body - 2};
    memcpy(body + 2, words, sizeof body - 2);
    struct decoder_place place = decoder_place(decoder);
    return decoder_take(decoder,
                        &(struct wal_record){place.position,
                                             place.position + 56,
                                             place.previous,
                                             XID,
                                             manager,
                                             info,
                                             {body, sizeof body}},
                        error);
}

/* A transaction truncates a table that the mirror does not know, and commits with one
 * subtransaction. Returns whether that is followed, which must then write no change. */
static bool follows_truncate(uint32_t subtransaction, struct error *error)
{
    struct decoder_options options = {.version = WAL_OLDEST_VERSION,
                                      .database = DATABASE,
                                      .mirror = mirror_with_layouts(),
                                      .log = log_writer_new(1, 8),
                                      .place = {8, 0, 8}};
    struct decoder *decoder = decoder_new(&options, error);
    const uint32_t truncate[7] = {DATABASE, 1, 0, USER_OID};
    const uint32_t commit[7] = {0, 0, 3, DATABASE, TABLESPACE, 1, subtransaction};
    cr_assert(take_words(decoder, MANAGER_HEAP, 0x30, truncate, error), "%s", error->text);
    bool followed = take_words(decoder, MANAGER_TRANSACTION, 0x80, commit, error);
    cr_assert_eq(decoder_is_emitting(decoder), followed);
    while (followed && decoder_is_emitting(decoder))
        followed = decoder_emit(decoder, error);
    cr_assert_not(log_writer_has_changes(options.log));
    decoder_free(decoder);
    log_writer_free(options.log);
    mirror_free(options.mirror);
    return followed;
}

Test(damage, a_commit_that_lists_a_transaction_twice_is_refused)
{
    struct error error;
    cr_assert_not(follows_truncate(XID, &error));
    assert_contains(error.text, "it lists a transaction twice");
}

Test(damage, a_truncate_of_an_unknown_table_is_passed_over)
{
    struct error error;
    cr_assert(follows_truncate(XID + 1, &error), "%s", error.text);
}

/* From USER_OID + 1 on, each type is a composite of two of the one before. */
static bool find_type(void *self, uint32_t type, struct type_facts *facts)
{
    (void)self;
    *facts = (struct type_facts){"t", -1, 'i', type > USER_OID ? 'c' : 'b', .element = 25};
    return true;
}

static bool find_field(void *self, uint32_t type, size_t index, struct field_facts *facts)
{
    (void)self;
    *facts = (struct field_facts){type - 1, -1, 'i'};
    return index < 2;
}

static const struct type_catalog doubling = {.find_type = find_type, .find_field = find_field};

Test(damage, a_type_with_countless_members_is_refused)
{
    struct error error;
    struct codec *codec = codec_new(&doubling, USER_OID + 10, &error);
    cr_assert_not_null(codec, "%s", error.text);
    codec_free(codec);
    cr_assert_null(codec_new(&doubling, USER_OID + 60, &error));
    assert_contains(error.text, "more than 100000 members");
}

static bool encodes(uint32_t type, const void *bytes, size_t size, struct buffer *wire,
                    struct error *error)
{
    struct codec *codec = codec_new(&doubling, type, error);
    bool encoded = codec_encode(codec, (struct slice){bytes, size}, wire, error);
    codec_free(codec);
    return encoded;
}

Test(damage, entries_for_text_search_may_not_share_a_lexeme)
{
    struct buffer wire = {0};
    struct error error;
    for (uint32_t count = 1; count <= 2; count++) {
        uint32_t vector[32] = {count, 100 << 1, 100 << 1};
        uint32_t query[40] = {count, 1, 0, 100, 1, 0, 100};
        cr_assert_eq(encodes(3614, vector, sizeof vector, &wire, &error), count == 1);
        cr_assert_eq(encodes(3615, query, sizeof query, &wire, &error), count == 1);
    }
    buffer_free(&wire);
}

/* The buffer only claims its size, so its memory is never touched. */
Test(damage, values_that_swell_stop_soon_after_a_gigabyte)
{
    struct buffer wire = {0};
    struct error error;
    const uint32_t jsonb[] = {0x40000001, 0x10000008, 8 << 2, 0x00018000}; /* [1] */
    const uint32_t texts[] = {1, 0, 25, 1, 1, 4 << 2};                     /* {""} */
    cr_assert(encodes(3802, jsonb, sizeof jsonb, &wire, &error), "%s", error.text);
    cr_assert(encodes(USER_OID, texts, sizeof texts, &wire, &error), "%s", error.text);
    buffer_grow(&wire, 1100 << 20);
    wire.size = 1090 << 20;
    cr_assert_not(encodes(3802, jsonb, sizeof jsonb, &wire, &error));
    assert_contains(error.text, "1 GB or longer");
    cr_assert_not(encodes(USER_OID, texts, sizeof texts, &wire, &error));
    assert_contains(error.text, "1 GB or longer");
    buffer_free(&wire);
}
