/* A float is printed with the fewest digits that lie strictly between the midpoints to its two
 * neighbours, and of those the nearest. printf cannot do that: the server prints 1e23, which is
 * such a midpoint, as 9.999999999999999e+22.
 *
 * The value and both midpoints are scaled, exactly, to integers that have a digit or two too many.
 * Then digits are dropped for as long as an integer is left between the midpoints. */
#include <gmp.h>
#include <stdlib.h>

#include "dataplane/value/print/printers.h"

enum {
    /* A mantissa of 55 bits times five to this power fits in 128 bits. */
    LARGEST_QUICK_POWER = 31,
    LOWEST_PLAIN_EXPONENT = -4,
};

struct float_format {
    int fraction_bits;
    int exponent_bits;
    int plain_digits; /* With more before the point, it gets an exponent. */
};

struct scaled {
    uint64_t whole;
    bool exact;
};

/* digits * 10^exponent */
struct shortest {
    uint64_t digits;
    int exponent;
};

static struct scaled scale_slowly(uint64_t mantissa, int twos, int fives)
{
    mpz_t above;
    mpz_t below;
    mpz_init_set_ui(above, 1);
    mpz_init_set_ui(below, 1);
    mpz_ui_pow_ui(fives >= 0 ? above : below, 5, (unsigned long)abs(fives));
    mpz_ptr doubled = twos >= 0 ? above : below;
    mpz_mul_2exp(doubled, doubled, (mp_bitcnt_t)abs(twos));
    mpz_mul_ui(above, above, mantissa);
    mpz_tdiv_qr(above, below, above, below);
    struct scaled scaled = {mpz_get_ui(above), mpz_sgn(below) == 0};
    mpz_clears(above, below, NULL);
    return scaled;
}

/* mantissa * 2^twos * 5^fives, which the caller knows to fit. */
static struct scaled scale(uint64_t mantissa, int twos, int fives)
{
    if (fives < 0 || fives > LARGEST_QUICK_POWER)
        return scale_slowly(mantissa, twos, fives);
    unsigned __int128 product = mantissa;
    uint64_t power = 5;
    for (; fives > 0; fives >>= 1, power *= power)
        product *= (fives & 1) != 0 ? power : 1;
    if (twos >= 0)
        return (struct scaled){(uint64_t)(product << twos), true};
    return (struct scaled){(uint64_t)(product >> -twos), product >> -twos << -twos == product};
}

/* Of mantissa * 2^exponent. At a power of two, the neighbour below is nearer. */
static struct shortest find_shortest(uint64_t mantissa, int exponent, bool is_lopsided)
{
    exponent -= 2;                            /* In quarters, the midpoints are whole. */
    int tens = (exponent * 315653 >> 20) - 1; /* The factor is log10(2). */
    struct scaled upper = scale(4 * mantissa + 2, exponent - tens, -tens);
    struct scaled value = scale(4 * mantissa, exponent - tens, -tens);
    uint64_t low = scale(4 * mantissa - (is_lopsided ? 1 : 2), exponent - tens, -tens).whole + 1;
    uint64_t high = upper.whole - upper.exact;
    uint64_t dropped = 0;
    for (; (low + 9) / 10 <= high / 10; tens++) {
        low = (low + 9) / 10;
        high /= 10;
        value.exact &= dropped == 0;
        dropped = value.whole % 10;
        value.whole /= 10;
    }
    bool up = dropped > 5 || (dropped == 5 && (!value.exact || value.whole % 2 == 1));
    up = value.whole < low || (up && value.whole < high);
    return (struct shortest){value.whole + up, tens};
}

static void insert_point(struct buffer *text, size_t at)
{
    if (at >= text->size)
        return;
    buffer_extend(text, 1);
    memmove(text->bytes + at + 1, text->bytes + at, text->size - at - 1);
    text->bytes[at] = '.';
}

static void put_shortest(struct buffer *text, struct shortest number, int plain_digits)
{
    int leading = number.exponent; /* The power of ten of the first digit. */
    for (uint64_t rest = number.digits; rest >= 10; rest /= 10)
        leading++;
    size_t start = text->size;
    if (leading < LOWEST_PLAIN_EXPONENT || leading >= plain_digits) {
        put_padded(text, number.digits, 1);
        insert_point(text, start + 1);
        put_text(text, leading < 0 ? "e-" : "e+");
        put_padded(text, (uint64_t)abs(leading), 2);
        return;
    }
    for (int zeros = leading; zeros < 0; zeros++)
        put_u8(text, '0');
    put_padded(text, number.digits, 1);
    for (int zeros = 0; zeros < number.exponent; zeros++)
        put_u8(text, '0');
    insert_point(text, start + 1 + (leading > 0 ? (size_t)leading : 0));
}

static void put_float(struct buffer *text, uint64_t bits, struct float_format format)
{
    uint64_t unit = UINT64_C(1) << format.fraction_bits;
    uint64_t fraction = bits & (unit - 1);
    int highest = (1 << format.exponent_bits) - 1;
    int exponent = (int)(bits >> format.fraction_bits) & highest;
    if (exponent == highest && fraction != 0) {
        put_text(text, "NaN");
        return;
    }
    if (bits >> (format.fraction_bits + format.exponent_bits) != 0)
        put_u8(text, '-');
    if (exponent == highest || (exponent == 0 && fraction == 0)) {
        put_text(text, exponent == 0 ? "0" : "Infinity");
        return;
    }
    int bias = highest / 2 + format.fraction_bits;
    put_shortest(text,
                 exponent == 0 ? find_shortest(fraction, 1 - bias, false)
                               : find_shortest(unit | fraction, exponent - bias,
                                               fraction == 0 && exponent > 1),
                 format.plain_digits);
}

void put_float4(struct buffer *text, uint32_t bits)
{
    put_float(text, bits, (struct float_format){23, 8, 6});
}

void print_float4(struct reader *value, struct buffer *text)
{
    put_float4(text, read_be32(value));
}

void print_float8(struct reader *value, struct buffer *text)
{
    put_float(text, read_be64(value), (struct float_format){52, 11, 15});
}
