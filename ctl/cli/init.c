/* `init`. Each answer is tried in the whole file, and asked for again if that does not take it. */
#include <errno.h>
#include <unistd.h>

#include "ctl/cli/command.h"
#include "ctl/config/files.h"
#include "ctl/node/report.h"
#include "dataplane/quic/key.h"

#define NONE "none"

enum answer {
    ANSWER_FROM,
    ANSWER_TO,
    ANSWER_TABLES,
    ANSWER_SOURCE_ADDRESS,
    ANSWER_TARGET_ADDRESS,
    ANSWER_DATA,
    ANSWER_HTTP,
    ANSWER_COUNT
};

/* Until it is answered, the file has the example. */
static const struct {
    const char *text;
    const char *example;
    bool is_usual;
} questions[ANSWER_COUNT] = {
    {"The source database's connection string", "host=db1 dbname=shop", false},
    {"The target database, which may be empty", "host=db2 dbname=shop", false},
    {"The tables, as public.* or * for the whole database", "*", true},
    {"To run a node on each machine, the source's address, as db1:7400", NONE, true},
    {"The target's address", "db2:7400", false},
    {"The folder for the queues", "tailrace-data", true},
    {"The dashboard's address, or " NONE, "127.0.0.1:9400", true},
};

struct interview {
    const char *path;
    char *cluster;
    char *answers[ANSWER_COUNT];
};

static bool is_given(const struct interview *interview, enum answer answer)
{
    return g_ascii_strcasecmp(interview->answers[answer], NONE) != 0;
}

static void append_node(GString *text, const struct interview *interview, bool is_source)
{
    char *const *answers = interview->answers;
    const char *name = is_source ? "source" : "target";
    bool apart = is_given(interview, ANSWER_SOURCE_ADDRESS);
    g_string_append_printf(text, "\n[node %s]\ndatabase = %s\ndata_dir = %s/%s\n", name,
                           answers[is_source ? ANSWER_FROM : ANSWER_TO], answers[ANSWER_DATA],
                           name);
    if (apart)
        g_string_append_printf(text, "address = %s\n",
                               answers[is_source ? ANSWER_SOURCE_ADDRESS : ANSWER_TARGET_ADDRESS]);
    if (is_given(interview, ANSWER_HTTP) && !is_source)
        g_string_append_printf(text, "http = %s\n", answers[ANSWER_HTTP]);
}

static char *compose(const struct interview *interview)
{
    GString *text =
        g_string_new("; Written by `tailrace init`. The manual explains each key.\n[cluster]\n");
    g_string_append_printf(text, "name = %s\n%s", interview->cluster,
                           is_given(interview, ANSWER_SOURCE_ADDRESS) ? "key_file = tailrace.key\n"
                                                                      : "");
    append_node(text, interview, true);
    append_node(text, interview, false);
    g_string_append_printf(text,
                           "\n[subscription all]\nsource = source\ntarget = target\ntables = %s\n\n"
                           "; [alerts]\n; email = dba@example.org\n; smtp = smtp://localhost\n",
                           interview->answers[ANSWER_TABLES]);
    return g_string_free(text, FALSE);
}

static bool check_answer(const struct interview *interview, enum answer answer, struct error *error)
{
    const char *given = interview->answers[answer];
    if (!g_utf8_validate(given, -1, NULL) ||
        g_regex_match_simple("(^|\\s)[;#]|[\\r\\n]", given, G_REGEX_RAW, 0))
        return fail(error, ERROR_USAGE,
                    "a file would not read that as it is; keep to UTF-8 on one line, with no ; or "
                    "# after a space. A URI can have those percent-encoded");
    g_autofree char *text = compose(interview);
    g_autoptr(config_handle) config = config_parse(interview->path, text, error);
    if (config == NULL) {
        /* The line is of a file that is not written. */
        const char *cause =
            strstr(error->text + MIN(strlen(interview->path), strlen(error->text)), ": ");
        return fail(error, ERROR_USAGE, "%s", cause != NULL ? cause + 2 : error->text);
    }
    return answer < ANSWER_SOURCE_ADDRESS || answer > ANSWER_TARGET_ADDRESS ||
           !is_given(interview, ANSWER_SOURCE_ADDRESS) ||
           g_regex_match_simple("^\\S+:\\d{1,5}$", given, G_REGEX_RAW, 0) ||
           fail(error, ERROR_USAGE, "write an address as HOST:PORT");
}

/* For g_free; NULL at the end of the input. */
static char *read_answer(enum answer answer, const char *usual)
{
    fprintf(stderr,
            questions[answer].is_usual ? "%s [%s]: " : "%s, such as %s: ", questions[answer].text,
            usual);
    char *line = NULL;
    size_t size = 0;
    if (getline(&line, &size, stdin) < 0) {
        free(line);
        return NULL;
    }
    if (g_strstrip(line)[0] != '\0' || !questions[answer].is_usual)
        return line;
    free(line);
    return g_strdup(usual);
}

/* A script is not asked again, or its next answer would be taken for this one. */
static bool ask(struct interview *interview, enum answer answer, const char *given, bool yes,
                struct error *error)
{
    g_autofree char *usual = g_strdup(interview->answers[answer]);
    given = given == NULL && yes && questions[answer].is_usual ? usual : given;
    for (;;) {
        char *text = given != NULL ? g_strdup(given) : read_answer(answer, usual);
        if (text == NULL)
            return fail(
                error, ERROR_USAGE,
                "the answers ended early; give --from and --to, and --yes for the usual rest");
        g_free(interview->answers[answer]);
        interview->answers[answer] = text;
        if (check_answer(interview, answer, error))
            return true;
        if (given != NULL || !isatty(STDIN_FILENO))
            return false;
        fprintf(stderr, "  %s\n", error->text);
    }
}

static bool write_files(const struct interview *interview, struct outcome *outcome)
{
    bool apart = is_given(interview, ANSWER_SOURCE_ADDRESS);
    g_autofree char *folder = g_path_get_dirname(interview->path);
    g_autofree char *key = g_build_filename(folder, "tailrace.key", NULL);
    g_autofree char *text = compose(interview);
    if ((apart && !g_file_test(key, G_FILE_TEST_EXISTS) && !key_generate(key, &outcome->error)) ||
        !write_private_file(interview->path, text, &outcome->error))
        return false;
    json_object_set_new(outcome->report, "file", report_text(interview->path));
    g_string_printf(outcome->text, "Wrote %s. Next:\n", interview->path);
    if (apart)
        g_string_append_printf(
            outcome->text,
            "  copy it and %s to one folder on both machines\n"
            "  on the source's: tailrace -n source check && tailrace run source\n"
            "  on the target's: tailrace -n target check && tailrace run target\n",
            key);
    else
        g_string_append(outcome->text, "  tailrace check\n  tailrace run\n");
    return true;
}

bool run_init(const struct invocation *invocation, struct outcome *outcome)
{
    const char *named =
        invocation->config_path != NULL ? invocation->config_path : g_getenv("TAILRACE_CONFIG");
    struct interview interview = {.path =
                                      named != NULL && named[0] != '\0' ? named : "tailrace.conf",
                                  .cluster = g_strdup_printf("pair_%06x", g_random_int() >> 8)};
    bool sound = !g_file_test(interview.path, G_FILE_TEST_EXISTS) ||
                 fail(&outcome->error, ERROR_USAGE,
                      "%s is already there; move it away, or name another with -c", interview.path);
    for (enum answer answer = 0; answer < ANSWER_COUNT; answer++) {
        bool is_of_service = answer == ANSWER_DATA && g_str_has_prefix(interview.path, "/etc/");
        interview.answers[answer] =
            g_strdup(is_of_service ? "/var/lib/tailrace" : questions[answer].example);
    }
    const char *const given[ANSWER_COUNT] = {invocation->from, invocation->to};
    for (enum answer answer = 0; sound && answer < ANSWER_COUNT; answer++) {
        if (answer != ANSWER_TARGET_ADDRESS || is_given(&interview, ANSWER_SOURCE_ADDRESS))
            sound = ask(&interview, answer, given[answer], invocation->yes, &outcome->error);
    }
    sound = sound && write_files(&interview, outcome);
    for (enum answer answer = 0; answer < ANSWER_COUNT; answer++)
        g_free(interview.answers[answer]);
    g_free(interview.cluster);
    return sound;
}
