#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/output/chart.h"
#include "perf/output/document.h"
#include "perf/output/table.h"
#include "tests/support/server.h"

enum {
    EXIT_USAGE = 2,
    ROUNDS = 3
};

struct options {
    gboolean quick;
    gboolean alone;
    int rounds;
    int backlog;
    int version;
    char *workload;
    char *log;
    char *json_path;
    char *chart_folder;
    char *earlier_path;
    GStrv settings;
    GStrv names; /* NULL for all. */
};

/* NULL past the last. */
static const struct benchmark *benchmark_at(size_t index)
{
    size_t whole_count = 0;
    while (whole_benchmarks[whole_count].name != NULL)
        whole_count++;
    const struct benchmark *found =
        index < whole_count ? &whole_benchmarks[index] : &part_benchmarks[index - whole_count];
    return found->name != NULL ? found : NULL;
}

static char *summary(void)
{
    GString *text =
        g_string_new("Runs these benchmarks, or those named. It fails if a copy differs "
                     "from its source,\nbut not for a missed goal.\n");
    for (size_t index = 0; benchmark_at(index) != NULL; index++)
        g_string_append_printf(text, "\n  %-19s%s", benchmark_at(index)->name,
                               benchmark_at(index)->summary);
    g_string_append(text, "\n\nWorkloads:");
    for (size_t index = 0; workloads[index] != NULL; index++)
        g_string_append_printf(text, " %s", workloads[index]->name);
    return g_string_free(text, false);
}

static bool is_benchmark(const char *name)
{
    for (size_t index = 0; benchmark_at(index) != NULL; index++) {
        if (g_str_equal(benchmark_at(index)->name, name))
            return true;
    }
    return false;
}

/* Returns what is wrong, for g_free, or NULL. */
static char *find_problem(const struct options *options)
{
    if (options->earlier_path != NULL)
        return options->names != NULL ? g_strdup("--draw runs no benchmark") : NULL;
    if (options->backlog < 0)
        return g_strdup("--backlog takes a number of transactions");
    if (options->rounds < 0 || options->rounds > SAMPLE_LIMIT)
        return g_strdup_printf("--rounds takes a number from 1 to %d", SAMPLE_LIMIT);
    if (options->workload != NULL && workload_find(options->workload) == NULL)
        return g_strdup_printf("there is no workload `%s`", options->workload);
    if (!server_version_installed(options->version))
        return g_strdup_printf("PostgreSQL %d is not installed", options->version);
    for (char **name = options->names; name != NULL && *name != NULL; name++) {
        if (!is_benchmark(*name))
            return g_strdup_printf("there is no benchmark `%s`", *name);
    }
    return NULL;
}

/* Returns as find_problem does. */
static char *parse(char **words, struct options *options)
{
    const GOptionEntry entries[] = {
        {"quick", 0, 0, G_OPTION_ARG_NONE, &options->quick, "Small sizes and few repeats", NULL},
        {"alone", 0, 0, G_OPTION_ARG_NONE, &options->alone,
         "Only Tailrace: no peers, and no ceiling", NULL},
        {"rounds", 0, 0, G_OPTION_ARG_INT, &options->rounds,
         "Of each race (default: 3, or 1 if quick)", "N"},
        {"setting", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options->settings,
         "For the subscription, as 'agents = 2'; may be repeated", "LINE"},
        {"backlog", 0, 0, G_OPTION_ARG_INT, &options->backlog,
         "Transactions to catch up with (default: each workload's own)", "N"},
        {"workload", 0, 0, G_OPTION_ARG_STRING, &options->workload,
         "Only this one, where a benchmark has several", "NAME"},
        {"postgresql", 0, 0, G_OPTION_ARG_INT, &options->version,
         "Its version (default: 18 if installed, else 15)", "NN"},
        {"log", 0, 0, G_OPTION_ARG_STRING, &options->log,
         "The log source: files, stream or pgoutput (default: auto)", "NAME"},
        {"json", 0, 0, G_OPTION_ARG_FILENAME, &options->json_path,
         "Where the figures go (perf/run: build/perf.json)", "FILE"},
        {"charts", 0, 0, G_OPTION_ARG_FILENAME, &options->chart_folder,
         "Where the charts go (perf/run: build/charts)", "FOLDER"},
        {"draw", 0, 0, G_OPTION_ARG_FILENAME, &options->earlier_path,
         "Run nothing: make the table and the charts from this JSON", "FILE"},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_STRING_ARRAY, &options->names, NULL, NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GOptionContext) context = g_option_context_new("[BENCHMARK...]");
    g_autofree char *text = summary();
    g_auto(GStrv) copy = g_strdupv(words);
    g_autoptr(GError) error = NULL;
    g_option_context_set_summary(context, text);
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse_strv(context, &copy, &error))
        return g_strdup(error->message);
    return find_problem(options);
}

static bool present(const struct options *options, const json_t *document, GError **error)
{
    g_autofree char *table = table_format(document);
    printf("\n%s", table);
    if (options->chart_folder == NULL || json_object_size(json_object_get(document, "charts")) == 0)
        return true;
    if (!chart_write_all(document, options->chart_folder, error))
        return false;
    printf("\nThe charts are in %s\n", options->chart_folder);
    return true;
}

static bool draw(const struct options *options, GError **error)
{
    json_t *document = document_read(options->earlier_path, error);
    bool drawn = document != NULL && present(options, document, error);
    json_decref(document);
    return drawn;
}

/* The file is written after each benchmark, so that a failure does not lose the earlier figures. */
static bool perform_each(const struct options *options, const struct run *run, GError **error)
{
    for (size_t index = 0; benchmark_at(index) != NULL; index++) {
        if (options->names != NULL &&
            !g_strv_contains((const char *const *)options->names, benchmark_at(index)->name))
            continue;
        benchmark_at(index)->perform(run);
        if (options->json_path != NULL &&
            !document_write(report_document(run->report), options->json_path, error))
            return false;
    }
    return true;
}

static bool perform(const struct options *options, GError **error)
{
    g_autofree char *settings =
        options->settings != NULL ? g_strjoinv("\n", options->settings) : g_strdup("");
    unsigned usual_rounds = options->quick ? 1 : ROUNDS;
    struct run run = {.version = options->version,
                      .quick = options->quick,
                      .alone = options->alone,
                      .rounds = options->rounds != 0 ? (unsigned)options->rounds : usual_rounds,
                      .backlog = (unsigned)options->backlog,
                      .workload =
                          options->workload != NULL ? workload_find(options->workload) : NULL,
                      .log = options->log != NULL ? options->log : "auto",
                      .settings = settings,
                      .report = report_new(options->version, options->quick)};
    bool written = perform_each(options, &run, error);
    bool drawn = present(options, report_document(run.report), written ? error : NULL);
    if (written && options->json_path != NULL)
        printf("\nThe figures are in %s\n", options->json_path);
    report_free(run.report);
    return written && drawn;
}

int main(int count, char **words)
{
    (void)count;
    struct options options = {.version = server_version_installed(SERVER_NEWEST_VERSION)
                                             ? SERVER_NEWEST_VERSION
                                             : SERVER_OLDEST_VERSION};
    g_autofree char *problem = parse(words, &options);
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;
    if (problem != NULL) {
        fprintf(stderr, "%s; see `perf/run --help`\n", problem);
        status = EXIT_USAGE;
    } else if (!(options.earlier_path != NULL ? draw : perform)(&options, &error)) {
        fprintf(stderr, "%s\n", error->message);
        status = EXIT_FAILURE;
    }
    g_free(options.workload);
    g_free(options.log);
    g_free(options.json_path);
    g_free(options.chart_folder);
    g_free(options.earlier_path);
    g_strfreev(options.settings);
    g_strfreev(options.names);
    return status;
}
