/* Text that is easier to read in a file of its own, such as a long query. */
#pragma once

/* Defines `name` as the contents of that file, whose path starts at the top of the project. The
 * name must be unique in the program. */
#define EMBED_TEXT(name, path)                                                                 \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection\n"); \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */
