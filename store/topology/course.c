#include "store/topology/course.h"

#include <glib.h>
#include <inttypes.h>

#include "dataplane/base/checksum.h"
#include "dataplane/base/version_range.h"
#include "store/state/file.h"

enum {
    FILE_VERSION = 1
};

static const char *const membership_names[] = {"follows", "stranded", "rejoins", "forgotten", NULL};
static const char *const entry_names[] = {"none", "as_it_is", "by_repair", NULL};
static const char *const kind_names[MOVE_KIND_COUNT + 1] = {
    "none",       "switchover",    "failover",        "failover_for_good",
    "merge_both", "merge_primary", "merge_secondary", "discard"};
static const char *const step_names[STEP_COUNT + 1] = {
    "none",   "set_up", "capture", "merge",   "judge", "rejoin",  "catch_up", "settle",
    "verify", "pause",  "fence",   "drain",   "empty", "cut",     "recheck",  "point",
    "open",   "resume", "audit",   "reverse", "tidy",  "unpoint", "unfence",  "unpause"};

const char *step_name(enum move_step step)
{
    return step_names[step];
}

const struct member *course_member(const struct course *course, const char *node)
{
    for (unsigned index = 0; index < course->member_count; index++) {
        if (strcmp(course->members[index].node, node) == 0)
            return &course->members[index];
    }
    return NULL;
}

/* ---- As JSON ---- */

/* It is stored under "handover". */
static json_t *encode_junction(const struct junction *junction)
{
    return json_pack("[I I I I I b]", (json_int_t)junction->parting,
                     (json_int_t)junction->parted_at, (json_int_t)junction->incarnation,
                     (json_int_t)junction->opening, (json_int_t)junction->first_xid,
                     junction->is_short_of_rows);
}

json_t *course_encode(const struct course *course)
{
    const struct move *move = &course->move;
    json_t *members = json_array();
    for (const struct member *member = course->members;
         member < course->members + course->member_count; member++)
        json_array_append_new(members, json_pack("[s s s I b]", member->node,
                                                 membership_names[member->membership],
                                                 entry_names[member->entry],
                                                 (json_int_t)member->ticket, member->has_led));
    return json_pack("{sI sI sI ss ss so so s[s s b b b I s s o] so*}", "term",
                     (json_int_t)course->term, "turned_by", (json_int_t)course->turned_by, "serial",
                     (json_int_t)course->serial, "source", course->source, "home", course->home,
                     "handover", encode_junction(&course->junction), "members", members, "move",
                     kind_names[move->kind], step_names[move->step], move->is_undone,
                     move->has_hooks_run, move->was_heir_forgotten, (json_int_t)move->ticket,
                     move->donor, move->heir, encode_junction(&move->junction), "for_good",
                     course->is_for_good ? json_true() : NULL);
}

/* Failure sticks. */
struct decoding {
    const json_t *array;
    size_t next;
    bool *failed;
};

static const json_t *take(struct decoding *decoding)
{
    const json_t *item = json_array_get(decoding->array, decoding->next++);
    *decoding->failed |= item == NULL;
    return item;
}

static uint64_t take_number(struct decoding *decoding)
{
    return (uint64_t)json_integer_value(take(decoding));
}

/* json_is_true is a macro that evaluates its argument twice. */
static bool take_flag(struct decoding *decoding)
{
    const json_t *item = take(decoding);
    return json_is_true(item);
}

static unsigned take_choice(struct decoding *decoding, const char *const *names)
{
    const char *text = json_string_value(take(decoding));
    for (unsigned index = 0; names[index] != NULL; index++) {
        if (g_strcmp0(text, names[index]) == 0)
            return index;
    }
    *decoding->failed = true;
    return 0;
}

static bool copy_name(const json_t *text, char name[COURSE_NAME_SIZE])
{
    return json_is_string(text) &&
           g_strlcpy(name, json_string_value(text), COURSE_NAME_SIZE) < COURSE_NAME_SIZE;
}

static void decode_junction(struct decoding parts, struct junction *junction)
{
    junction->parting = take_number(&parts);
    junction->parted_at = take_number(&parts);
    junction->incarnation = take_number(&parts);
    junction->opening = take_number(&parts);
    junction->first_xid = take_number(&parts);
    junction->is_short_of_rows = take_flag(&parts);
}

static void decode_member(struct decoding parts, struct member *member)
{
    bool is_named = copy_name(take(&parts), member->node);
    member->membership = take_choice(&parts, membership_names);
    member->entry = take_choice(&parts, entry_names);
    member->ticket = take_number(&parts);
    member->has_led = take_flag(&parts);
    *parts.failed |= !is_named;
}

static void decode_move(struct decoding parts, struct move *move)
{
    move->kind = take_choice(&parts, kind_names);
    move->step = take_choice(&parts, step_names);
    move->is_undone = take_flag(&parts);
    move->has_hooks_run = take_flag(&parts);
    move->was_heir_forgotten = take_flag(&parts);
    move->ticket = take_number(&parts);
    bool is_named = copy_name(take(&parts), move->donor) && copy_name(take(&parts), move->heir);
    decode_junction((struct decoding){take(&parts), 0, parts.failed}, &move->junction);
    *parts.failed |= !is_named;
}

bool course_decode(const json_t *encoded, struct course *course)
{
    const json_t *members = json_object_get(encoded, "members");
    *course = (struct course){
        .term = (uint64_t)json_integer_value(json_object_get(encoded, "term")),
        .serial = (uint64_t)json_integer_value(json_object_get(encoded, "serial")),
        .turned_by = (uint64_t)json_integer_value(json_object_get(encoded, "turned_by")),
        .is_for_good = json_object_get(encoded, "for_good") != NULL,
        .member_count = (unsigned)MIN(json_array_size(members), COURSE_MEMBER_LIMIT)};
    bool failed = json_array_size(members) > COURSE_MEMBER_LIMIT ||
                  !copy_name(json_object_get(encoded, "source"), course->source) ||
                  !copy_name(json_object_get(encoded, "home"), course->home);
    decode_junction((struct decoding){json_object_get(encoded, "handover"), 0, &failed},
                    &course->junction);
    for (unsigned index = 0; index < course->member_count; index++)
        decode_member((struct decoding){json_array_get(members, index), 0, &failed},
                      &course->members[index]);
    decode_move((struct decoding){json_object_get(encoded, "move"), 0, &failed}, &course->move);
    if (failed)
        *course = (struct course){0};
    return !failed;
}

static char *course_text(const struct course *course)
{
    json_auto_t *encoded = course_encode(course);
    return json_dumps(encoded, JSON_COMPACT);
}

/* Of two failovers that did not know of each other, the later stands. */
int course_compare(const struct course *course, const struct course *other)
{
    if (course->term != other->term)
        return course->term > other->term ? 1 : -1;
    if (course->turned_by != other->turned_by)
        return course->turned_by > other->turned_by ? 1 : -1;
    return (course->serial > other->serial) - (course->serial < other->serial);
}

bool course_is_later(const struct course *course, const struct course *than)
{
    if (course_compare(course, than) != 0)
        return course_compare(course, than) > 0;
    g_autofree char *one = course_text(course);
    g_autofree char *other = course_text(than);
    return strcmp(one, other) > 0;
}

bool courses_merge(json_t *courses, const json_t *others)
{
    bool has_news = false;
    const char *name = NULL;
    json_t *encoded = NULL;
    json_object_foreach((json_t *)others, name, encoded)
    {
        struct course ours;
        struct course theirs;
        course_decode(json_object_get(courses, name), &ours);
        if (!course_decode(encoded, &theirs) || !course_is_later(&theirs, &ours))
            continue;
        json_object_set_new(courses, name, course_encode(&theirs));
        has_news = true;
    }
    return has_news;
}

/* ---- The file: a line of "VERSION CHECKSUM CLUSTER", and one of JSON ---- */

static char *heading_of(const char *cluster, const char *body)
{
    return g_strdup_printf("%d %08x %s", FILE_VERSION,
                           checksum((const uint8_t *)body, strlen(body)), cluster);
}

bool courses_read(const char *data_dir, const char *cluster, json_t *courses, struct error *error)
{
    g_autofree char *path = g_build_filename(data_dir, COURSES_FILE, NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return true;
    const struct version_range range = {FILE_VERSION, FILE_VERSION};
    uint64_t version = g_ascii_isdigit(text[0]) ? g_ascii_strtoull(text, NULL, 10) : 0;
    if (version > FILE_VERSION)
        return fail(error, ERROR_OPERATOR,
                    "%s has format version %" PRIu64 ", and this program reads %s; %s", path,
                    version, version_range_text(range).text, version_range_fix(range, version));
    g_auto(GStrv) lines = g_strsplit(text, "\n", 3);
    g_autofree char *heading = g_strv_length(lines) == 3 ? heading_of(cluster, lines[1]) : NULL;
    if (heading == NULL || strcmp(heading, lines[0]) != 0)
        return fail(error, ERROR_OPERATOR,
                    "%s, which says where the writing role is, is damaged, or of another cluster; "
                    "if it is damaged, delete it, and the node gets it again from its "
                    "database and the other nodes",
                    path);
    json_auto_t *stored = json_loads(lines[1], 0, NULL);
    courses_merge(courses, stored);
    return true;
}

bool courses_write(const char *data_dir, const char *cluster, const json_t *courses,
                   struct error *error)
{
    g_autofree char *path = g_build_filename(data_dir, COURSES_FILE, NULL);
    g_autofree char *body = json_dumps(courses, JSON_COMPACT);
    g_autofree char *heading = heading_of(cluster, body);
    g_autofree char *text = g_strconcat(heading, "\n", body, "\n", NULL);
    return file_replace(path, text, error);
}
