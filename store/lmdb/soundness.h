/* LMDB trusts its file: one wrong offset in it crashes the process, or overwrites a page that is in
 * use. So the file's structure is checked first, by plain reads. The values are not read, since
 * they have checksums of their own. */
#pragma once

/* What is wrong with an environment's data file, as a static text; NULL if nothing is. Nothing may
 * write to it meanwhile. */
const char *soundness_check(int descriptor);
