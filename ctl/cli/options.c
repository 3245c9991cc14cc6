/* Every option, with its help. */
#include "ctl/cli/command.h"

#define AT(member) offsetof(struct invocation, member)

const struct option_rule option_rules[] = {
    {"config", 'c', 0, "FILE", false, AT(config_path), "The configuration"},
    {"node", 'n', 0, "NODE", false, AT(node), "Use this node of it"},
    {"set", 0, 0, "KEY=VALUE", true, AT(overrides),
     "Override a key of it; NAME.KEY for one node or subscription"},
    {"yes", 'y', 0, NULL, false, AT(yes), "Go ahead without asking"},
    {"json", 0, 0, NULL, false, AT(json), "Report as JSON"},
    {"help", 'h', 0, NULL, false, AT(help), "Explain the program, or a command"},
    {"version", 0, 0, NULL, false, AT(version), "Show the version"},
    {"from", 0, OPTION_DATABASES | OPTION_ANSWERS, "DSN", false, AT(from), "The source database"},
    {"to", 0, OPTION_DATABASES | OPTION_ANSWERS | OPTION_TARGET, "TARGET", false, AT(to),
     "The target: a database with --from, or else a node"},
    {"subscription", 0, OPTION_TARGET, "NAME", false, AT(subscription), "Only this subscription"},
    {"timeout", 0, OPTION_TIMEOUT, "SECONDS", false, AT(timeout_text), "Give up after this long"},
    {"limit-wal", 0, OPTION_WAL_LIMIT, "SIZE", false, AT(wal_limit),
     "Bound the WAL that slots keep"},
    {"autostop", 0, OPTION_START, NULL, false, AT(autostop),
     "Stop once the targets have caught up"},
    {"cold", 0, OPTION_START, NULL, false, AT(cold), "Load every table again"},
    {"from-lsn", 0, OPTION_START, "POSITION", false, AT(from_lsn), "Go on from here, with no load"},
    {"after", 0, OPTION_AFTER, "POSITION", false, AT(after), "Start after this position"},
    {"since", 0, OPTION_RANGE, "TIME", false, AT(since), "From this time, or this long ago"},
    {"until", 0, OPTION_RANGE, "TIME", false, AT(until), "To this time, or this long ago"},
    {"limit", 0, OPTION_LIMIT, "N", false, AT(limit), "Show at most this many"},
    {"all", 0, OPTION_ALL, NULL, false, AT(all), "Also those that are done with"},
    {"sql", 0, OPTION_SQL, NULL, false, AT(sql), "Print the statements, and change nothing"},
    {"now", 0, OPTION_NOW, NULL, false, AT(now), "Act where the target stands"},
    {"schema", 0, OPTION_SCHEMA, NULL, false, AT(schema), "Compare all but the rows"},
    {"accept", 0, OPTION_SCHEMA, "NAMES", true, AT(accepted), "Objects that may differ"},
    {0},
};
