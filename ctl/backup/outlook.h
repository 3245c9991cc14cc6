/* What the operator is told before a restore. */
#pragma once

#include "ctl/backup/restoration.h"

/* An array of sentences, as a new reference: what is replaced, and what follows from that. */
json_t *outlook_of_restoration(const struct restoration *restoration);
