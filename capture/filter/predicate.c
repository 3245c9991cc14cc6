#include "capture/filter/predicate.h"

#include "dataplane/message/row.h"
#include "dataplane/value/rank.h"
#include "store/pg/pg.h"

/* In this order, AND is the least of its parts, and OR the greatest. */
enum truth {
    TRUTH_FALSE,
    TRUTH_UNKNOWN,
    TRUTH_TRUE
};

#define NO_COLUMN SIZE_MAX

struct bound_term {
    const struct term *term;
    size_t column;
    size_t other_column;
    GArray *ranks; /* Of struct slice, owned and in order: the constants, or the pattern. */
    bool has_null;
};

struct predicate {
    const struct table_shape *shape;
    struct bound_term *terms;
    unsigned count;
    uint8_t *uses;
    uint8_t *stack;
    GString *scratch[2];
};

static const struct operand *operand_at(const struct term *term, unsigned index)
{
    return &g_array_index(term->operands, struct operand, index);
}

static enum family family_at(const struct predicate *predicate, size_t column)
{
    return family_of(predicate->shape->columns[column].base_type);
}

static bool is_textual(enum family family)
{
    return family == FAMILY_TEXT || family == FAMILY_PADDED_TEXT;
}

/* The server reads a bare number as double precision, but in a list as the column's own type. */
static bool is_read_as_column(const struct predicate *predicate, const struct bound_term *bound,
                              const struct operand *operand)
{
    return operand->kind == OPERAND_STRING ||
           (family_at(predicate, bound->column) == FAMILY_FLOAT && bound->term->operands->len > 2);
}

/* ---- Binding ---- */

static bool find_column(struct predicate *predicate, const char *name, size_t *column,
                        struct error *error)
{
    const struct table_shape *shape = predicate->shape;
    for (*column = 0; *column < shape->column_count; ++*column) {
        if (strcmp(shape->columns[*column].name, name) != 0)
            continue;
        predicate->uses[*column] |= USE_READ;
        return (shape->columns[*column].flags & COLUMN_VIRTUAL) == 0 ||
               fail(error, ERROR_OPERATOR,
                    "column \"%s\" is generated, and its values are not in the log; use the "
                    "columns that it is made from",
                    name);
    }
    return fail(error, ERROR_OPERATOR,
                "there is no column \"%s\"; correct the name, or if it is a text, put it in single "
                "quotes",
                name);
}

static bool suits(const struct operand *operand, const struct column *column)
{
    enum family family = family_of(column->base_type);
    if (operand->type != NULL) {
        enum family cast = family_of_name(operand->type);
        if (family == FAMILY_LABEL)
            return strcmp(operand->type, column->type.name) == 0;
        return (cast == family && family != FAMILY_NUMBER && family != FAMILY_FLOAT &&
                family != FAMILY_PADDED_TEXT) ||
               (cast == FAMILY_DATE && family == FAMILY_TIMESTAMP &&
                strchr(operand->text, ':') == NULL);
    }
    if (operand->kind == OPERAND_NUMBER)
        return family == FAMILY_NUMBER || family == FAMILY_FLOAT;
    return operand->kind == OPERAND_STRING || family == FAMILY_BOOLEAN;
}

static bool refuse_constant(const struct operand *operand, const struct column *column,
                            struct error *error)
{
    static const char *const examples[] = {
        [FAMILY_BOOLEAN] = "true",
        [FAMILY_NUMBER] = "42",
        [FAMILY_FLOAT] = "4.2",
        [FAMILY_TEXT] = "'text', in characters that the database has",
        [FAMILY_PADDED_TEXT] = "'text', in characters that the database has",
        [FAMILY_LABEL] = "'label'",
        [FAMILY_DATE] = "'2030-12-31'",
        [FAMILY_TIME] = "'23:59:59'",
        [FAMILY_TIMESTAMP] = "'2030-12-31 23:59:59'",
        [FAMILY_INSTANT] = "'2030-12-31 00:00+00', with its offset from UTC",
        [FAMILY_UUID] = "'01234567-89ab-cdef-0123-456789abcdef'"};
    return fail(error, ERROR_OPERATOR,
                "column \"%s\" is of type %s, and cannot be compared with %.100s; write the value "
                "as %s",
                column->name, column->type.name, operand->text,
                examples[family_of(column->base_type)]);
}

static bool add_constant(struct predicate *predicate, struct bound_term *bound,
                         const struct operand *operand, struct error *error)
{
    const struct column *column = &predicate->shape->columns[bound->column];
    bound->has_null |= operand->kind == OPERAND_NULL;
    if (operand->kind == OPERAND_NULL)
        return true;
    g_autofree char *text = encoding_from_utf8(predicate->shape->encoding, operand->text);
    if (text == NULL || !suits(operand, column))
        return refuse_constant(operand, column, error);
    bool widened =
        column->base_type == BASE_TYPE_FLOAT4 && !is_read_as_column(predicate, bound, operand);
    struct slice rank = {(const uint8_t *)text, strlen(text)};
    if (bound->term->kind != TERM_LIKE &&
        !rank_of_text(widened ? BASE_TYPE_FLOAT8 : column->base_type, rank, predicate->scratch[0],
                      &rank))
        return refuse_constant(operand, column, error);
    rank.bytes = g_memdup2(rank.bytes, rank.size);
    g_array_append_val(bound->ranks, rank);
    return bound->term->kind != TERM_LIKE ||
           !g_regex_match_simple("(?<!\\\\)(\\\\\\\\)*\\\\$", text, G_REGEX_RAW, 0) ||
           fail(error, ERROR_OPERATOR, "a pattern of LIKE ends with a backslash; double that");
}

static bool is_ordering(const struct term *term)
{
    return term->outcomes != IF_EQUAL && term->outcomes != (IF_LESS | IF_GREATER);
}

static bool check_operation(const struct term *term, const struct column *column,
                            struct error *error)
{
    enum family family = family_of(column->base_type);
    const char *allowed = NULL;
    if (column->base_type == BASE_TYPE_COMPOSITE)
        allowed = "nothing";
    else if (family == FAMILY_NONE && term->kind != TERM_IS_NULL)
        allowed = "only IS NULL";
    else if (family == FAMILY_LABEL && (is_ordering(term) || term->kind == TERM_LIKE))
        allowed = "only =, <>, IN and IS NULL";
    else if ((term->kind == TERM_LIKE || term->bytewise) && !is_textual(family))
        allowed = "neither LIKE nor COLLATE";
    return allowed == NULL ||
           fail(error, ERROR_OPERATOR,
                "column \"%s\" is of type %s, on which a filter can use %s; change the filter",
                column->name, column->type.name, allowed);
}

static void note_collation(struct predicate *predicate, const struct term *term, size_t column)
{
    if (!term->bytewise && term->kind != TERM_IS_NULL && is_textual(family_at(predicate, column)))
        predicate->uses[column] |= is_ordering(term) ? USE_ORDERED : USE_EQUATED;
}

static bool bind_other_column(struct predicate *predicate, struct bound_term *bound,
                              struct error *error)
{
    if (!find_column(predicate, operand_at(bound->term, 1)->text, &bound->other_column, error))
        return false;
    const struct column *one = &predicate->shape->columns[bound->column];
    const struct column *other = &predicate->shape->columns[bound->other_column];
    note_collation(predicate, bound->term, bound->other_column);
    return family_of(one->base_type) == family_of(other->base_type) ||
           fail(error, ERROR_OPERATOR,
                "a filter cannot compare column \"%s\" (%s) with column \"%s\" (%s); change it",
                one->name, one->type.name, other->name, other->type.name);
}

static int compare_ranks(const void *left, const void *right)
{
    return rank_compare(*(const struct slice *)left, *(const struct slice *)right);
}

static void clear_rank(void *rank)
{
    g_free((void *)((struct slice *)rank)->bytes);
}

static bool bind_term(struct predicate *predicate, const struct term *term, struct error *error)
{
    struct bound_term *bound = &predicate->terms[predicate->count++];
    *bound = (struct bound_term){term, NO_COLUMN, NO_COLUMN,
                                 g_array_new(FALSE, FALSE, sizeof(struct slice)), false};
    g_array_set_clear_func(bound->ranks, clear_rank);
    if (term->kind <= TERM_NOT)
        return true;
    if (!find_column(predicate, operand_at(term, 0)->text, &bound->column, error) ||
        !check_operation(term, &predicate->shape->columns[bound->column], error))
        return false;
    note_collation(predicate, term, bound->column);
    if (term->kind == TERM_COMPARE && operand_at(term, 1)->kind == OPERAND_COLUMN)
        return bind_other_column(predicate, bound, error);
    for (unsigned index = 1; index < term->operands->len; index++) {
        if (!add_constant(predicate, bound, operand_at(term, index), error))
            return false;
    }
    g_array_sort(bound->ranks, compare_ranks);
    return true;
}

struct predicate *predicate_new(const GArray *terms, const struct table *table, struct error *error)
{
    struct predicate *predicate = g_new(struct predicate, 1);
    *predicate = (struct predicate){.shape = &table->shape,
                                    .terms = g_new(struct bound_term, terms->len),
                                    .uses = g_malloc0(table->shape.column_count),
                                    .stack = g_malloc0(terms->len),
                                    .scratch = {g_string_new(NULL), g_string_new(NULL)}};
    for (unsigned index = 0; index < terms->len; index++) {
        if (!bind_term(predicate, &g_array_index(terms, struct term, index), error)) {
            predicate_free(predicate);
            return NULL;
        }
    }
    return predicate;
}

void predicate_free(struct predicate *predicate)
{
    if (predicate == NULL)
        return;
    for (unsigned index = 0; index < predicate->count; index++)
        g_array_unref(predicate->terms[index].ranks);
    g_free(predicate->terms);
    g_free(predicate->uses);
    g_free(predicate->stack);
    g_string_free(predicate->scratch[0], TRUE);
    g_string_free(predicate->scratch[1], TRUE);
    g_free(predicate);
}

unsigned predicate_use(const struct predicate *predicate, size_t column)
{
    return predicate->uses[column];
}

/* ---- Judging ---- */

/* On a mismatch, the latest % takes one more character. */
static bool is_like(struct slice text, struct slice pattern, const char *encoding)
{
    size_t at = 0;
    size_t place = 0;
    size_t after_star = 0;
    size_t star_end = 0;
    while (at < text.size) {
        int sign = place < pattern.size ? pattern.bytes[place] : -1;
        size_t literal = place + (sign == '\\');
        if (sign == '%') {
            after_star = ++place;
            star_end = at;
        } else if (sign == '_') {
            place++;
            at += encoding_character_size(encoding, text.bytes[at]);
        } else if (sign >= 0 && pattern.bytes[literal] == text.bytes[at]) {
            place = literal + 1;
            at++;
        } else if (after_star != 0) {
            place = after_star;
            at = star_end += encoding_character_size(encoding, text.bytes[star_end]);
        } else {
            return false;
        }
    }
    while (place < pattern.size && pattern.bytes[place] == '%')
        place++;
    return place == pattern.size;
}

static enum truth truth_of(bool holds)
{
    return holds ? TRUTH_TRUE : TRUTH_FALSE;
}

static bool rank_at(struct predicate *predicate, const struct slice *fields, size_t column,
                    size_t scratch, struct slice *rank)
{
    return field_word(fields[column]) != FIELD_UNCHANGED &&
           rank_of_field(predicate->shape->columns[column].base_type, fields[column],
                         predicate->scratch[scratch], rank);
}

static bool judge_value(struct predicate *predicate, const struct bound_term *bound,
                        const struct slice *fields, enum truth *truth)
{
    const struct slice *constants = (const struct slice *)bound->ranks->data;
    struct slice rank;
    struct slice other;
    if (!rank_at(predicate, fields, bound->column, 0, &rank))
        return false;
    if (bound->term->kind == TERM_LIKE) {
        *truth = truth_of(
            is_like(field_value(fields[bound->column]), constants[0], predicate->shape->encoding));
    } else if (bound->term->kind == TERM_IN) {
        if (bsearch(&rank, constants, bound->ranks->len, sizeof rank, compare_ranks) != NULL)
            *truth = TRUTH_TRUE;
        else if (!bound->has_null)
            *truth = TRUTH_FALSE;
    } else {
        if (bound->other_column == NO_COLUMN)
            other = constants[0];
        else if (!rank_at(predicate, fields, bound->other_column, 1, &other))
            return false;
        int order = rank_compare(rank, other);
        unsigned outcome = order < 0 ? IF_LESS : order == 0 ? IF_EQUAL : IF_GREATER;
        *truth = truth_of((bound->term->outcomes & outcome) != 0);
    }
    return true;
}

static bool judge_test(struct predicate *predicate, const struct bound_term *bound,
                       const struct slice *fields, enum truth *truth)
{
    bool null = field_word(fields[bound->column]) == FIELD_NULL;
    if (bound->term->kind == TERM_IS_NULL) {
        *truth = truth_of(null);
        return true;
    }
    *truth = TRUTH_UNKNOWN;
    null |= bound->other_column != NO_COLUMN ? field_word(fields[bound->other_column]) == FIELD_NULL
                                             : bound->ranks->len == 0;
    return null || judge_value(predicate, bound, fields, truth);
}

static enum truth combine(const struct term *term, const uint8_t *parts)
{
    uint8_t truth = parts[0];
    for (unsigned index = 1; index < term->parts; index++)
        truth = term->kind == TERM_AND ? MIN(truth, parts[index]) : MAX(truth, parts[index]);
    return term->kind == TERM_NOT ? TRUTH_TRUE - truth : truth;
}

bool predicate_judge(struct predicate *predicate, const struct slice *fields, bool *passes)
{
    unsigned depth = 0;
    for (unsigned index = predicate->count; index-- > 0;) {
        const struct bound_term *bound = &predicate->terms[index];
        enum truth truth = TRUTH_UNKNOWN;
        depth -= bound->term->parts;
        if (bound->term->kind <= TERM_NOT)
            truth = combine(bound->term, predicate->stack + depth);
        else if (!judge_test(predicate, bound, fields, &truth))
            return false;
        predicate->stack[depth++] = (uint8_t)truth;
    }
    *passes = predicate->stack[0] == TRUTH_TRUE;
    return true;
}

/* ---- As SQL ---- */

static void append_column(const struct predicate *predicate, const char *const *names,
                          size_t column, GString *sql)
{
    sql_append_identifier(sql,
                          names != NULL ? names[column] : predicate->shape->columns[column].name);
    if (is_textual(family_at(predicate, column)))
        g_string_append(sql, " COLLATE pg_catalog.\"C\"");
}

static void append_test(const struct predicate *predicate, const struct bound_term *bound,
                        const char *const *names, GString *sql)
{
    const struct term *term = bound->term;
    g_string_append_c(sql, '(');
    if (term->kind == TERM_IS_NULL) {
        append_column(predicate, names, bound->column, sql);
        g_string_append(sql, " IS NULL");
    }
    for (unsigned index = 1; index < term->operands->len; index++) {
        const struct operand *operand = operand_at(term, index);
        g_string_append(sql, index > 1 ? " OR " : "");
        append_column(predicate, names, bound->column, sql);
        g_string_append_printf(sql, " OPERATOR(pg_catalog.%s) ",
                               term->kind == TERM_LIKE ? "~~" : comparison_name(term->outcomes));
        if (operand->kind == OPERAND_COLUMN)
            append_column(predicate, names, bound->other_column, sql);
        else if (operand->kind != OPERAND_NULL && is_read_as_column(predicate, bound, operand))
            sql_append_literal(sql, operand->text);
        else
            g_string_append_printf(sql, "(%s)", operand->text);
    }
    g_string_append_c(sql, ')');
}

char *predicate_sql(const struct predicate *predicate, const char *const *names)
{
    GString *sql = g_string_new(NULL);
    /* The terms that are open, and how many parts each still lacks. */
    g_autofree struct term *open = g_new(struct term, predicate->count);
    unsigned depth = 0;
    for (unsigned index = 0; index < predicate->count; index++) {
        const struct bound_term *bound = &predicate->terms[index];
        if (bound->term->kind <= TERM_NOT) {
            g_string_append(sql, bound->term->kind == TERM_NOT ? "(NOT " : "(");
            open[depth++] = *bound->term;
            continue;
        }
        append_test(predicate, bound, names, sql);
        for (; depth > 0 && --open[depth - 1].parts == 0; depth--)
            g_string_append_c(sql, ')');
        if (depth > 0)
            g_string_append(sql, open[depth - 1].kind == TERM_AND ? " AND " : " OR ");
    }
    return g_string_free(sql, FALSE);
}
