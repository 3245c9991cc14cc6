/* The geometric types, which are all made of float8s. */
#include "dataplane/value/print/printers.h"

/* Each # takes the next number. */
static void print_pattern(const char *pattern, struct reader *value, struct buffer *text)
{
    for (; *pattern != '\0'; pattern++) {
        if (*pattern == '#')
            print_float8(value, text);
        else
            put_u8(text, (uint8_t)*pattern);
    }
}

void print_point(struct reader *value, struct buffer *text)
{
    print_pattern("(#,#)", value, text);
}

void print_lseg(struct reader *value, struct buffer *text)
{
    print_pattern("[(#,#),(#,#)]", value, text);
}

void print_box(struct reader *value, struct buffer *text)
{
    print_pattern("(#,#),(#,#)", value, text);
}

void print_line(struct reader *value, struct buffer *text)
{
    print_pattern("{#,#,#}", value, text);
}

void print_circle(struct reader *value, struct buffer *text)
{
    print_pattern("<(#,#),#>", value, text);
}

static void print_points(bool is_closed, struct reader *value, struct buffer *text)
{
    uint32_t count = read_be32(value);
    put_u8(text, is_closed ? '(' : '[');
    for (uint32_t index = 0; index < count && !value->failed; index++)
        print_pattern(index > 0 ? ",(#,#)" : "(#,#)", value, text);
    put_u8(text, is_closed ? ')' : ']');
}

void print_path(struct reader *value, struct buffer *text)
{
    print_points(read_u8(value) != 0, value, text);
}

void print_polygon(struct reader *value, struct buffer *text)
{
    print_points(true, value, text);
}
