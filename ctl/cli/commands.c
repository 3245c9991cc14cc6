/* Every command, with its help. */
#include "ctl/cli/command.h"

const struct command commands[] = {
    {"check", "[--from DSN --to DSN]",
     "List what would stop replication, and what set-up would change",
     "Changes nothing. Each problem comes with its fix, and makes the exit status 1. It connects "
     "to\n"
     "the database of every node, or with -n to one. With --from and --to it checks those two\n"
     "databases, and needs no configuration file.",
     OPTION_DATABASES, ARGUMENT_NONE, run_check, serve_check},
    {"setup", "[--sql] [--limit-wal SIZE]",
     "Make the slot, the replica identities and the control schema",
     "Shows its plan and asks first. With --sql it prints the statements for a DBA to run "
     "instead.\n"
     "`run` does the same when it first starts, so this is only for doing it ahead of time. Where\n"
     "nodes have machines of their own, run it on each with -n.\n\n"
     "--limit-wal sets max_slot_wal_keep_size on each source that has none. That binds every slot\n"
     "of the server, so --yes alone never does it.",
     OPTION_SETUP, ARGUMENT_NONE, run_setup, NULL},
    {"run", "[NODE | --from DSN --to DSN] [--autostop] [--cold | --from-lsn POSITION]",
     "Replicate, in the foreground",
     "Runs that node, or without a name all of them in one process. It sets up if that is\n"
     "still to do, loads, and otherwise resumes. SIGTERM or Ctrl-C stops it cleanly.\n\n"
     "With --from and --to it replicates every table of one database into tables that exist in\n"
     "the other, and writes ./tailrace.conf for the other commands to use.\n\n"
     "--autostop stops once the targets have all that was committed before the start. --cold\n"
     "forgets where replication stands, and loads every table again. --from-lsn has a source\n"
     "go on from that position with no load, on your word that its targets have all before it.\n"
     "Those two show their plan and ask first.",
     OPTION_DATABASES | OPTION_START, ARGUMENT_NODE, run_nodes, NULL},
    {"status", "", "Show the state, queues and lag of each node, link and subscription",
     "Asks a node that runs on this machine, which asks the others. This is the default command.",
     0, ARGUMENT_NONE, run_status, serve_status},
    {"wait", "[--timeout SECONDS]", "Wait until every target has all that was committed before now",
     "Waits for nodes that are still starting, and for loads. It fails on an error that needs an\n"
     "operator; absent nodes, links and databases are retried until the timeout, if there is one.",
     OPTION_TIMEOUT, ARGUMENT_NONE, run_wait, serve_wait},
    {"reload", "TABLES [--to NODE]", "Copy tables afresh, while the others keep flowing",
     "TABLES are patterns, as for `tables` in the configuration; quote them. Their rows on each "
     "target,\n"
     "or with --to on that one, are replaced by the source's, and stay readable until then. Shows "
     "its\n"
     "plan and asks first. It returns once the order is stored: `status` follows the load, and "
     "`wait`\n"
     "waits for it.",
     OPTION_TARGET, ARGUMENT_OTHER, run_reload, serve_reload},
    {"pause", "capture | link [TARGET] | apply [SUBSCRIPTION]",
     "Hold a capture, a link or an apply",
     "It acts on every node that has such a part, or with -n on one, and lasts through\n"
     "restarts until `resume`. What is held up waits in the source's WAL, the send queue or\n"
     "the receive queue, in that order.",
     0, ARGUMENT_MANY, run_errand, serve_errand},
    {"resume", "[capture | link [TARGET] | apply [SUBSCRIPTION]]", "Go on after a pause",
     "With no argument it resumes everything.", 0, ARGUMENT_MANY, run_errand, serve_errand},
    {"set", "[queue_limit SIZE | retain SPAN | delay SPAN [SUBSCRIPTION]]",
     "Change a setting while the nodes run",
     "It acts on every node, or with -n on one. The value lasts through restarts, until it is\n"
     "set to `default` or the configuration file's own changes. With no argument it lists\n"
     "them.",
     0, ARGUMENT_MANY, run_errand, serve_errand},
    {"exceptions", "[WHICH] [--all] [--limit N] | retry WHICH | dismiss WHICH",
     "List, retry or dismiss the changes that a target did not take",
     "The list has the open ones, with the source's old and new rows beside the target's.\n"
     "--all adds those that are closed. WHICH is numbers such as 3,5-9, or the position of a\n"
     "source transaction, or `all`.\n\n"
     "`retry` applies kept changes, each source transaction's whole or not at all. `dismiss`\n"
     "closes them unapplied. Both show their plan and ask first.",
     OPTION_LIST, ARGUMENT_MANY, run_errand, serve_errand},
    {"skip", "[POSITION] | list | cancel POSITION",
     "Pass over a transaction, and keep it for later",
     "Without a position, it is the one that has stopped apply. Any other must be in the\n"
     "receive queue, as when apply is paused or delayed; `queue show` gives positions. Its\n"
     "changes go to tailrace.exceptions, for `exceptions retry POSITION`. Shows its plan and\n"
     "asks first.",
     OPTION_AFTER, ARGUMENT_MANY, run_errand, serve_errand},
    {"queue",
     "list | show [NAME] [--all] [--after POSITION] [--limit N] | verify [NAME] | purge NAME",
     "Look into the queues, check them, or empty one",
     "`show` prints the first 50 changes that are waiting, or with --all also those that are\n"
     "retained. `verify` reads everything, and exits with 1 if any of it is damaged. `purge`\n"
     "shows its plan and asks first; whatever a target still needs is then sent, captured or\n"
     "loaded again.\n\n"
     "They act on every node, or with -n on one. A stopped node's queues can be used on its\n"
     "own machine.",
     OPTION_LIST | OPTION_AFTER, ARGUMENT_MANY, run_errand, serve_errand},
    {"keygen", "FILE", "Write a new key for the links between nodes",
     "The file is readable by its owner alone, and is never overwritten. Copy it to every "
     "machine,\n"
     "and name it as `key_file` under [cluster].",
     0, ARGUMENT_OTHER, run_keygen, NULL},
    {"remove", "", "Undo set-up, and delete the queues",
     "With the nodes stopped: drops the slot, the publication and the control schema, restores\n"
     "replica identities and the WAL limit, and deletes the queues. Replicated rows stay. Shows "
     "its plan and asks first. Where nodes "
     "have\n"
     "machines of their own, run it on each with -n.",
     0, ARGUMENT_NONE, run_remove, NULL},
    {0},
};
