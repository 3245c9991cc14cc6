/* What promoting a mirror may lose or double. */
#pragma once

#include "ctl/ha/instance.h"

/* An array of sentences, as a new reference. It asks the node's database, and so blocks. */
json_t *exposure_describe(struct instance *instance, const struct site *site,
                          const struct appraisal *appraisal);
