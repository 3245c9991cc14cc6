#include "capture/pgoutput/parser.h"

#include "capture/pgoutput/look.h"
#include "tests/support/test.h"

#define BYTES(text)                               \
    {                                             \
        (const uint8_t *)(text), sizeof(text) - 1 \
    }
#define ZERO4 "\0\0\0\0"
#define TABLE "\0\0\x40\x01"
#define TUPLE     \
    "\0\x04"      \
    "t\0\0\0\x02" \
    "42"          \
    "n"           \
    "u"           \
    "b\0\0\0\x01" \
    "\xFF"

enum sample {
    BEGIN,
    COMMIT,
    ORIGIN,
    RELATION,
    TYPE,
    INSERT,
    UPDATE,
    UPDATE_OF_KEY,
    DELETE,
    TRUNCATE,
    MESSAGE,
    SAMPLE_COUNT
};

// clang-format off
static const struct slice samples[SAMPLE_COUNT] = {
    [BEGIN] = BYTES("B" "\0\0\0\x01\0\0\0\x10" ZERO4 "\0\0\0\x05" "\xFF\xFF\xFF\xFE"),
    [COMMIT] = BYTES("C\0" "\0\0\0\x01\0\0\0\x10" "\0\0\0\x01\0\0\0\x40" ZERO4 "\0\0\0\x05"),
    [ORIGIN] = BYTES("O" ZERO4 ZERO4 "far\0"),
    [RELATION] = BYTES("R" TABLE "public\0" "t\0" "d\0\x02"
                       "\x01" "id\0" "\0\0\0\x17" "\xFF\xFF\xFF\xFF"
                       "\0" "v\0" "\0\0\x04\x13" "\0\0\0\x0E"),
    [TYPE] = BYTES("Y" TABLE "\0" "mood\0"),
    [INSERT] = BYTES("I" TABLE "N" TUPLE),
    [UPDATE] = BYTES("U" TABLE "N" TUPLE),
    [UPDATE_OF_KEY] = BYTES("U" TABLE "K" "\0\x01" "t" ZERO4 "N" TUPLE),
    [DELETE] = BYTES("D" TABLE "O" TUPLE),
    [TRUNCATE] = BYTES("T" "\0\0\0\x02" "\x01" TABLE "\0\0\x40\x02"),
    [MESSAGE] = BYTES("M\x01" ZERO4 "\0\0\0\x20" "tailrace\0" "\0\0\0\x04" "wait"),
};
// clang-format on

static struct pgoutput_message parsed(enum sample sample)
{
    struct pgoutput_message message;
    struct error error;
    cr_assert(pgoutput_parse(samples[sample], &message, &error), "%d: %s", sample, error.text);
    cr_assert_eq(message.kind, samples[sample].bytes[0]);
    return message;
}

static void expect_tuple(struct pgoutput_tuple tuple)
{
    static const struct pgoutput_value expected[] = {{PGOUTPUT_TEXT, BYTES("42")},
                                                     {PGOUTPUT_NULL, {0}},
                                                     {PGOUTPUT_UNCHANGED, {0}},
                                                     {PGOUTPUT_BINARY, BYTES("\xFF")}};
    cr_assert_eq(tuple.value_count, G_N_ELEMENTS(expected));
    struct reader values = reader_of(tuple.values);
    for (size_t index = 0; index < G_N_ELEMENTS(expected); index++) {
        struct pgoutput_value value = pgoutput_read_value(&values);
        cr_assert(value.form == expected[index].form &&
                  slice_equal(value.bytes, expected[index].bytes));
    }
    cr_assert(reader_finished(&values));
}

Test(pgoutput_parser, reads_transactions_and_descriptions)
{
    struct pgoutput_transaction begin = parsed(BEGIN).transaction;
    cr_assert(begin.commit_start == 0x100000010 && begin.xid == 0xFFFFFFFE);
    cr_assert_eq(begin.commit_time, 946684800000005);
    cr_assert_eq(parsed(COMMIT).transaction.commit_end, 0x100000040);
    cr_assert_str_eq(parsed(ORIGIN).origin, "far");
    cr_assert_str_eq(parsed(TYPE).relation.schema, "pg_catalog");

    struct pgoutput_relation relation = parsed(RELATION).relation;
    cr_assert(relation.oid == 0x4001 && relation.identity == 'd' && relation.column_count == 2);
    cr_assert(g_str_equal(relation.schema, "public") && g_str_equal(relation.name, "t"));
    struct reader columns = reader_of(relation.columns);
    struct pgoutput_column id = pgoutput_read_column(&columns);
    struct pgoutput_column other = pgoutput_read_column(&columns);
    cr_assert(g_str_equal(id.name, "id") && id.in_identity && id.type == 23 &&
              id.type_modifier == -1);
    cr_assert(!other.in_identity && other.type == 1043 && other.type_modifier == 14);
    cr_assert(reader_finished(&columns));

    struct pgoutput_logical logical = parsed(MESSAGE).logical;
    cr_assert(logical.transactional && logical.position == 0x20);
    cr_assert_str_eq(logical.prefix, "tailrace");
    cr_assert(slice_equal(logical.content, (struct slice)BYTES("wait")));
}

Test(pgoutput_parser, reads_changes)
{
    expect_tuple(parsed(INSERT).row.new);
    cr_assert_eq(parsed(UPDATE).row.old_kind, PGOUTPUT_OLD_ABSENT);
    struct pgoutput_row update = parsed(UPDATE_OF_KEY).row;
    cr_assert(update.old_kind == PGOUTPUT_OLD_KEY && update.old.values.size == 5);
    expect_tuple(update.new);
    struct pgoutput_row deletion = parsed(DELETE).row;
    cr_assert(deletion.old_kind == PGOUTPUT_OLD_FULL && deletion.new.value_count == 0);
    cr_assert_eq(deletion.relation, 0x4001);
    expect_tuple(deletion.old);
    struct pgoutput_truncate truncate = parsed(TRUNCATE).truncate;
    cr_assert(truncate.options == 1 && truncate.relations.size == 8);
    cr_assert_eq(load_be32(truncate.relations.bytes + 4), 0x4002);
}

/* In memory of exactly that size, so that a sanitizer sees any read past it. */
static bool parses(const uint8_t *bytes, size_t size)
{
    g_autofree uint8_t *copy = g_memdup2(bytes, size);
    struct pgoutput_message message;
    struct error error;
    return pgoutput_parse((struct slice){copy, size}, &message, &error);
}

Test(pgoutput_parser, refuses_what_is_cut_short_padded_or_out_of_place)
{
    for (enum sample sample = 0; sample < SAMPLE_COUNT; sample++) {
        for (size_t size = 0; size <= samples[sample].size + 1; size++)
            cr_assert_eq(parses(samples[sample].bytes, size), size == samples[sample].size,
                         "sample %d, %zu bytes", sample, size);
    }
    // clang-format off
    static const struct slice wrong[] = {
        BYTES("S" ZERO4 "\x01"),
        BYTES("I" TABLE "K" TUPLE "N" TUPLE),
        BYTES("D" TABLE "N" TUPLE),
        BYTES("U" TABLE "O" TUPLE "O" TUPLE),
        BYTES("I" TABLE "N" "\0\x01" "x"),
        BYTES("I" TABLE "N" "\0\x01" "t\xFF\xFF\xFF\xFF"),
        BYTES("T" "\x40\0\0\x01" "\0" TABLE),
        BYTES("C\0" ZERO4 "\0\0\0\x10" ZERO4 "\0\0\0\x10" ZERO4 ZERO4),
    };
    // clang-format on
    for (size_t index = 0; index < G_N_ELEMENTS(wrong); index++)
        cr_assert_not(parses(wrong[index].bytes, wrong[index].size), "case %zu", index);
}

Test(pgoutput_parser, reads_frames)
{
    struct pgoutput_frame frame;
    struct error error;
    struct slice keepalive = BYTES("k" ZERO4 "\0\0\0\x30" ZERO4 ZERO4 "\x01");
    cr_assert(pgoutput_parse_frame(keepalive, &frame, &error));
    cr_assert(frame.keepalive && frame.wants_reply && frame.position == 0x30);
    keepalive.size--;
    cr_assert_not(pgoutput_parse_frame(keepalive, &frame, &error));
    struct slice data = BYTES("w" ZERO4 ZERO4 ZERO4 ZERO4 ZERO4 ZERO4 "xy");
    cr_assert(pgoutput_parse_frame(data, &frame, &error));
    cr_assert(!frame.keepalive && slice_equal(frame.message, (struct slice)BYTES("xy")));
    data.size = 24;
    cr_assert_not(pgoutput_parse_frame(data, &frame, &error));
}

Test(pgoutput_parser, a_snapshot_sees_transactions_across_the_wraparound)
{
    cr_assert(snapshot_text_sees("10:20:", 19));
    cr_assert_not(snapshot_text_sees("10:20:", 20));
    cr_assert(snapshot_text_sees("10:20:10,14", 13));
    cr_assert_not(snapshot_text_sees("10:20:10,14", 14));
    const char *wrapped = "4294967290:4294967306:4294967290,4294967300";
    cr_assert(snapshot_text_sees(wrapped, 4294967295) && snapshot_text_sees(wrapped, 9));
    cr_assert(!snapshot_text_sees(wrapped, 4) && !snapshot_text_sees(wrapped, 10));
}
