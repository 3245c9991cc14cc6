#include "dataplane/message/row.h"
#include "dataplane/value/identity.h"
#include "tests/support/test.h"

static struct identity identity_of_flag(uint32_t word, uint8_t byte)
{
    const struct column column = {"v", {"pg_catalog", "bool"}, -1, COLUMN_KEY, .base_type = 16};
    struct table *table =
        table_new(&(struct table_shape){.name = {"s", "t"}, .columns = &column, .column_count = 1});
    uint8_t field[FIELD_WORD_SIZE + 1] = {[FIELD_WORD_SIZE] = byte};
    store_be32(field, word);
    struct identity identity =
        identity_of_row(table, identity_of_table(table), &(struct slice){field, sizeof field});
    table_release(table);
    return identity;
}

Test(identity, of_a_boolean_key_is_the_same_from_either_log_source)
{
    cr_assert(identity_equal(identity_of_flag(1, 1), identity_of_flag(FIELD_TEXT | 1, 't')));
    cr_assert(identity_equal(identity_of_flag(1, 0), identity_of_flag(FIELD_TEXT | 1, 'f')));
    cr_assert_not(identity_equal(identity_of_flag(1, 0), identity_of_flag(1, 1)));
}
