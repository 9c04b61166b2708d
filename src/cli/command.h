/*
 * command.h
 *	  How commands are described, and what they are called with.
 *
 * Parsing and --help both come from these descriptions, and the manual page and the
 * completion come from --help.
 */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <etcdwatch.h>

/* The server's limits. */
#define MAX_KEY_BYTES 2000
#define MAX_VALUE_BYTES (64 << 20)

typedef enum OptionId
{
	OPT_DBNAME = 1,
	OPT_HOST,
	OPT_PORT,
	OPT_USERNAME,
	OPT_JSON,
	OPT_WRITE_OUT,
	OPT_HEX,
	OPT_COMMAND_TIMEOUT,
	OPT_HELP,
	OPT_VERSION,

	OPT_BINARY_KEYS,
	OPT_BINARY_VALUES,
	OPT_COLUMNS,
	OPT_CONCURRENTLY,
	OPT_CONSUMER,
	OPT_COUNT_ONLY,
	OPT_DRY_RUN,
	OPT_EMPTY_VALUES,
	OPT_EXCLUDE_COLUMNS,
	OPT_FROM_KEY,
	OPT_ID_ONLY,
	OPT_IF_ABSENT,
	OPT_IF_MOD_REVISION,
	OPT_IGNORE_LEASE,
	OPT_IGNORE_VALUE,
	OPT_INTERACTIVE,
	OPT_KEY_COLUMNS,
	OPT_KEYS,
	OPT_KEYS_ONLY,
	OPT_LEASE,
	OPT_LEASE_COLUMN,
	OPT_LEASE_TTL,
	OPT_LEASED,
	OPT_LIMIT,
	OPT_LISTEN,
	OPT_LONG_POLL,
	OPT_ONCE,
	OPT_ORDER,
	OPT_PREFIX,
	OPT_PREV_KV,
	OPT_PROGRESS,
	OPT_REV,
	OPT_SORT_BY,
	OPT_TIMEOUT,
	OPT_TTL,
	OPT_VALUE_ONLY,
	OPTION_IDS
} OptionId;

typedef struct Option
{
	OptionId id;
	char letter; /* or 0 */
	const char *name;
	const char *argument; /* its name in the help; NULL for a flag */
	const char *help;
} Option;

typedef struct Call
{
	const struct Command *command;
	const char *options[OPTION_IDS]; /* NULL if not given, "" for a flag */
	etcdwatch_bytes *arguments;		 /* strings too; at least two, NULL if not given */
	int argument_count;
	bool as_etcdctl; /* under -w json, which implies --json */
	char **program;	 /* what follows "--", or NULL */
	etcdwatch_options connection;
	etcdwatch_client *client;
} Call;

typedef struct Command
{
	const char *name;  /* one word or two */
	const char *alias; /* etcdctl's name for it, or NULL */
	const char *usage;
	const char *summary;
	const char *description;
	const char *example;
	const Option *options; /* ends with an id of 0; or NULL */
	int min_arguments;
	int max_arguments;
	bool takes_program;
	bool needs_no_dashes;		  /* before the program */
	bool is_endless;			  /* --command-timeout does not apply */
	int (*run)(const Call *call); /* returns the exit code */
} Command;

extern const Option common_options[];
extern const Command *const commands[]; /* ends with NULL */

extern const Command get_command, put_command, del_command, txn_command;
extern const Command watch_command, mirror_command, consumer_list_command,
	consumer_drop_command;
extern const Command lease_grant_command, lease_keep_alive_command, lease_revoke_command,
	lease_list_command, lease_timetolive_command;
extern const Command lock_command, elect_command;
extern const Command compact_command, track_command, untrack_command, status_command,
	health_command;
extern const Command import_command;

#endif
