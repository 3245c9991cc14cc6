/* Walks over arrays, in wire form and in text form as the server prints it. */
#pragma once

#include "dataplane/base/bytes.h"

enum {
    ARRAY_DIMENSION_LIMIT = 6
};

struct array_header {
    size_t dimensions; /* 0 if it is empty. */
    size_t count;      /* Of its elements. */
    bool has_bounds;   /* Some dimension does not start at 1. */
    uint32_t lengths[ARRAY_DIMENSION_LIMIT];
    int32_t lowers[ARRAY_DIMENSION_LIMIT];
};

/* That of an empty array on failure. Each element then follows its length. */
struct array_header read_array_header(struct reader *wire);

/* Passes over the next member of an array or a composite, if it is null. */
bool read_null_member(struct reader *wire);

/* What goes before an element, once the outermost bracket is open. `signs` are the closing bracket,
 * the delimiter and the opening bracket. */
void array_put_separator(const struct array_header *header, size_t number, const char signs[3],
                         struct buffer *text);

/* Closes all brackets. */
void array_put_end(const struct array_header *header, char bracket, struct buffer *text);

/* What precedes the first brace, as in [0:1]={a,b}. Usually nothing. */
struct slice read_array_bounds(struct reader *printed);

enum array_piece {
    PIECE_END, /* Or a failure, which the reader shows. */
    PIECE_OPEN,
    PIECE_CLOSE,
    PIECE_DELIMITER,
    PIECE_NULL,
    PIECE_ELEMENT,
};

/* The caller sets the first three, and leaves the rest zero. */
struct array_literal {
    struct reader *printed;
    struct buffer *unquoted;
    char delimiter;
    enum array_piece last;
    size_t depth;
};

/* Pieces come only in an order that makes a well-formed list. `*piece` is its text, without an
 * element's quoting, and is borrowed until the next call. */
enum array_piece array_literal_next(struct array_literal *literal, struct slice *piece);

/* A member of an array, a range, a composite or an hstore: up to its closing quote or, if it has
 * none, to any of `ends`. The result may lie in `unquoted`, which is emptied first. */
struct slice read_literal_member(struct reader *printed, const char *ends, struct buffer *unquoted);
