/* Every command, with its help. */
#include "ctl/cli/command.h"

#define WHICH_TABLES "TABLES | --subscription NAME [--to NODE]"
#define ABOUT_TABLES                                                                              \
    "\n\nTABLES are patterns, as for `tables` in the configuration; quote them. --subscription\n" \
    "alone means all of its tables. --to leaves the other targets alone."
#define ABOUT_ORDERS \
    ABOUT_TABLES     \
    " It shows its plan\nand asks first. `tailrace wait` returns once it has taken effect."

#define MOVE_OPTIONS (OPTION_TARGET | OPTION_TIMEOUT | OPTION_DRY_RUN | OPTION_MOVE)
#define ABOUT_MOVES                                                                             \
    "\n\nIt shows its plan and asks first. If it is killed at any step, run it again; --abort " \
    "takes\n"                                                                                   \
    "it back instead, up to the point of no return."

const struct command commands[] = {
    {"init", "[--from DSN] [--to DSN]", "Write a configuration file, from a few questions",
     "It writes the file that -c names, or ./tailrace.conf, and never overwrites one. Answers are\n"
     "read from standard input. --from and --to answer the first two, and --yes takes the usual\n"
     "answer to the rest.",
     OPTION_ANSWERS, ARGUMENT_NONE, run_init, NULL},
    {"check", "[--from DSN --to DSN]",
     "List what would stop replication, and what set-up would change",
     "Changes nothing. Each problem comes with its fix, and makes the exit status 1. It tries\n"
     "the database of every node, or with -n of one, and the links of those on this machine.\n"
     "With --from and --to it checks those two databases, and needs no configuration file.",
     OPTION_DATABASES, ARGUMENT_NONE, run_check, serve_check},
    {"setup", "[--sql] [--limit-wal SIZE]",
     "Make the slot, the replica identities and the control schema",
     "Shows its plan and asks first. With --sql it prints the statements for a DBA to run "
     "instead.\n"
     "`run` does the same when it first starts, so this is only for doing it ahead of time. Where\n"
     "nodes have machines of their own, run it on each with -n.\n\n"
     "--limit-wal sets max_slot_wal_keep_size on each source that has none. That binds every slot\n"
     "of the server, so --yes alone never does it.",
     OPTION_SQL | OPTION_WAL_LIMIT, ARGUMENT_NONE, run_setup, NULL},
    {"run", "[NODE | --from DSN --to DSN] [--autostop] [--cold | --from-lsn POSITION | --standby]",
     "Replicate, in the foreground",
     "Runs that node, or without a name all of them in one process. It sets up if that is\n"
     "still to do, loads, and otherwise resumes. SIGTERM or Ctrl-C stops it cleanly.\n\n"
     "With --from and --to it replicates one whole database into the other, which may be empty,\n"
     "and writes ./tailrace.conf for the other commands to use.\n\n"
     "--autostop stops once the targets have all that was committed before the start. --cold\n"
     "forgets where replication stands, and loads every table again. --from-lsn has a source\n"
     "go on from that position with no load, on your word that its targets have all before it.\n"
     "Those two show their plan and ask first.\n\n"
     "--standby waits beside the process that has the same data_dir, and takes over when that\n"
     "ends. NODE may also be the name of a [mirror].",
     OPTION_DATABASES | OPTION_START, ARGUMENT_NODE, run_nodes, NULL},
    {"status", "", "Show the state, queues and lag of each node, link and subscription",
     "Asks a node that runs on this machine, which asks the others. This is the default command.",
     0, ARGUMENT_NONE, run_status, serve_status},
    {"top", "", "Show throughput, latencies, queues and troubles, live",
     "It draws the last few minutes again each second. The arrow keys scroll, and q ends it.\n"
     "Without a terminal, it prints one picture.",
     0, ARGUMENT_NONE, run_top, serve_top},
    {"history", "[--since TIME] [--until TIME] [--subscription NAME] [--to NODE] [--limit N]",
     "Report throughput and latencies over some time",
     "From each target's table tailrace.monitor, for the last hour unless told otherwise. TIME is\n"
     "how long ago, as 2h, or '2030-01-31 14:00' in UTC. Neighbouring intervals are merged into "
     "at\n"
     "most 50 lines.",
     OPTION_TARGET | OPTION_LIMIT | OPTION_RANGE, ARGUMENT_NONE, run_errand, serve_errand},
    {"alerts", "[test]", "List the alerts that are firing, or try their channels",
     "`test` sends one notification from this machine through each channel under [alerts], and\n"
     "exits with 1 if any fails.",
     0, ARGUMENT_OTHER, run_alerts, NULL},
    {"wait", "[--timeout SECONDS]", "Wait until every target has all that was committed before now",
     "Waits for nodes that are still starting, and for loads. It fails on an error that needs an\n"
     "operator; absent nodes, links and databases are retried until the timeout, if there is one.",
     OPTION_TIMEOUT, ARGUMENT_NONE, run_wait, serve_wait},
    {"diff", "[TABLES | --schema [--accept NAMES]] [--subscription NAME] [--to NODE] [--limit N]",
     "Compare the targets' tables, or their schemas, with the source's",
     "Writes can go on, and lag makes no difference. It lists up to 50 rows of each table, and\n"
     "exits with 1 if any differ or a table could not be compared.\n\n"
     "--schema compares all else that a cut-over needs, and exits with 1 on any difference that "
     "is\n"
     "not named in --accept, or in the subscription's `accept`. Names are as it prints them, with\n"
     "commas between, and may hold a *." ABOUT_TABLES,
     OPTION_TARGET | OPTION_LIMIT | OPTION_SCHEMA, ARGUMENT_MANY, run_errand, serve_errand},
    {"repair", "[TABLES] [--subscription NAME] [--to NODE] [--limit N] [--sql]",
     "Make the targets' tables equal to the source's",
     "Shows what `diff` finds and asks first, then rewrites only those rows, while writes go on.\n"
     "With --sql it changes nothing, and prints the statements instead." ABOUT_TABLES,
     OPTION_TARGET | OPTION_LIMIT | OPTION_SQL, ARGUMENT_MANY, run_errand, serve_errand},
    {"switchover", "--to NODE [--dry-run] [--accept NAMES] [--timeout SECONDS] [--abort]",
     "Move the writes to a target, and lose nothing",
     "Checks the target, fences the source, drains it, opens the target, and replicates the other\n"
     "way. Several nodes, with commas between, move their databases together. The commands under\n"
     "[hooks] pause and repoint the application. Any failure up to then takes it all back, as\n"
     "does a pause of 30 seconds, or of --timeout." ABOUT_MOVES,
     MOVE_OPTIONS | OPTION_ACCEPT, ARGUMENT_NONE, run_move, serve_move},
    {"failover", "--to NODE [--dry-run] [--force] [--abort]",
     "Move the writes to a target, without the source",
     "Run it on the target's machine. It applies every whole transaction that has arrived, "
     "reports\n"
     "the last, moves the sequences on, and keeps changes for the way back. The old source is\n"
     "fenced when its node returns. What `tailrace status` calls not safe takes "
     "--force." ABOUT_MOVES,
     MOVE_OPTIONS, ARGUMENT_NONE, run_move, serve_move},
    {"handover", "[--to MIRROR]", "Have a node's standby or mirror take over, for maintenance",
     "Run it on the machine where the node is active. Nothing is lost, and the databases keep "
     "their\n"
     "roles. The old process becomes the standby, or a mirror.",
     OPTION_HEIR, ARGUMENT_NONE, run_handover, serve_handover},
    {"promote", "[--dry-run] [--force]", "Make a mirror the active instance of its node",
     "Run it on the mirror's machine, once the active instance is lost. It says what may be lost "
     "or\n"
     "doubled, and asks first. --force goes ahead although etcd is away, or an instance is active.",
     OPTION_DRY_RUN | OPTION_FORCE, ARGUMENT_NONE, run_promote, NULL},
    {"stranded", "[--sql] [--subscription NAME] [--after POSITION] [--limit N]",
     "List the transactions that a failover has left on the old source",
     "Its node must be running again. With --sql it prints all of them as a script.",
     OPTION_SUBSCRIPTION | OPTION_SQL | OPTION_AFTER | OPTION_LIMIT, ARGUMENT_NONE, run_stranded,
     serve_stranded},
    {"switchback", "[--merge both|primary|secondary | --discard] [--stay] [--dry-run] [--abort]",
     "Return the writes to the old source, reconciling the two after a failover",
     "--merge both, the default, gives each the other's changes. --merge primary gives the old\n"
     "source the secondary's, and refreshes the secondary from it while writes wait. --merge\n"
     "secondary does it the other way round, and --discard only refreshes the old source. Where\n"
     "both have written a row the secondary wins, and it stops until you have settled those\n"
     "exceptions. With --stay the old source becomes a standby." ABOUT_MOVES,
     MOVE_OPTIONS | OPTION_ACCEPT | OPTION_WAY, ARGUMENT_NONE, run_move, serve_move},
    {"forget", "NODE [--dry-run]", "Give up an old source that will not return",
     "It need not be reached. The new source stops keeping changes for it, and its stranded\n"
     "transactions can no longer be listed or merged. Shows its plan and asks first.",
     OPTION_DRY_RUN, ARGUMENT_OTHER, run_move, serve_move},
    {"realign", "", "Repair the targets of a source that has lost commits",
     "For after a promotion or a restore that left a target ahead of its source. Shows its plan "
     "and\n"
     "asks first. The source's node then takes up the new log, and each table is compared and "
     "gets\n"
     "the rows that differ. `tailrace wait` returns once that is done.",
     0, ARGUMENT_NONE, run_errand, serve_errand},
    {"stop", WHICH_TABLES " [--now]", "Stop replicating tables, while the others keep flowing",
     "They get all that was committed before this, and nothing later. With --now they stop where\n"
     "the target stands, which frees an apply that one of them holds up." ABOUT_ORDERS,
     OPTION_TARGET | OPTION_NOW, ARGUMENT_OTHER, run_order, serve_order},
    {"start", WHICH_TABLES " [--now]", "Replicate tables that were stopped or removed",
     "One that was stopped gets the rows that have changed since. One that was removed gets a\n"
     "first load." ABOUT_ORDERS,
     OPTION_TARGET | OPTION_NOW, ARGUMENT_OTHER, run_order, serve_order},
    {"reload", WHICH_TABLES, "Copy tables afresh, while the others keep flowing",
     "Their rows are replaced by the source's, and stay readable until then." ABOUT_ORDERS,
     OPTION_TARGET, ARGUMENT_OTHER, run_order, serve_order},
    {"loaded", WHICH_TABLES, "Say that you have loaded tables yourself",
     "For `load = manual`: from a dump, a backup or a promoted standby, of any age. Tailrace\n"
     "compares them with the source, mends what differs, and replicates from there." ABOUT_ORDERS,
     OPTION_TARGET, ARGUMENT_OTHER, run_order, serve_order},
    {"snapshot", "PUBLICATION [TABLES]", "Have a publication publish the rows that tables have now",
     "Without TABLES it is for all of them. Their rows follow the changes that were committed\n"
     "before, as `read` events, and `tailrace wait` returns once they are in the sink. TABLES is\n"
     "patterns as in the configuration file, in one argument.",
     0, ARGUMENT_MANY, run_errand, serve_errand},
    {"reconfigure", "", "Apply a changed configuration file to the running nodes",
     "Checks the file as `check` does, shows what changes, and asks first. Each node whose file\n"
     "has changed then starts again in place, and goes on where it was. Copy the file to every\n"
     "machine first. With -n it is for that node alone.",
     0, ARGUMENT_NONE, run_reconfigure, serve_reconfigure},
    {"switch-log", "files | stream | pgoutput", "Have a source read its log in another way",
     "Shows its plan and asks first. It prepares while replication goes on, waits for the "
     "targets,\n"
     "and starts the node again in place. No table is reloaded. With several sources, name one\n"
     "with -n.",
     0, ARGUMENT_MANY, run_switch_log, serve_errand},
    {"ignore", "XID | list | cancel XID", "Have capture leave out a transaction of the source",
     "For a purge or a runaway batch job that is still open, or that capture has not read yet.\n"
     "XID is as in pg_stat_activity.backend_xid. The targets never get its rows, and record that\n"
     "in tailrace.ignored. Shows its plan and asks first. With several sources, name one with -n.",
     0, ARGUMENT_MANY, run_errand, serve_errand},
    {"pause", "capture | link [TARGET] | apply [SUBSCRIPTION] | publication [NAME]",
     "Hold a capture, a link, an apply or a publication",
     "It acts on every node that has such a part, or with -n on one, and lasts through\n"
     "restarts until `resume`. What is held up waits in the source's WAL, the send queue or\n"
     "the receive queue, in that order; or in the publication's own queue.",
     0, ARGUMENT_MANY, run_errand, serve_errand},
    {"resume", "[capture | link [TARGET] | apply [SUBSCRIPTION] | publication [NAME]]",
     "Go on after a pause",
     "With no argument it resumes everything. A publication that an error has stopped tries again.",
     0, ARGUMENT_MANY, run_errand, serve_errand},
    {"set", "[KEY VALUE [SUBSCRIPTION]]", "Change a setting while the nodes run",
     "KEY is queue_limit, retain, capture_memory, max_retained_wal or log_level; or for a\n"
     "subscription agents, apply_memory, delay or load_rate. `set mute SPAN` holds alerts back.\n\n"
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
     OPTION_ALL | OPTION_LIMIT, ARGUMENT_MANY, run_errand, serve_errand},
    {"skip", "[POSITION] | list | cancel POSITION",
     "Pass over a transaction, and keep it for later",
     "Without a position, it is the one that has stopped apply. Any other must be in the\n"
     "receive queue, as when apply is paused or delayed; `queue show` gives positions. Its\n"
     "changes go to tailrace.exceptions, for `exceptions retry POSITION`. Shows its plan and\n"
     "asks first.",
     OPTION_AFTER, ARGUMENT_MANY, run_errand, serve_errand},
    {"queue",
     "put NAME [TEXT...] | get NAME | browse NAME | retry NAME | list | show [NAME] | verify "
     "[NAME] "
     "| purge NAME | move NAME FOLDER | drain NAME | resume NAME | abandon NODE | salvage",
     "Put and get messages, and look into, check, empty or move queues",
     "For a [queue] or a [topic]: `put` takes each line of standard input, or each TEXT, as a\n"
     "message. `get` prints and removes those that wait, one a line, and `browse` only prints "
     "them.\n"
     "With --json they have their ids and the rest. `retry` returns a queue of dead letters to "
     "where\n"
     "they came from. These go through a node on this machine, which -n or --data-dir can name.\n\n"
     "`drain`, with -n, moves a clustered queue's messages off that node, until `resume`. "
     "`abandon`\n"
     "gives up a node that is lost for good. `salvage` goes on after damage to the messages' "
     "journal.\n\n"
     "For replication's queues: `show` prints the first 50 changes that are waiting, or with "
     "--all\n"
     "also those that are retained. `verify` reads everything, and exits with 1 if any of it is\n"
     "damaged. `move` takes a queue to another disk while its node runs.\n\n"
     "`purge` shows its plan and asks first. What a target still needs is then sent, captured or\n"
     "loaded again, but applications' messages are gone. From `list` on, they act on every node, "
     "or\n"
     "with -n on one. A stopped node's queues can be used on its own machine.",
     OPTION_ALL | OPTION_LIMIT | OPTION_AFTER | OPTION_TIMEOUT | OPTION_MESSAGES, ARGUMENT_MANY,
     run_queue, serve_queue},
    {"backup", "FOLDER", "Copy a node's queues, restart state and configuration",
     "The node may be running. FOLDER is on its machine, and must be new or empty. With several\n"
     "nodes on this machine, it takes them all, or with -n one.",
     0, ARGUMENT_OTHER, run_backup, serve_backup},
    {"restore", "FOLDER", "Put a backup in place of a stopped node's data_dir",
     "Checks the backup, shows what is replaced and what the node has to get again, and asks "
     "first.",
     0, ARGUMENT_OTHER, run_restore, NULL},
    {"support-bundle", "[FILE]", "Collect versions, configuration, logs and state in one file",
     "The file is JSON, and has no password, token, key or row. It does have the names of hosts,\n"
     "roles and tables. It covers each node that runs, or has its data_dir on this machine.",
     0, ARGUMENT_OTHER, run_bundle, serve_errand},
    {"migrate", "[--dry-run]", "Bring what is stored up to this release's formats",
     "Until then a newer program keeps to the stored formats, so that the older one still starts.\n"
     "Run it once every node and instance has the new program. It shows its plan and asks first.",
     OPTION_DRY_RUN, ARGUMENT_NONE, run_migrate, serve_migrate},
    {"manual", "man | bash | zsh", "Print the man page, or a shell's completion",
     "The package installs all three.", 0, ARGUMENT_OTHER, run_manual, NULL},
    {"keygen", "FILE", "Write a new key for the links between nodes",
     "The file is readable by its owner alone, and is never overwritten. Copy it to every "
     "machine,\n"
     "and name it as `key_file` under [cluster].",
     0, ARGUMENT_OTHER, run_keygen, NULL},
    {"remove", "[" WHICH_TABLES " [--now]]", "Give up some tables, or undo all of set-up",
     "With tables it is like `stop`, but the rows become yours, and the tables are no longer\n"
     "listed, compared or kept from other subscriptions.\n\n"
     "With none, and the nodes stopped: drops the slot, the publication and the control schema,\n"
     "restores replica identities and the WAL limit, and deletes the queues. Replicated rows "
     "stay.\n"
     "Where nodes have machines of their own, run it on each with -n." ABOUT_ORDERS,
     OPTION_TARGET | OPTION_NOW, ARGUMENT_OTHER, run_remove, serve_order},
    {0},
};
