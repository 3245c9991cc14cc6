/* `top`. */
#include <curses.h>
#include <locale.h>
#include <unistd.h>

#include "ctl/cli/scope.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/overview.h"

#define ANSWER_PATIENCE (5 * SECOND)

enum {
    PRINTED_WIDTH = 100,
    REFRESH_MILLISECONDS = 1000,
    ESCAPE = 27
};

bool serve_top(struct node *node, const struct invocation *invocation, int client,
               struct outcome *outcome)
{
    (void)invocation;
    (void)client;
    json_object_update_new(outcome->report, overview_gather(node));
    return true;
}

/* Long lines are wrapped. Returns the first line that it showed. */
static int paint(const char *text, int first)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    first = CLAMP(first, 0, MAX((int)g_strv_length(lines) - 2, 0));
    erase();
    for (int index = first; lines[index] != NULL && getcury(stdscr) + 1 < LINES; index++) {
        g_autofree char *shown = printable_text(lines[index]);
        attrset(index > 0                              ? A_NORMAL
                : strstr(shown, " is healthy") != NULL ? A_BOLD
                                                       : A_BOLD | A_REVERSE);
        addstr(shown);
        if (shown[0] == '\0' || getcurx(stdscr) > 0)
            addch('\n');
    }
    refresh();
    return first;
}

/* A node that is away is waited for. */
static char *draw(const struct scope *scope, bool rich)
{
    struct error error;
    json_auto_t *overview = scope_ask(scope, "top", clock_now() + ANSWER_PATIENCE, &error);
    return overview != NULL ? overview_render(overview, (unsigned)COLS, rich)
                            : g_strdup(error.text);
}

static int scroll_for(int key)
{
    if (key == KEY_NPAGE || key == KEY_PPAGE)
        return key == KEY_NPAGE ? LINES - 1 : 1 - LINES;
    return (key == KEY_DOWN) - (key == KEY_UP);
}

static bool show_live(const struct scope *scope, struct error *error)
{
    setlocale(LC_CTYPE, "");
    bool rich = g_get_charset(NULL);
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (screen == NULL)
        return fail(
            error, ERROR_USAGE,
            "this terminal is not known; set TERM, or pipe the output to print one picture");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    timeout(REFRESH_MILLISECONDS);
    g_autofree char *text = NULL;
    for (int key = ERR, first = 0;
         key != 'q' && key != 'Q' && key != ESCAPE && isatty(STDIN_FILENO); key = getch()) {
        if (scroll_for(key) == 0 || text == NULL) {
            g_free(text);
            text = draw(scope, rich);
        }
        first = paint(text, first + scroll_for(key));
    }
    endwin();
    delscreen(screen);
    return true;
}

bool run_top(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, &outcome->error))
        return false;
    if (!invocation->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return show_live(&scope, &outcome->error);
    json_auto_t *overview =
        scope_ask(&scope, "top", clock_now() + SCOPE_ANSWER_PATIENCE, &outcome->error);
    if (overview == NULL)
        return false;
    g_autofree char *text = overview_render(overview, PRINTED_WIDTH, false);
    g_string_append(outcome->text, text);
    json_object_update(outcome->report, overview);
    return true;
}
