#include "ctl/ha/office.h"
#include "tests/support/test.h"

enum {
    BEGUN_EPOCH = 100
};

struct memory_registry {
    struct registry interface;
    struct charter charter;
};

static bool read_charter(struct registry *registry, struct charter *charter, struct error *error)
{
    (void)error;
    *charter = ((struct memory_registry *)registry)->charter;
    return true;
}

static bool swap_charter(struct registry *registry, const struct charter *charter,
                         struct error *error)
{
    (void)error;
    ((struct memory_registry *)registry)->charter = *charter;
    return true;
}

/* The instance died between its swap in etcd and saving its tenure. An epoch of 0 is no data. */
static bool resumes(uint32_t own_epoch, uint32_t sibling_epoch)
{
    static const struct registry_operations operations = {read_charter, swap_charter};
    struct memory_registry registry = {{&operations},
                                       {.epoch = BEGUN_EPOCH, .previous = own_epoch}};
    struct office office = {.registry = &registry.interface,
                            .synchronous = 3,
                            .tenure = {.epoch = own_epoch, .is_whole = own_epoch != 0}};
    const struct sibling siblings[INSTANCE_LIMIT] = {
        [1] = {.is_heard = true, .epoch = sibling_epoch}};
    office_open(&office);
    return office_watch(&office, siblings, true, 0);
}

Test(office, a_takeover_that_was_cut_short_is_taken_up_again)
{
    cr_assert(resumes(0, 0));
    cr_assert(resumes(80, 80));
    cr_assert(resumes(80, 90));
}

Test(office, one_that_has_lost_its_data_does_not_replace_a_siblings_copy)
{
    cr_assert_not(resumes(80, BEGUN_EPOCH));
    cr_assert_not(resumes(0, BEGUN_EPOCH));
    cr_assert_not(resumes(0, 80));
}
