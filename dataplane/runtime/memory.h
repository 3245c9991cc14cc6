/* How a process that moves rows uses the C library's allocator. */
#pragma once

/* Before any thread starts. Freed memory is then kept for reuse, until `malloc_trim`. */
void memory_keep_freed(void);
