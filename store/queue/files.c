#include "store/queue/files.h"

#include "store/lmdb/relocation.h"
#include "store/queue/parts.h"

bool queue_copy(struct queue *queue, const char *directory, struct copy_interest interest,
                struct error *error)
{
    return copy_to_folder(queue->environment, directory, interest, error);
}

bool queue_move(struct queue *queue, const char *place, const struct halt *halt,
                struct error *error)
{
    return relocate(queue->environment, place, halt, error);
}
