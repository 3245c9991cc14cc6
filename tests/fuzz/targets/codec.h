/* The input of the codec target. Its first part is a value, and each of the rest is a type.
 *
 *     value   u8 form, u32 type, bytes
 *     type    u32 OID, u16 length, u8 alignment, u8 kind, u32 the type that it is made of, then
 *             for a composite, (u32 type, u16 length, u8 alignment) for each field; or else
 *             the library and the symbol of its send function, each with a NUL
 */
#pragma once

enum value_form {
    VALUE_BARE,       /* As a codec takes it. */
    VALUE_COMPRESSED, /* As varlena_decompress does. */
    VALUE_STORED,     /* As in a tuple, with any header. */
    VALUE_FORM_COUNT
};

enum {
    TYPE_FIELD_SIZE = 7
};
