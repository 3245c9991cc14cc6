/* One column of folded rows, as the array parameter that a statement for a set takes. The column is
 * number `index` of each row, and its values are all in binary or all in text form. */
#pragma once

#include "apply/plan/fold.h"
#include "apply/schema/binding.h"

/* Arrays do not nest, so a column that is one can go only as an array of its values' texts. */
bool array_can_hold(const struct bound_column *column, struct folded_row *const *rows, size_t count,
                    size_t index);

void array_put(const struct bound_column *column, struct folded_row *const *rows, size_t count,
               size_t index, struct buffer *parameters);
