/*
 * tracking.h
 *	  Which tables are tracked, what their prefixes showed when, and who may read it.
 */
#ifndef ETCDWATCH_STORE_TRACKING_H
#define ETCDWATCH_STORE_TRACKING_H

#include "store/backlog.h"
#include "store/scan.h"

/* tracked.c.  Lists of columns hold String nodes. */
typedef enum Following
{
	FOLLOWS_NONE, /* the values have a fixed list of columns */
	FOLLOWS_SAFE, /* a new column joins if every reader of the keys may select it */
	FOLLOWS_ALL
} Following;

typedef struct TrackedTable
{
	Prefixed at;
	Oid relid;
	List *columns;
	List *key_columns;
	char *lease_column;
	List *visible_columns; /* all of these together; filled in when read */
	Following follows;
	List *excluded;		 /* need not exist */
	int64 backlog_pages; /* how many there were to follow; zero unless the keys lag */
} TrackedTable;

extern TrackedTable *tracked_by_oid(Oid relid);
extern TrackedTable *tracked_by_prefix(text *prefix);
extern TrackedTable *tracked_containing(Oid relid);
extern Probe tracked_probe_covering(text *key, bool wait, TrackedTable **table);
extern TrackedTable *tracked_covering_waiting(text *key);
extern TrackedTable *tracked_overlapping_waiting(text *prefix, Oid except);
extern List *tracked_read_all(void);
extern List *tracked_cached(void);
extern uint64 tracked_version(void);
extern bool tracked_try_insert(const TrackedTable *table);
extern void tracked_replace(Oid relid, const TrackedTable *table);
extern void tracked_set_backlog(Oid relid, int64 pages);
extern List *table_visible_columns(const TrackedTable *table);
extern bool table_leases_by(const TrackedTable *table, const char *column);
extern List *names_from_array(Datum array);
extern bool names_repeat(List *names);
extern List *names_rename(List *names, const char *from, const char *to);

/* generations.c */
/* Who could read a column when it was dropped. */
typedef struct ColumnReaders
{
	List *selectors; /* by SELECT */
	List *grantees;	 /* by a prefix, and so only below that */
} ColumnReaders;

typedef struct Generation
{
	Prefixed at;
	int64 began;
	int64 ended;
	Oid relid;		  /* invalid once the table is dropped */
	bool has_details; /* are the next three filled in? */
	List *columns;	  /* those that still exist */
	bool restricted;
	ColumnReaders readers; /* if restricted: of all columns that it has lost */
	uint64 judged_in;	   /* for rights.c */
	bool readable;
	List *granted; /* the caller's grants on a dropped table */
} Generation;

extern List *generations_cached(void);
extern Generation *generation_newest(text *prefix);
extern bool generation_is_current(text *prefix, const TrackedTable *table);
extern void generation_begin(text *prefix, const TrackedTable *table, int64 revision);
extern void generations_lock_for_writing(void);
extern void generations_follow(Oid relid, const char *from, const char *to,
							   const ColumnReaders *readers);
extern void generations_close_to_new_grantees(const TrackedTable *table);
extern void generations_keep_readers(Oid relid);

/* grants.c */
typedef struct PrefixGrant
{
	Prefixed at;
	Oid role;  /* invalid for PUBLIC */
	Oid relid; /* the tracked table that it is for; invalid for plain keys */
	bool may_write;
} PrefixGrant;

extern List *grants_of_table(Oid relid);
extern void grant_write(const PrefixGrant *grant);
extern void grant_delete(const PrefixGrant *grant);
extern void grants_drop_table(Oid relid);

/* readers.c */
extern bool find_reader_without(Oid relid, List *columns, const char *column, Oid *role);
extern bool generation_shuts_out_reader(const Generation *generation,
										const TrackedTable *table);
extern ColumnReaders column_readers(Oid relid, AttrNumber column);

/* rights.c */
typedef struct ReadRights
{
	bool check_each; /* false if all that the request can meet is readable */
	int64 until;	 /* the last revision that it may read */
	List *generations;
	List *grants;
} ReadRights;

extern ReadRights rights_to_read(const KeyRange *range, int64 since);
extern void rights_check_version(const ReadRights *rights, text *key, int64 revision);
extern bool rights_may_write(const KeyRange *range);
extern void rights_to_write(const KeyRange *range);
extern bool rights_may_read_table(const TrackedTable *table);
extern bool rights_own_database(void);

#endif
