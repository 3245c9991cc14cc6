/* A jsonpath is stored as a tree and sent as text.
 *
 * A node is its kind in a byte, padding, the distance to the next step of its path, and then what
 * its kind needs. Distances count from the node, always forwards, and zero means none. */
#include <glib.h>

#include "capture/codec/agenda.h"
#include "capture/codec/encoder.h"

#define HEADER_LAX UINT32_C(0x80000000)
#define LEVEL_LAST UINT32_MAX

enum {
    FORMAT_VERSION = 1,
    AFTER_STEP = 1, /* Manners. */
    BRACKETED = 2,
};

enum shape {
    SHAPE_UNKNOWN,
    SHAPE_WORD,
    SHAPE_STRING,
    SHAPE_NUMBER,
    SHAPE_BOOLEAN,
    SHAPE_INFIX,
    SHAPE_SIGN,
    SHAPE_CALL,      /* Up to one argument, between `text` and `closing`. */
    SHAPE_PREDICATE, /* The same, but it cannot start a path without brackets. */
    SHAPE_DECIMAL,
    SHAPE_SUBSCRIPTS,
    SHAPE_LEVELS,
    SHAPE_REGEX,
};

struct kind {
    enum shape shape;
    const char *text;
    const char *closing;
    int looseness; /* Of an operator. 0 binds tightest. */
    bool dotted;   /* After another step. */
};

/* By their stored numbers, which are the same in every release. */
static const struct kind kinds[] = {
    [0] = {SHAPE_WORD, .text = "null"},
    [1] = {SHAPE_STRING, .text = ""},
    [2] = {.shape = SHAPE_NUMBER},
    [3] = {.shape = SHAPE_BOOLEAN},
    [4] = {SHAPE_INFIX, " && ", .looseness = 5},
    [5] = {SHAPE_INFIX, " || ", .looseness = 6},
    [6] = {SHAPE_PREDICATE, "!(", .closing = ")"},
    [7] = {SHAPE_PREDICATE, "(", .closing = ") is unknown"},
    [8] = {SHAPE_INFIX, " == ", .looseness = 4},
    [9] = {SHAPE_INFIX, " != ", .looseness = 4},
    [10] = {SHAPE_INFIX, " < ", .looseness = 4},
    [11] = {SHAPE_INFIX, " > ", .looseness = 4},
    [12] = {SHAPE_INFIX, " <= ", .looseness = 4},
    [13] = {SHAPE_INFIX, " >= ", .looseness = 4},
    [14] = {SHAPE_INFIX, " + ", .looseness = 3},
    [15] = {SHAPE_INFIX, " - ", .looseness = 3},
    [16] = {SHAPE_INFIX, " * ", .looseness = 2},
    [17] = {SHAPE_INFIX, " / ", .looseness = 2},
    [18] = {SHAPE_INFIX, " % ", .looseness = 2},
    [19] = {SHAPE_SIGN, "+", .looseness = 1},
    [20] = {SHAPE_SIGN, "-", .looseness = 1},
    [21] = {SHAPE_WORD, .text = "[*]"},
    [22] = {SHAPE_WORD, "*", .dotted = true},
    [23] = {.shape = SHAPE_SUBSCRIPTS},
    [24] = {SHAPE_LEVELS, .dotted = true},
    [25] = {SHAPE_STRING, "", .dotted = true},
    [26] = {SHAPE_WORD, .text = "@"},
    [27] = {SHAPE_WORD, .text = "$"},
    [28] = {SHAPE_STRING, .text = "$"},
    [29] = {SHAPE_CALL, "?(", .closing = ")"},
    [30] = {SHAPE_PREDICATE, "exists (", .closing = ")"},
    [31] = {SHAPE_WORD, .text = ".type()"},
    [32] = {SHAPE_WORD, .text = ".size()"},
    [33] = {SHAPE_WORD, .text = ".abs()"},
    [34] = {SHAPE_WORD, .text = ".floor()"},
    [35] = {SHAPE_WORD, .text = ".ceiling()"},
    [36] = {SHAPE_WORD, .text = ".double()"},
    [37] = {SHAPE_CALL, ".datetime(", .closing = ")"},
    [38] = {SHAPE_WORD, .text = ".keyvalue()"},
    [40] = {SHAPE_WORD, .text = "last"},
    [41] = {SHAPE_INFIX, " starts with ", .looseness = 4},
    [42] = {.shape = SHAPE_REGEX},
    [43] = {SHAPE_WORD, .text = ".bigint()"},
    [44] = {SHAPE_WORD, .text = ".boolean()"},
    [45] = {SHAPE_WORD, .text = ".date()"},
    [46] = {.shape = SHAPE_DECIMAL},
    [47] = {SHAPE_WORD, .text = ".integer()"},
    [48] = {SHAPE_WORD, .text = ".number()"},
    [49] = {SHAPE_WORD, .text = ".string()"},
    [50] = {SHAPE_CALL, ".time(", .closing = ")"},
    [51] = {SHAPE_CALL, ".time_tz(", .closing = ")"},
    [52] = {SHAPE_CALL, ".timestamp(", .closing = ")"},
    [53] = {SHAPE_CALL, ".timestamp_tz(", .closing = ")"},
};

/* The second half of a like_regex, which follows its operand. */
enum {
    REGEX_PATTERN = 4
};

struct printer {
    struct slice nodes;
    struct agenda agenda;
    struct buffer *text;
    /* The node being printed. */
    struct task task;
    const struct kind *kind;
    struct reader reader;
};

static const struct kind *kind_at(const struct printer *printer, size_t place)
{
    static const struct kind unknown = {.shape = SHAPE_UNKNOWN};
    bool known = place < printer->nodes.size && printer->nodes.bytes[place] < G_N_ELEMENTS(kinds);
    return known ? &kinds[printer->nodes.bytes[place]] : &unknown;
}

static void add_node(struct printer *printer, uint32_t distance, unsigned manner)
{
    if (distance != 0)
        agenda_add(&printer->agenda, (struct task){NULL, printer->task.place + distance, manner});
}

static void add_operand(struct printer *printer)
{
    uint32_t distance = read_u32(&printer->reader);
    bool loose =
        kind_at(printer, printer->task.place + distance)->looseness >= printer->kind->looseness;
    printer->reader.failed |= distance == 0;
    add_node(printer, distance, loose ? BRACKETED : 0);
}

static void print_string(struct printer *printer)
{
    json_append_string(read_slice(&printer->reader, read_u32(&printer->reader)), printer->text);
    printer->reader.failed |= read_u8(&printer->reader) != 0;
}

static void print_number(struct printer *printer, bool has_next)
{
    struct stored_value number;
    read_varlena(&printer->reader, &number);
    put_text(printer->text, has_next ? "(" : "");
    if (printer->reader.failed || number.form != STORED_PLAIN ||
        !numeric_append_text(number.data, printer->text))
        printer->reader.failed = true;
    put_text(printer->text, has_next ? ")" : "");
}

static void print_operator(struct printer *printer)
{
    bool bracketed = (printer->task.manner & BRACKETED) != 0;
    put_text(printer->text, bracketed ? "(" : "");
    if (printer->kind->shape == SHAPE_REGEX) {
        read_u32(&printer->reader); /* Flags. */
        add_operand(printer);
        agenda_add(&printer->agenda, (struct task){NULL, printer->task.place, REGEX_PATTERN});
    } else {
        if (printer->kind->shape == SHAPE_INFIX)
            add_operand(printer);
        agenda_add_text(&printer->agenda, printer->kind->text);
        add_operand(printer);
    }
    agenda_add_text(&printer->agenda, bracketed ? ")" : "");
}

static void print_call(struct printer *printer, bool bracketed)
{
    put_text(printer->text, bracketed ? "(" : "");
    put_text(printer->text, printer->kind->text);
    add_node(printer, read_u32(&printer->reader), 0);
    agenda_add_text(&printer->agenda, printer->kind->closing);
    agenda_add_text(&printer->agenda, bracketed ? ")" : "");
}

static void print_pattern(struct printer *printer)
{
    static const char letters[] = "ismxq";
    uint32_t flags = read_u32(&printer->reader);
    read_u32(&printer->reader); /* The operand. */
    put_text(printer->text, " like_regex ");
    print_string(printer);
    if (flags == 0)
        return;
    put_text(printer->text, " flag \"");
    for (size_t bit = 0; bit < strlen(letters); bit++) {
        if ((flags >> bit & 1) != 0)
            put_u8(printer->text, (uint8_t)letters[bit]);
    }
    put_u8(printer->text, '"');
}

/* One node, and perhaps `separator` and another. */
static void add_pair(struct printer *printer, const char *separator)
{
    add_node(printer, read_u32(&printer->reader), 0);
    uint32_t second = read_u32(&printer->reader);
    agenda_add_text(&printer->agenda, second != 0 ? separator : "");
    add_node(printer, second, 0);
}

static void print_subscripts(struct printer *printer)
{
    put_u8(printer->text, '[');
    uint32_t count = read_u32(&printer->reader);
    for (uint32_t index = 0; index < count && !printer->reader.failed; index++) {
        agenda_add_text(&printer->agenda, index > 0 ? "," : "");
        add_pair(printer, " to ");
    }
    agenda_add_text(&printer->agenda, "]");
}

static void print_level(struct buffer *text, uint32_t level)
{
    if (level == LEVEL_LAST)
        put_text(text, "last");
    else
        put_decimal(text, level);
}

static void print_levels(struct printer *printer)
{
    uint32_t first = read_u32(&printer->reader);
    uint32_t last = read_u32(&printer->reader);
    put_text(printer->text, "**");
    if (first == 0 && last == LEVEL_LAST)
        return;
    put_u8(printer->text, '{');
    print_level(printer->text, first);
    if (last != first) {
        put_text(printer->text, " to ");
        print_level(printer->text, last);
    }
    put_u8(printer->text, '}');
}

static void print_content(struct printer *printer, bool has_next)
{
    const struct kind *kind = printer->kind;
    switch (kind->shape) {
    case SHAPE_UNKNOWN:
        printer->reader.failed = true;
        break;
    case SHAPE_WORD:
        put_text(printer->text, kind->text);
        break;
    case SHAPE_STRING:
        put_text(printer->text, kind->text);
        print_string(printer);
        break;
    case SHAPE_NUMBER:
        print_number(printer, has_next);
        break;
    case SHAPE_BOOLEAN:
        put_text(printer->text, read_u8(&printer->reader) != 0 ? "true" : "false");
        break;
    case SHAPE_INFIX:
    case SHAPE_SIGN:
    case SHAPE_REGEX:
        print_operator(printer);
        break;
    case SHAPE_CALL:
    case SHAPE_PREDICATE:
        print_call(printer, kind->shape == SHAPE_PREDICATE && has_next);
        break;
    case SHAPE_DECIMAL:
        put_text(printer->text, ".decimal(");
        add_pair(printer, ",");
        agenda_add_text(&printer->agenda, ")");
        break;
    case SHAPE_SUBSCRIPTS:
        print_subscripts(printer);
        break;
    case SHAPE_LEVELS:
        print_levels(printer);
        break;
    }
}

/* An operator that a further step applies to is always bracketed. The server leaves the brackets
 * out in some places, where its text then means another path, or none. */
static void print_node(struct printer *printer)
{
    printer->kind = kind_at(printer, printer->task.place);
    printer->reader = reader_of(printer->nodes);
    read_slice(&printer->reader, printer->task.place + 1);
    read_padding(&printer->reader, printer->nodes.size, 4);
    uint32_t next = read_u32(&printer->reader);
    if (printer->task.manner == REGEX_PATTERN) {
        print_pattern(printer);
        return;
    }
    if (printer->kind->dotted && (printer->task.manner & AFTER_STEP) != 0)
        put_u8(printer->text, '.');
    if (next != 0)
        printer->task.manner |= BRACKETED;
    print_content(printer, next != 0);
    add_node(printer, next, AFTER_STEP | BRACKETED);
}

bool encode_jsonpath(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t header = read_u32(&reader);
    if ((header & ~HEADER_LAX) != FORMAT_VERSION)
        return false;
    struct printer printer = {.nodes = read_slice(&reader, reader.left), .text = wire};
    put_u8(wire, FORMAT_VERSION);
    put_text(wire, (header & HEADER_LAX) != 0 ? "" : "strict ");
    agenda_add(&printer.agenda, (struct task){.manner = BRACKETED});
    /* No byte of a tree is read more than twice. Nodes that were shared could go on for ever. */
    size_t spent = 0;
    while (!printer.reader.failed && agenda_take(&printer.agenda, &printer.task)) {
        if (printer.task.text != NULL) {
            put_text(wire, printer.task.text);
            continue;
        }
        print_node(&printer);
        spent += printer.nodes.size - printer.reader.left - printer.task.place;
        printer.reader.failed |= spent > 2 * printer.nodes.size;
    }
    buffer_free(&printer.agenda.tasks);
    return !printer.reader.failed;
}
