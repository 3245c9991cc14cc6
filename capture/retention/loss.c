#include "capture/retention/loss.h"

#include "dataplane/base/clock.h"

void loss_write(struct log_writer *log, const GPtrArray *tables, const char *reason,
                uint64_t position)
{
    log_writer_begin(log, &(struct transaction){
                              .position = position, .commit_time = clock_wall(), .origin = ""});
    for (unsigned index = 0; index < tables->len; index++)
        log_writer_notice(log, CHANGE_RELOAD, tables->pdata[index], reason);
    log_writer_commit(log);
    log_writer_flush(log);
}
