#include "capture/filter/expression.h"

#include <jansson.h>
#include <pg_query.h>

struct parser {
    const char *sql;
    GArray *terms;
    GPtrArray *agenda; /* The nodes still to be read, the next one last. */
    struct error *error;
};

static const char *const comparisons[] = {"", "<", "=", "<=", ">", "<>", ">="};

const char *comparison_name(unsigned outcomes)
{
    return comparisons[outcomes];
}

/* ---- The parser's tree ---- */

static json_t *member(const json_t *node, const char *name, const char *inner)
{
    return json_object_get(json_object_get(node, name), inner);
}

static const char *text_of(const json_t *string)
{
    return json_is_string(string) ? json_string_value(string) : "";
}

/* Of a list of names: the last, if no more than pg_catalog comes before it. Otherwise "". */
static const char *sole_name(const json_t *names)
{
    size_t count = json_array_size(names);
    const char *first = text_of(member(json_array_get(names, 0), "String", "sval"));
    bool fits = count == 1 || (count == 2 && strcmp(first, "pg_catalog") == 0);
    return fits ? text_of(member(json_array_get(names, count - 1), "String", "sval")) : "";
}

/* The one clause of the statement, as a new reference. */
static json_t *parse_clause(const char *sql, const char *clause, struct error *error)
{
    if (strlen(sql) > EXPRESSION_SIZE_LIMIT) {
        fail(error, ERROR_USAGE, "it is longer than %d kB; shorten it",
             EXPRESSION_SIZE_LIMIT >> 10);
        return NULL;
    }
    PgQueryParseResult result = pg_query_parse(sql);
    json_auto_t *tree = result.error == NULL ? json_loads(result.parse_tree, 0, NULL) : NULL;
    const json_t *statements = json_object_get(tree, "stmts");
    const json_t *select = member(json_array_get(statements, 0), "stmt", "SelectStmt");
    json_t *found = json_object_get(select, clause);
    /* Every SELECT has two members more. */
    bool alone = json_array_size(statements) == 1 && json_object_size(select) == 3 && found != NULL;
    if (result.error != NULL)
        fail(error, ERROR_USAGE, "%s; write it as in SQL", result.error->message);
    else if (!alone)
        fail(error, ERROR_USAGE,
             tree == NULL ? "it is nested too deeply; simplify it"
                          : "it goes on with other SQL; take that out");
    pg_query_free_parse_result(result);
    return alone ? json_incref(found) : NULL;
}

/* ---- Operands ---- */

static bool refuse(const struct parser *parser)
{
    return fail(parser->error, ERROR_USAGE,
                "a filter compares columns with constants or with each other, by = <> < <= > >=, "
                "IN, BETWEEN, LIKE and IS NULL, joined by AND, OR and NOT; take out the rest");
}

/* libpg_query leaves the value out of its JSON unless it is above zero. */
static char *read_integer(const struct parser *parser, const json_t *constant)
{
    const json_t *value = member(constant, "ival", "ival");
    if (value != NULL)
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    const char *at = parser->sql + json_integer_value(json_object_get(constant, "location"));
    at += strspn(at, "-( \t");
    size_t digits = strspn(at, G_CSET_DIGITS);
    return digits > 0 ? g_strdup_printf("-%.*s", (int)digits, at) : NULL;
}

static struct operand read_constant(const struct parser *parser, const json_t *constant)
{
    if (json_object_get(constant, "ival") != NULL)
        return (struct operand){OPERAND_NUMBER, read_integer(parser, constant), NULL};
    if (json_object_get(constant, "fval") != NULL)
        return (struct operand){OPERAND_NUMBER, g_strdup(text_of(member(constant, "fval", "fval"))),
                                NULL};
    if (json_object_get(constant, "sval") != NULL)
        return (struct operand){OPERAND_STRING, g_strdup(text_of(member(constant, "sval", "sval"))),
                                NULL};
    if (json_object_get(constant, "boolval") != NULL) {
        bool value = json_is_true(member(constant, "boolval", "boolval"));
        return (struct operand){OPERAND_BOOLEAN, g_strdup(value ? "true" : "false"), NULL};
    }
    bool null = json_is_true(json_object_get(constant, "isnull"));
    return (struct operand){OPERAND_NULL, null ? g_strdup("NULL") : NULL, NULL};
}

static bool add_operand(const struct parser *parser, struct term *term, const json_t *node)
{
    const char *collation = sole_name(member(node, "CollateClause", "collname"));
    if (strcmp(collation, "C") == 0 || strcmp(collation, "POSIX") == 0) {
        term->bytewise = true;
        node = member(node, "CollateClause", "arg");
    }
    const json_t *cast = member(node, "TypeCast", "typeName");
    const char *column = sole_name(member(node, "ColumnRef", "fields"));
    struct operand operand = {OPERAND_COLUMN, column[0] != '\0' ? g_strdup(column) : NULL, NULL};
    if (operand.text == NULL)
        operand = read_constant(
            parser,
            json_object_get(cast != NULL ? member(node, "TypeCast", "arg") : node, "A_Const"));
    if (cast != NULL)
        operand.type = g_strdup(sole_name(json_object_get(cast, "names")));
    g_array_append_val(term->operands, operand);
    bool plain_cast = operand.kind == OPERAND_STRING && json_object_get(cast, "typmods") == NULL &&
                      json_object_get(cast, "arrayBounds") == NULL;
    return (operand.text != NULL && (cast == NULL || plain_cast)) || refuse(parser);
}

/* ---- Terms ---- */

static void clear_operand(void *item)
{
    g_free(((struct operand *)item)->text);
    g_free(((struct operand *)item)->type);
}

static void clear_term(void *item)
{
    g_array_unref(((struct term *)item)->operands);
}

/* Valid until the next is added. */
static struct term *add_term(const struct parser *parser, enum term_kind kind, unsigned parts)
{
    struct term term = {kind, parts, IF_EQUAL, false,
                        g_array_new(FALSE, FALSE, sizeof(struct operand))};
    g_array_set_clear_func(term.operands, clear_operand);
    g_array_append_val(parser->terms, term);
    return &g_array_index(parser->terms, struct term, parser->terms->len - 1);
}

static bool starts_with_column(const struct parser *parser, const struct term *term)
{
    return g_array_index(term->operands, struct operand, 0).kind == OPERAND_COLUMN ||
           refuse(parser);
}

static bool add_comparison(const struct parser *parser, const json_t *left, unsigned outcomes,
                           const json_t *right)
{
    struct term *term = add_term(parser, TERM_COMPARE, 0);
    if (!add_operand(parser, term, left) || !add_operand(parser, term, right))
        return false;
    struct operand *operands = (struct operand *)term->operands->data;
    term->outcomes = outcomes;
    if (operands[0].kind != OPERAND_COLUMN) {
        struct operand constant = operands[0];
        operands[0] = operands[1];
        operands[1] = constant;
        term->outcomes = (outcomes & IF_EQUAL) | ((outcomes & IF_LESS) != 0 ? IF_GREATER : 0) |
                         ((outcomes & IF_GREATER) != 0 ? IF_LESS : 0);
    }
    return starts_with_column(parser, term);
}

static bool add_test(const struct parser *parser, enum term_kind kind, const json_t *column,
                     const json_t *constants)
{
    struct term *term = add_term(parser, kind, 0);
    bool sound = add_operand(parser, term, column) && starts_with_column(parser, term);
    size_t count = json_is_array(constants) ? json_array_size(constants) : constants != NULL;
    for (size_t index = 0; sound && index < count; index++)
        sound =
            add_operand(parser, term,
                        json_is_array(constants) ? json_array_get(constants, index) : constants) &&
            (g_array_index(term->operands, struct operand, index + 1).kind != OPERAND_COLUMN ||
             refuse(parser));
    return sound;
}

static bool read_operation(const struct parser *parser, const json_t *operation)
{
    const char *kind = text_of(json_object_get(operation, "kind"));
    const char *name = sole_name(json_object_get(operation, "name"));
    const json_t *left = json_object_get(operation, "lexpr");
    const json_t *right = json_object_get(operation, "rexpr");
    const json_t *items = member(right, "List", "items");
    bool is_in = strcmp(kind, "AEXPR_IN") == 0;
    if (strcmp(name, "!~~") == 0 || strcmp(name, "NOT BETWEEN") == 0 || (is_in && name[0] == '<'))
        add_term(parser, TERM_NOT, 1);
    if (is_in || strcmp(kind, "AEXPR_LIKE") == 0)
        return add_test(parser, is_in ? TERM_IN : TERM_LIKE, left, is_in ? items : right);
    if (g_str_has_suffix(name, "BETWEEN")) {
        add_term(parser, TERM_AND, 2);
        return add_comparison(parser, left, IF_GREATER | IF_EQUAL, json_array_get(items, 0)) &&
               add_comparison(parser, left, IF_LESS | IF_EQUAL, json_array_get(items, 1));
    }
    for (unsigned outcomes = 1; outcomes < G_N_ELEMENTS(comparisons); outcomes++) {
        if (strcmp(kind, "AEXPR_OP") == 0 && strcmp(name, comparisons[outcomes]) == 0)
            return add_comparison(parser, left, outcomes, right);
    }
    return refuse(parser);
}

static bool read_node(const struct parser *parser, const json_t *node)
{
    const json_t *parts = member(node, "BoolExpr", "args");
    if (parts != NULL) {
        char word = text_of(member(node, "BoolExpr", "boolop"))[0];
        add_term(parser,
                 word == 'A'   ? TERM_AND
                 : word == 'O' ? TERM_OR
                               : TERM_NOT,
                 (unsigned)json_array_size(parts));
        for (size_t index = json_array_size(parts); index-- > 0;)
            g_ptr_array_add(parser->agenda, json_array_get(parts, index));
        return true;
    }
    if (json_object_get(node, "NullTest") != NULL) {
        if (strcmp(text_of(member(node, "NullTest", "nulltesttype")), "IS_NULL") != 0)
            add_term(parser, TERM_NOT, 1);
        return add_test(parser, TERM_IS_NULL, member(node, "NullTest", "arg"), NULL);
    }
    if (json_object_get(node, "A_Expr") != NULL)
        return read_operation(parser, json_object_get(node, "A_Expr"));
    json_auto_t *truth = json_pack("{s{s{sb}}}", "A_Const", "boolval", "boolval", true);
    return add_comparison(parser, node, IF_EQUAL, truth);
}

GArray *expression_parse(const char *text, struct error *error)
{
    g_autofree char *sql = g_strconcat("SELECT WHERE ", text, NULL);
    json_auto_t *tree = parse_clause(sql, "whereClause", error);
    g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(struct term));
    g_autoptr(GPtrArray) agenda = g_ptr_array_new();
    g_array_set_clear_func(terms, clear_term);
    const struct parser parser = {sql, terms, agenda, error};
    bool sound = tree != NULL && read_node(&parser, tree);
    while (sound && agenda->len > 0)
        sound = read_node(&parser, g_ptr_array_steal_index(agenda, agenda->len - 1));
    return sound ? g_steal_pointer(&terms) : NULL;
}

/* ---- Lists of columns ---- */

static void clear_choice(void *item)
{
    g_free(((struct column_choice *)item)->name);
    g_free(((struct column_choice *)item)->as);
}

/* The parser would take `a b` for `a AS b`, where a comma is more likely missing. */
static bool says_as(const char *sql, const json_t *target)
{
    const char *at = sql + json_integer_value(json_object_get(target, "location"));
    return g_regex_match_simple("^(\"([^\"]|\"\")*\"|[^\\s,]+)\\s+AS\\b", at,
                                G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

GArray *expression_parse_columns(const char *text, struct error *error)
{
    g_autofree char *sql = g_strconcat("SELECT ", text, NULL);
    json_auto_t *targets = parse_clause(sql, "targetList", error);
    g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(struct column_choice));
    g_array_set_clear_func(choices, clear_choice);
    for (size_t index = 0; index < json_array_size(targets); index++) {
        const json_t *target = json_object_get(json_array_get(targets, index), "ResTarget");
        const json_t *fields = member(json_object_get(target, "val"), "ColumnRef", "fields");
        const char *as = json_string_value(json_object_get(target, "name"));
        bool all = json_object_get(json_array_get(fields, 0), "A_Star") != NULL;
        if ((!all && sole_name(fields)[0] == '\0') || (as != NULL && !says_as(sql, target))) {
            fail(error, ERROR_USAGE,
                 "item %zu is not a column's name; put commas between the names, and double quotes "
                 "around one that is a word of SQL",
                 index + 1);
            return NULL;
        }
        struct column_choice choice = {all ? NULL : g_strdup(sole_name(fields)), g_strdup(as)};
        g_array_append_val(choices, choice);
    }
    return targets != NULL ? g_steal_pointer(&choices) : NULL;
}
